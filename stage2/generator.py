"""Stage 2 as a whole, from cases to drafts: encode, beam search and sample, post-edit, and choose by MBR."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from graph_builder.graph import ProgressionGraph
from recap.core.errors import RecapError
from recap.core.settings.schema import Settings
from recap.core.studies.observations import FINDINGS
from recap.core.text.readable import is_placeholder
from recap.core.text.vocabulary import Vocabulary
from recap.core.training.devices import device_of
from recap.reports.prior_references import COMPARISON_WORDS
from stage1.encoder import VisionEncoder
from stage1.image_sources import ImageSource
from stage2.data.cases import Case
from stage2.data.inputs import InputBuilder, pad
from stage2.decoding.attested_ngrams import AttestedNGrams
from stage2.decoding.beam_search import beam_search
from stage2.decoding.grounding import completed, grounded_draft, only_about, unstated
from stage2.decoding.kv_cache import CachedDecoder
from stage2.decoding.logits_processors import (
    ClassifierFreeGuidance,
    LogitsProcessorList,
    NoRepeatNGram,
    SpecialTokenRules,
    SuppressTokens,
    without_findings,
)
from stage2.decoding.mbr import disagreements, mbr_ranked
from stage2.decoding.sampling import sample
from stage2.decoding.sentence_mbr import sentence_mbr
from stage2.decoding.stand_ins import restored, stand_ins, with_stand_ins
from stage2.decoding.withholding import supported
from stage2.modeling.mixture import Mixture
from stage2.modeling.network import EncodedStudies, ReportNetwork

# Each token of a round attends over the slots of all its samples, so the cost grows with the square of this.
_SAMPLES_A_ROUND = 16
_FOCUSED_SAMPLES = 8


def check_positions(settings: Settings, image_tokens: int) -> None:
    needed = image_tokens + max(settings.max_length, 1 + len(FINDINGS))
    if needed > settings.stage2.positions:
        raise RecapError(
            f"{image_tokens} image tokens and max_length {settings.max_length} need {needed} positions, but "
            f"stage2.positions is {settings.stage2.positions}. Lower max_length or encoder.token_grid."
        )


class ReportGenerator(nn.Module):
    """Stage 2's vision encoder, network, vocabulary and graph. It drafts cases whose observations are decided."""

    def __init__(
        self, encoder: VisionEncoder, vocabulary: Vocabulary, graph: ProgressionGraph | None, settings: Settings
    ) -> None:
        super().__init__()
        check_positions(settings, encoder.token_count * settings.encoder.views)
        self.encoder, self.vocabulary, self.graph, self.settings = encoder, vocabulary, graph, settings
        self.inputs = InputBuilder(vocabulary, graph, settings)
        self.network = ReportNetwork(
            settings,
            vocabulary_size=len(vocabulary),
            node_count=len(self.inputs.nodes),
            image_shape=(encoder.token_count, encoder.width),
        )
        self.ngrams: Tensor | None = None  # Those of a grounded model's training sentences.
        self.length_gain = 1.0  # How much longer its training reports were before they were grounded.
        self._placeholders = torch.tensor(list(map(is_placeholder, vocabulary.tokens)))
        self._comparing = torch.tensor([not COMPARISON_WORDS.isdisjoint(each.split("-")) for each in vocabulary.tokens])

    def encode(self, cases: Sequence[Case], images: ImageSource) -> EncodedStudies:
        inputs = self.inputs(cases, device_of(self.network))
        return self.network.encode(inputs, images(inputs.images).tokens)

    def targets(self, reports: Sequence[str]) -> Tensor:
        rows = [self.vocabulary.encode_target(report, self.settings.max_length) for report in reports]
        return pad(rows, device_of(self.network))

    def read(self, cases: Sequence[Case], reports: Sequence[str], images: ImageSource) -> tuple[Mixture, Tensor]:
        """Teacher forcing: the distribution at each token of `reports`, and those tokens."""
        targets = self.targets(reports)
        return self.network(self.encode(cases, images), targets), targets

    def _bans_comparing_words(self, case: Case) -> bool:
        """Not where a prior lacks only its image: the network then means to compare, and a ban would derail it."""
        return self.settings.generation.ban_false_priors and self.inputs.visible(case).prior is None

    @torch.inference_mode()
    def candidates(
        self,
        cases: Sequence[Case],
        images: ImageSource,
        *,
        samples: int,
        opposites: Sequence[Case] | None = None,
        strength: float | None = None,
    ) -> list[list[str]]:
        """For each case, beam search's draft and then up to `samples` random ones, as cleaned tokens.

        Guidance of `strength`, or else the settings', is away from `opposites`, or else from a normal study.
        """
        start = self.prepare_search(cases, images, opposites, strength)
        limit = self.settings.max_length
        best = beam_search(*start(self.settings.compatibility), self.settings.generation, max_length=limit)
        found: list[list[Sequence[int]]] = [[hypothesis.ids] for hypothesis in best]
        for done in range(0, samples, _SAMPLES_A_ROUND):
            drawn = sample(*start(False), count=min(_SAMPLES_A_ROUND, samples - done), seed=done, max_length=limit)
            for own, more in zip(found, drawn, strict=True):
                own += more
        return [[self._post_edit(case, ids) for ids in own] for case, own in zip(cases, found, strict=True)]

    def prepare_search(
        self,
        cases: Sequence[Case],
        images: ImageSource,
        opposites: Sequence[Case] | None = None,
        strength: float | None = None,
    ) -> Callable[[bool], tuple[CachedDecoder, LogitsProcessorList]]:
        """Encodes once. The result, given `compatibility`, makes an empty KV cache and the processors of one search."""
        generation, device = self.settings.generation, device_of(self.network)
        inputs = self.inputs(cases, device)
        image_tokens = images(inputs.images).tokens
        encoded, negative = self.network.encode(inputs, image_tokens), None
        opposites, guidance = opposites or list(map(without_findings, cases)), strength or generation.guidance
        if guidance and list(opposites) != list(cases):
            negative = self.network.encode(self.inputs(opposites, device), image_tokens)
        first_visits = torch.tensor(list(map(self._bans_comparing_words, cases)))
        banned = (self._placeholders & generation.ban_unknown) | (self._comparing & first_visits[:, None])

        attested = None if self.ngrams is None else AttestedNGrams(self.ngrams.to(device), self.vocabulary)

        def start(compatibility: bool) -> tuple[CachedDecoder, LogitsProcessorList]:
            processors = LogitsProcessorList()
            if negative is not None:
                processors.append(ClassifierFreeGuidance(CachedDecoder(self.network, negative), guidance))
            if banned.any():
                processors.append(SuppressTokens(banned.to(device)))
            if attested is not None:
                processors.append(attested)
            processors.append(NoRepeatNGram(generation.no_repeat_ngram))
            processors.append(SpecialTokenRules(self.settings.max_length, compatibility))
            return CachedDecoder(self.network, encoded), processors

        return start

    def _post_edit(self, case: Case, ids: Sequence[int]) -> str:
        ban = self.settings.generation.ban_false_priors
        return supported(self.vocabulary.decode(ids), self.inputs.visible(case), ban_false_priors=ban)

    def best_first(self, case: Case, candidates: Sequence[str]) -> list[str]:
        """By MBR. Under `generation.compose`, a draft put together from their sentences is among them."""
        generation, case = self.settings.generation, self.inputs.visible(case)
        drafts = mbr_ranked(candidates, case, generation.agreement_weight) if candidates[1:] else list(candidates)
        # Without observations there is nothing to hold a composition's findings to.
        if generation.compose and candidates[1:] and case.observations:
            whole = sentence_mbr(candidates, case)
            if 0 < len(whole.split()) < self.settings.max_length:
                drafts.insert(disagreements(whole, case) > disagreements(drafts[0], case), whole)
        return drafts

    def write(self, cases: Sequence[Case], images: ImageSource) -> list[str]:
        """A draft for each case of one batch, as cleaned tokens."""
        if self.ngrams is not None:
            return self._write_grounded(cases, images)
        found = self.candidates(cases, images, samples=self.settings.generation.samples)
        return [self.best_first(case, own)[0] for case, own in zip(cases, found, strict=True)]

    def _write_grounded(self, cases: Sequence[Case], images: ImageSource) -> list[str]:
        """A finding that no candidate states is decoded again, as if it were the study's only one."""
        spellings = [stand_ins(case, self.vocabulary) for case in cases]
        asked = [with_stand_ins(case, own) for case, own in zip(cases, spellings, strict=True)]
        found = self.candidates(asked, images, samples=self.settings.generation.samples)
        compose = partial(grounded_draft, length_gain=self.length_gain if cases[0].section == "findings" else 1.0)
        drafts = list(map(compose, found, asked))
        lacking = [(row, name) for row, case in enumerate(asked) for name in sorted(unstated(drafts[row], case))]
        extra: dict[int, list[str]] = {}
        for start in range(0, len(lacking), len(cases) + _FOCUSED_SAMPLES):
            part = lacking[start : start + len(cases) + _FOCUSED_SAMPLES]
            focused = [only_about(asked[row], name) for row, name in part]
            for (row, _), own in zip(part, self.candidates(focused, images, samples=_FOCUSED_SAMPLES), strict=True):
                extra.setdefault(row, []).extend(own)
        for row, own in extra.items():
            drafts[row] = compose(found[row], asked[row], own)
        return list(map(completed, map(restored, drafts, spellings), cases))
