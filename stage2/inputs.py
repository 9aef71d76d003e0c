"""From what is known of a study to Stage 2's tensors. The ablations take effect here.

Shapes: B studies, F follow-ups among them, L tokens.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

from graph_builder.graph import ProgressionGraph
from graph_builder.subgraph import Subgraph, subgraph
from recap.core.images.pixels import ImageRef
from recap.core.settings.schema import Settings
from recap.core.studies.observations import Observation, Progression, observations_of
from recap.core.studies.study import Study
from recap.core.text.vocabulary import PAD_ID, Vocabulary
from stage2.graph_batch import GraphBatch, IndexedSubgraph

_CACHED_CASES = 8192


@dataclass(frozen=True)
class PriorRecord:
    image: ImageRef
    report: str
    observations: tuple[Observation, ...]  # Those of the report.

    @classmethod
    def of(cls, study: Study | None) -> "PriorRecord | None":
        return None if study is None else cls(study.image, study.report, observations_of(study.labels))


@dataclass(frozen=True)
class Case:
    """All that Stage 2 may know of a study. Its own report is not part of that."""

    image: ImageRef
    prior: PriorRecord | None = None
    observations: tuple[Observation, ...] = ()  # The report's in training; Stage 1's otherwise.
    progressions: tuple[Progression, ...] = ()
    finding_progressions: tuple[tuple[str, Progression], ...] = ()


@dataclass(frozen=True)
class Inputs:
    images: Sequence[ImageRef]  # The B current images, then the F prior ones.
    observation_ids: Tensor  # [B, L]
    prior_report_ids: Tensor  # [F, L]
    follow_ups: Tensor  # [F], their positions among the B.
    graph: GraphBatch | None


def pad(rows: Sequence[Sequence[int]], device: torch.device) -> Tensor:
    length = max(map(len, rows), default=0)
    padded = [[*row, *[PAD_ID] * (length - len(row))] for row in rows]
    return torch.tensor(padded, dtype=torch.long, device=device).view(len(rows), length)


class InputBuilder:
    def __init__(self, vocabulary: Vocabulary, graph: ProgressionGraph | None, settings: Settings) -> None:
        self.vocabulary, self.graph, self.settings = vocabulary, graph, settings
        self._node_ids = {node: index for index, node in enumerate(graph.nodes)} if graph else {}
        # Training meets each study once an epoch, and building its subgraph would rival a small model's step.
        self._prepare = lru_cache(_CACHED_CASES)(self._prepare_uncached)

    def _visible(self, case: Case) -> Case:
        """The case without its images, and without what the ablation hides."""
        ablation = self.settings.ablation
        prior = case.prior if ablation.uses_prior else None
        return Case(
            image="",
            prior=prior and PriorRecord("", prior.report, prior.observations),
            observations=case.observations if ablation.uses_observations else (),
            progressions=case.progressions if prior else (),
        )

    def subgraph_of(self, case: Case) -> Subgraph | None:
        if self.graph is None:
            return None
        case = self._visible(case)
        if case.prior is None:
            return subgraph(self.graph, case.observations)
        # The original looks prior words up under the wrong id, and so never finds any.
        words = () if self.settings.compatibility else set(self.vocabulary.tokenize(case.prior.report))
        return subgraph(
            self.graph,
            case.observations,
            progressions=case.progressions,
            prior_observations=case.prior.observations,
            prior_words=words,
        )

    def _prepare_uncached(self, case: Case) -> tuple[list[int], list[int] | None, IndexedSubgraph | None]:
        ablation = self.settings.ablation
        observation_ids = self.vocabulary.encode_observations(case.observations, follow_up=case.prior is not None)
        if not (ablation.uses_observations or ablation.uses_prior):
            observation_ids = []
        limit = self.settings.max_length
        prior_ids = None if case.prior is None else self.vocabulary.encode_prior(case.prior.report, limit)
        part = self.subgraph_of(case)
        if part is None:
            return observation_ids, prior_ids, None
        too_few = len(case.observations) if self.settings.compatibility else 0
        gate_open = len(part.candidates) > too_few
        return (
            observation_ids,
            prior_ids,
            IndexedSubgraph.of(part, self._node_ids, self.vocabulary.ids, gate_open=gate_open),
        )

    def __call__(self, cases: Sequence[Case], device: torch.device) -> Inputs:
        observation_ids, prior_ids, subgraphs = zip(
            *(self._prepare(self._visible(case)) for case in cases), strict=True
        )
        priors = {row: case.prior for row, case in enumerate(cases) if case.prior and prior_ids[row] is not None}
        return Inputs(
            images=[*(case.image for case in cases), *(prior.image for prior in priors.values())],
            observation_ids=pad(observation_ids, device),
            prior_report_ids=pad([prior_ids[row] for row in priors], device),
            follow_ups=torch.tensor(list(priors), dtype=torch.long, device=device),
            graph=None if self.graph is None else GraphBatch.of(subgraphs, device),
        )
