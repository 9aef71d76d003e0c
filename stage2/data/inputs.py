"""From what is known of a study to Stage 2's tensors. The ablations take effect here.

Shapes: B studies, F follow-ups among them, R prior records of those, L tokens.
"""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import torch
from torch import Tensor

from graph_builder.graph import ProgressionGraph
from graph_builder.subgraph import Subgraph, subgraph
from recap.core.images.pixels import ImageRef
from recap.core.settings.schema import Settings
from recap.core.studies.observations import FINDINGS, NO_FINDING, PROGRESSIONS
from recap.core.text.vocabulary import PAD_ID, START_ID, Vocabulary
from recap.reports.sections import INDICATION_TOKENS
from stage2.data.cases import Case
from stage2.data.graph_batch import GraphBatch, IndexedSubgraph
from stage2.data.grounded_graph import GroundedGraph

_CACHED_CASES = 4096
KNOWN_KINDS = ("side", "size", "nature", "device", "onset")
_DAYS = (0, 1, 3, 7, 14, 30, 90, 180, 365, 730)  # Each starts a band of elapsed time. Band 0 is an unknown time.
AGE_BANDS = len(_DAYS) + 1


@dataclass(frozen=True)
class Stage2Batch:
    """One batch, as the network reads it."""

    images: Sequence[ImageRef]  # The B frontal views, then the lateral ones, then the priors'.
    with_lateral: Tensor  # The positions among the B of the studies that have one.
    observation_ids: Tensor  # [B, L]
    change_ids: Tensor  # [B, L]: beside each observation, 1 + its progression's place, or 0.
    known_ids: Tensor  # [B, L]: beside each observation, a bit for each of KNOWN_KINDS that has evidence.
    follow_ups: list[int]  # Their positions among the B.
    most_priors: int  # Of any of them.
    prior_report_ids: Tensor  # [R, L]; the start and end tokens alone for a record without a report.
    priors_with_image: Tensor  # Their positions among the R.
    prior_places: Tensor  # [R, 3]: its follow-up among the F, how many priors came after it, and its band of age.
    graph: GraphBatch | None


@dataclass(frozen=True)
class _Tokenised:
    observation_ids: list[int]
    change_ids: list[int]
    known_ids: list[int]
    prior_report_ids: list[list[int]]
    subgraph: IndexedSubgraph | None


def pad(rows: Sequence[Sequence[int]], device: torch.device, value: int = PAD_ID) -> Tensor:
    length = max(map(len, rows), default=0)
    padded = [[*row, *[value] * (length - len(row))] for row in rows]
    return torch.tensor(padded, dtype=torch.long, device=device).view(len(rows), length)


