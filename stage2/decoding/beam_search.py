"""Batched beam search with a KV cache. One beam is greedy search.

Shapes: B unfinished studies, K beams, V vocabulary, L tokens so far (the start token included).

The rules are those of transformers 4.24 with early stopping, which the authors' scores come from: each step ranks 2K
continuations; an end token counts only within the best K; the best K others go on; a study is finished, and leaves the
batch, once K of its hypotheses have ended. A step waits for the device once, to learn which have.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from recap.core.settings.schema import GenerationSettings
from recap.core.text.vocabulary import END_ID
from recap.core.training.devices import as_index, read_rows
from stage2.decoding.kv_cache import CachedDecoder
from stage2.decoding.logits_processors import LogitsProcessor


@dataclass(frozen=True)
class Hypothesis:
    """A draft that the search has finished."""

    ids: tuple[int, ...]  # Without the start token.
    score: float  # The sum of log-probabilities over length to the power of the length penalty.


class _FinishedHypotheses:
    """The hypotheses that have ended. They stay on the device until the search is over."""

    def __init__(self, studies: int) -> None:
        self.counts = [0] * studies
        self.ended: list[tuple[int, Tensor, Tensor, int]] = []

    def add(self, study: int, ids: Tensor, log_prob: Tensor, length: int) -> None:
        self.counts[study] += 1
        self.ended.append((study, ids, log_prob, length))

    def best(self, length_penalty: float) -> list[Hypothesis]:
        studies, ids, log_probs, lengths = zip(*self.ended, strict=True)
        best = [Hypothesis((), -math.inf)] * len(self.counts)
        for study, own, log_prob, length in zip(
            studies, read_rows(ids), torch.stack(log_probs).tolist(), lengths, strict=True
        ):
            if (score := log_prob / length**length_penalty) > best[study].score:
                best[study] = Hypothesis(tuple(own), score)
        return best


@torch.no_grad()
def beam_search(
    decoder: CachedDecoder, processors: LogitsProcessor, settings: GenerationSettings, *, max_length: int
) -> list[Hypothesis]:
    """Each study's best hypothesis, of at most `max_length` tokens with the start token."""
    beams, tokens = settings.beams, decoder.start_tokens
    unfinished, totals = list(range(len(tokens))), torch.zeros(len(tokens), 1, device=tokens.device)
    finished = _FinishedHypotheses(len(tokens))

    for length in range(1, max_length):
        log_probs = processors(tokens, decoder.step(tokens))
        continuations = (log_probs + totals[..., None]).flatten(1)
        ranked, choices = continuations.topk(min(2 * beams, continuations.shape[1]))  # [B, 2K]
        parents, words = choices // log_probs.shape[-1], choices % log_probs.shape[-1]
        extended = torch.cat([tokens.take_along_dim(parents[..., None], dim=1), words[..., None]], dim=-1)

        ended = words == END_ID
        for row, rank in (ended & ranked.isfinite())[:, :beams].cpu().nonzero().tolist():
            finished.add(unfinished[row], extended[row, rank, 1:], ranked[row, rank], length)

        going_on = ended.int().argsort(dim=1, stable=True)[:, :beams]  # [B, K]
        totals = ranked.masked_fill(ended, -math.inf).gather(1, going_on)
        tokens, parents = extended.take_along_dim(going_on[..., None], dim=1), parents.gather(1, going_on)

        kept = [row for row, study in enumerate(unfinished) if finished.counts[study] < beams]
        if not kept:
            return finished.best(settings.length_penalty)
        if shrinks := len(kept) < len(unfinished):
            index = as_index(kept, tokens.device)
            tokens, totals, parents = tokens[index], totals[index], parents[index]
            unfinished = [unfinished[row] for row in kept]
        for stateful in (decoder, processors):
            stateful.reorder(kept if shrinks else None, parents)

    for study, sequences, sums in zip(unfinished, tokens, totals, strict=True):
        for sequence, log_prob in zip(sequences, sums, strict=True):
            finished.add(study, sequence[1:], log_prob, max_length)
    return finished.best(settings.length_penalty)
