"""Batched beam search with a key/value cache. One beam is greedy search.

Shapes: B unfinished studies, K beams, V vocabulary, L tokens so far (the start token included).

The rules are those of transformers 4.24 with early stopping, which the authors' scores come from: each step ranks 2K
continuations; an end token counts only within the best K; the best K others go on; a study is finished, and leaves the
batch, once K of its hypotheses have ended.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from recap.core.settings.schema import GenerationSettings
from recap.core.text.vocabulary import END_ID, PAD_ID, SPECIAL_TOKENS, START_ID, UNKNOWN_ID
from stage2.decoding.logits_processors import Stepper


@dataclass(frozen=True)
class Hypothesis:
    """A draft that the search has finished."""

    ids: tuple[int, ...]  # Without the start token.
    score: float  # The sum of log-probabilities over length to the power of the length penalty.


class _Endings:
    """Per study, the best hypothesis that has ended, and how many have."""

    def __init__(self, studies: int, length_penalty: float) -> None:
        self.best = [Hypothesis((), -math.inf)] * studies
        self.counts = [0] * studies
        self.length_penalty = length_penalty

    def add(self, study: int, ids: list[int], log_prob: float, length: int) -> None:
        self.counts[study] += 1
        score = log_prob / length**self.length_penalty
        if score > self.best[study].score:
            self.best[study] = Hypothesis(tuple(ids), score)


def ban_repeats(log_probs: Tensor, tokens: Tensor, size: int) -> None:
    """Forbid, in `log_probs` [B, K, V], each token that would complete an n-gram already in `tokens` [B, K, L]."""
    length = tokens.shape[-1]
    if 0 < size <= length:
        ngrams = tokens.unfold(-1, size, 1)
        repeated = (ngrams[..., :-1] == tokens[..., None, length - size + 1 :]).all(dim=-1)
        log_probs.scatter_add_(-1, ngrams[..., -1], torch.where(repeated, -math.inf, 0.0))


def constrain(log_probs: Tensor, tokens: Tensor, no_repeat_ngram: int, max_length: int, compatibility: bool) -> None:
    """Bans do not renormalise."""
    length = tokens.shape[-1]
    if length == max_length - 1:
        # The original inherits BART's end id, 2, which in this vocabulary is the unknown token.
        log_probs.fill_(-math.inf)
        log_probs[..., UNKNOWN_ID if compatibility else END_ID] = 0.0
        return
    ending = log_probs[..., END_ID].clone()
    ban_repeats(log_probs, tokens, no_repeat_ngram)
    if length == 1:
        log_probs[..., END_ID] = -math.inf
    elif no_repeat_ngram == 1:  # The start token has the end token's id, and must not use it up.
        log_probs[..., END_ID] = ending
    if not compatibility:
        log_probs[..., PAD_ID] = -math.inf
        log_probs[..., UNKNOWN_ID + 1 : len(SPECIAL_TOKENS)] = -math.inf


@torch.no_grad()
def beam_search(stepper: Stepper, settings: GenerationSettings, *, max_length: int) -> list[Hypothesis]:
    """Each study's best hypothesis, of at most `max_length` tokens with the start token."""
    beams, keys = settings.beams, stepper.context.decoder.current[0].keys
    unfinished = list(range(len(keys)))
    endings = _Endings(len(unfinished), settings.length_penalty)
    # All beams would start alike, so the first step runs one.
    tokens = torch.full((len(unfinished), 1, 1), START_ID, device=keys.device)
    totals = torch.zeros(len(unfinished), 1, device=keys.device)

    for length in range(1, max_length):
        log_probs = stepper.log_probs(tokens[..., -1], length - 1)
        constrain(log_probs, tokens, settings.no_repeat_ngram, max_length, stepper.network.compatibility)
        continuations = (log_probs + totals[..., None]).flatten(1)
        ranked, choices = continuations.topk(min(2 * beams, continuations.shape[1]))  # [B, 2K]
        parents, words = choices // log_probs.shape[-1], choices % log_probs.shape[-1]

        ended = words == END_ID
        for row, rank in (ended & ranked.isfinite())[:, :beams].nonzero().tolist():
            ids = [*tokens[row, parents[row, rank], 1:].tolist(), END_ID]
            endings.add(unfinished[row], ids, ranked[row, rank].item(), length)

        going_on = ended.int().argsort(dim=1, stable=True)[:, :beams]  # [B, K]
        totals = ranked.masked_fill(ended, -math.inf).gather(1, going_on)
        parents, words = parents.gather(1, going_on), words.gather(1, going_on)
        tokens = torch.cat([tokens.take_along_dim(parents[..., None], dim=1), words[..., None]], dim=-1)

        kept = [row for row, study in enumerate(unfinished) if endings.counts[study] < beams]
        index = None
        if len(kept) < len(unfinished):
            if not kept:
                return endings.best
            index = torch.tensor(kept, device=keys.device)
            tokens, totals, parents = tokens[index], totals[index], parents[index]
            unfinished = [unfinished[row] for row in kept]
        stepper.keep(index, parents)

    for study, sequences, sums in zip(unfinished, tokens.tolist(), totals.tolist(), strict=True):
        for sequence, log_prob in zip(sequences, sums, strict=True):
            endings.add(study, sequence[1:], log_prob, max_length)
    return endings.best
