"""Logits processors: each changes the next token's log-probabilities before a search chooses among them.

Shapes: B unfinished studies, K beams, L tokens so far (the start token included), V vocabulary.

Bans do not renormalise, so a draft that heads for a banned token pays for it.
"""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from recap.core.studies.observations import NO_FINDING, Observation
from recap.core.text.vocabulary import END_ID, PAD_ID, SPECIAL_TOKENS, UNKNOWN_ID
from recap.core.training.devices import as_index
from stage2.data.cases import Case
from stage2.decoding.kv_cache import CachedDecoder

# Guidance only reorders tokens that are at least this likely, against the likeliest. Among the rest its ratio is noise.
_PLAUSIBLE = math.log(0.02)


class LogitsProcessor:
    """As in transformers, but told when finished studies leave the batch and beams change places."""

    def __call__(self, tokens: Tensor, log_probs: Tensor) -> Tensor:
        """`tokens` is [B, K, L]. `log_probs` is [B, K, V], and may be changed in place."""
        raise NotImplementedError

    def reorder(self, studies: list[int] | None, parents: Tensor) -> None:
        """Go on with these `studies` (None for all), whose next beams continue `parents` [B, K]."""


class LogitsProcessorList(list[LogitsProcessor], LogitsProcessor):
    """Several, applied in turn."""

    def __call__(self, tokens: Tensor, log_probs: Tensor) -> Tensor:
        for processor in self:
            log_probs = processor(tokens, log_probs)
        return log_probs

    def reorder(self, studies: list[int] | None, parents: Tensor) -> None:
        for processor in self:
            processor.reorder(studies, parents)


@dataclass
class ClassifierFreeGuidance(LogitsProcessor):
    """Favours the tokens that a study's findings make likelier (Ho and Salimans, 2022).

    A finding can be worded in many ways and a normal chest in few, so the likeliest report often leaves it out.
    """

    negative: CachedDecoder  # Of what to steer away from: usually the same studies, `without_findings`.
    strength: float

    def __call__(self, tokens: Tensor, log_probs: Tensor) -> Tensor:
        gain = log_probs - self.negative.step(tokens)
        plausible = log_probs >= log_probs.amax(dim=-1, keepdim=True) + _PLAUSIBLE
        return (log_probs + self.strength * gain.where(plausible, gain.clamp_max(0))).log_softmax(dim=-1)

    def reorder(self, studies: list[int] | None, parents: Tensor) -> None:
        self.negative.reorder(studies, parents)


@dataclass
class SuppressTokens(LogitsProcessor):
    """Bans some tokens of each study."""

    banned: Tensor  # [B, V]

    def __call__(self, tokens: Tensor, log_probs: Tensor) -> Tensor:
        return log_probs.masked_fill_(self.banned[:, None], -math.inf)

    def reorder(self, studies: list[int] | None, parents: Tensor) -> None:
        if studies is not None:
            self.banned = self.banned[as_index(studies, parents.device)]


@dataclass
class NoRepeatNGram(LogitsProcessor):
    """Bans each token that would complete an n-gram that its beam already holds."""

    size: int  # 0 bans nothing.

    def __call__(self, tokens: Tensor, log_probs: Tensor) -> Tensor:
        if self.size == 1:  # The start token has the end token's id, and must not use it up.
            tokens = tokens[..., 1:]
        if 0 < self.size <= (length := tokens.shape[-1]):
            ngrams = tokens.unfold(-1, self.size, 1)
            repeated = (ngrams[..., :-1] == tokens[..., None, length - self.size + 1 :]).all(dim=-1)
            log_probs.scatter_add_(-1, ngrams[..., -1], torch.where(repeated, -math.inf, 0.0))
        return log_probs


@dataclass
class SpecialTokenRules(LogitsProcessor):
    """A draft is not empty, ends at `max_length`, and holds no padding or observation token."""

    max_length: int
    compatibility: bool

    def __call__(self, tokens: Tensor, log_probs: Tensor) -> Tensor:
        if tokens.shape[-1] == self.max_length - 1:
            # The original inherits BART's end id, 2, which in this vocabulary is the unknown token.
            log_probs.fill_(-math.inf)[..., UNKNOWN_ID if self.compatibility else END_ID] = 0.0
        elif tokens.shape[-1] == 1:
            log_probs[..., END_ID] = -math.inf
        if not self.compatibility:
            log_probs[..., PAD_ID] = -math.inf
            log_probs[..., UNKNOWN_ID + 1 : len(SPECIAL_TOKENS)] = -math.inf
        return log_probs


def without_findings(case: Case) -> Case:
    """The case itself if it has none, so that guidance leaves its draft alone."""
    named = [each for each in case.observations if each.finding != NO_FINDING]
    if not any(each.positive for each in named):
        return case
    return replace(case, observations=(*(each for each in named if not each.positive), Observation(NO_FINDING, True)))
