"""Batched beam search with a KV cache. One beam is greedy search.

Shapes: B unfinished studies, K beams, V vocabulary, L tokens so far (the start token included).

The rules are those of transformers 4.24 with early stopping, which the authors' scores come from: each step ranks 2K
continuations; an end token counts only within the best K; the best K others go on; a study is finished, and leaves the
batch, once K of its hypotheses have ended.
"""

import math
from dataclasses import dataclass

import torch

from recap.core.settings.schema import GenerationSettings
from recap.core.text.vocabulary import END_ID
from stage2.decoding.kv_cache import CachedDecoder
from stage2.decoding.logits_processors import LogitsProcessor


@dataclass(frozen=True)
class Hypothesis:
    """A draft that the search has finished."""

    ids: tuple[int, ...]  # Without the start token.
    score: float  # The sum of log-probabilities over length to the power of the length penalty.


class _FinishedHypotheses:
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


@torch.no_grad()
def beam_search(
    decoder: CachedDecoder, processors: LogitsProcessor, settings: GenerationSettings, *, max_length: int
) -> list[Hypothesis]:
    """Each study's best hypothesis, of at most `max_length` tokens with the start token."""
    beams, tokens = settings.beams, decoder.start_tokens
    unfinished, totals = list(range(len(tokens))), torch.zeros(len(tokens), 1, device=tokens.device)
    finished = _FinishedHypotheses(len(tokens), settings.length_penalty)

    for length in range(1, max_length):
        log_probs = processors(tokens, decoder.step(tokens))
        continuations = (log_probs + totals[..., None]).flatten(1)
        ranked, choices = continuations.topk(min(2 * beams, continuations.shape[1]))  # [B, 2K]
        parents, words = choices // log_probs.shape[-1], choices % log_probs.shape[-1]

        ended = words == END_ID
        for row, rank in (ended & ranked.isfinite())[:, :beams].nonzero().tolist():
            ids = [*tokens[row, parents[row, rank], 1:].tolist(), END_ID]
            finished.add(unfinished[row], ids, ranked[row, rank].item(), length)

        going_on = ended.int().argsort(dim=1, stable=True)[:, :beams]  # [B, K]
        totals = ranked.masked_fill(ended, -math.inf).gather(1, going_on)
        parents, words = parents.gather(1, going_on), words.gather(1, going_on)
        tokens = torch.cat([tokens.take_along_dim(parents[..., None], dim=1), words[..., None]], dim=-1)

        kept = [row for row, study in enumerate(unfinished) if finished.counts[study] < beams]
        index = None
        if len(kept) < len(unfinished):
            if not kept:
                return finished.best
            index = torch.tensor(kept, device=tokens.device)
            tokens, totals, parents = tokens[index], totals[index], parents[index]
            unfinished = [unfinished[row] for row in kept]
        decoder.reorder(index, parents)
        processors.reorder(index, parents)

    for study, sequences, sums in zip(unfinished, tokens.tolist(), totals.tolist(), strict=True):
        for sequence, log_prob in zip(sequences, sums, strict=True):
            finished.add(study, sequence[1:], log_prob, max_length)
    return finished.best