class InputBuilder:
    """The collator: tokenises cases, retrieves their subgraphs, and pads them into a batch."""

    def __init__(self, vocabulary: Vocabulary, graph: ProgressionGraph | None, settings: Settings) -> None:
        self.vocabulary, self.graph, self.settings = vocabulary, graph, settings
        self._grounded = GroundedGraph(graph, vocabulary) if graph and settings.is_grounded else None
        self.nodes = self._grounded.nodes if self._grounded else graph.nodes if graph else ()
        self._node_ids = {node: index for index, node in enumerate(self.nodes)}
        # Training meets each study once an epoch, and building its subgraph would rival a small model's step.
        self._tokenise = lru_cache(_CACHED_CASES)(self._tokenise_uncached)

    def visible(self, case: Case) -> Case:
        """Without what the ablation hides, and what the model was not built to read."""
        settings, ablation = self.settings, self.settings.ablation
        case = case.limited_to(priors=settings.history.priors * ablation.uses_prior, views=settings.encoder.views)
        if not ablation.uses_observations:
            case = case.without("observations")
        if settings.stage1.progression_head != "finding":
            case = replace(case, finding_progressions=())
        if not settings.stage2.reads_indication:
            case = replace(case, indication="")
        if not settings.stage2.reads_negatives:
            kept = {NO_FINDING, *dict(case.finding_progressions), *(detail.finding for detail in case.details)}
            case = replace(case, observations=tuple(o for o in case.observations if o.positive or o.finding in kept))
        return case

    def subgraph_of(self, case: Case) -> Subgraph | None:
        if self.graph is None:
            return None
        case = self.visible(case)
        to_words = self._grounded.edges_to_words(case) if self._grounded else None
        if case.prior is None:
            return subgraph(self.graph, case.observations, to_words=to_words)
        # The original looks prior words up under the wrong id, and so never finds any.
        words = () if self.settings.compatibility else set(self.vocabulary.tokenize(case.prior.report or ""))
        return subgraph(
            self.graph,
            case.observations,
            progressions=case.progressions,
            prior_observations=case.prior.observations,
            prior_words=words,
            to_words=to_words,
        )

    def _tokenise_uncached(self, case: Case) -> _Tokenised:
        ablation, limit = self.settings.ablation, self.settings.max_length
        observation_ids = self.vocabulary.encode_observations(case.observations, follow_up=case.prior is not None)
        changes = {finding: 1 + PROGRESSIONS.index(change) for finding, change in case.finding_progressions}
        findings = sorted((each.finding for each in case.observations), key=FINDINGS.index)
        change_ids = [0, *(changes.get(finding, 0) for finding in findings)]
        if not (ablation.uses_observations or ablation.uses_prior):
            observation_ids, change_ids = [], []
        # That a detail is known, and not what it is: its value comes through the graph.
        known = {(detail.finding, detail.kind) for detail in case.details}
        known_ids = [
            0,
            *(sum(((name, kind) in known) << bit for bit, kind in enumerate(KNOWN_KINDS)) for name in findings),
        ]
        prompt = [START_ID] * (case.section == "impression")
        prompt += self.vocabulary.encode_prior(case.indication, INDICATION_TOKENS + 2)[1:-1]
        known_ids = known_ids[: len(observation_ids)]
        observation_ids, change_ids, known_ids = (
            observation_ids + prompt,
            change_ids + [0] * len(prompt),
            known_ids + [0] * len(prompt),
        )
        prior_ids = [self.vocabulary.encode_prior(prior.report or "", limit) for prior in case.priors]
        indexed = None
        if (part := self.subgraph_of(case)) is not None:
            gate_open = len(part.candidates) > (len(case.observations) if self.settings.compatibility else 0)
            indexed = IndexedSubgraph.of(part, self._node_ids, self.vocabulary.ids, gate_open=gate_open)
        return _Tokenised(observation_ids, change_ids, known_ids, prior_ids, indexed)

    def __call__(self, cases: Sequence[Case], device: torch.device) -> Stage2Batch:
        def longs(values: Sequence[object]) -> Tensor:
            return torch.tensor(values, dtype=torch.long, device=device)

        cases = list(map(self.visible, cases))
        tokenised = [self._tokenise(_cache_key(case)) for case in cases]
        laterals = {row: case.lateral for row, case in enumerate(cases) if case.lateral is not None}
        follow_ups = {row: case.priors for row, case in enumerate(cases) if case.prior is not None}
        records = [prior for priors in follow_ups.values() for prior in priors]
        prior_images = {row: prior.image for row, prior in enumerate(records) if prior.image is not None}
        places = [
            (follow_up, rank, 0 if prior.days_before is None else bisect_right(_DAYS, prior.days_before))
            for follow_up, priors in enumerate(follow_ups.values())
            for rank, prior in enumerate(priors)
        ]
        subgraphs = [each.subgraph for each in tokenised if each.subgraph is not None]
        return Stage2Batch(
            images=[*(case.image for case in cases), *laterals.values(), *prior_images.values()],
            with_lateral=longs(list(laterals)),
            observation_ids=pad([each.observation_ids for each in tokenised], device),
            change_ids=pad([each.change_ids for each in tokenised], device, 0),
            known_ids=pad([each.known_ids for each in tokenised], device, 0),
            follow_ups=list(follow_ups),
            most_priors=max(map(len, follow_ups.values()), default=0),
            prior_report_ids=pad([ids for each in tokenised for ids in each.prior_report_ids], device),
            priors_with_image=longs(list(prior_images)),
            prior_places=longs(places).view(-1, 3),
            graph=GraphBatch.of(subgraphs, device) if subgraphs else None,
        )


def _cache_key(case: Case) -> Case:
    """Without the images and times, on which its tokens and subgraph do not depend."""
    priors = [replace(prior, image=None, days_before=None) for prior in case.priors]
    return replace(case.with_priors(priors), image="", lateral=None)
