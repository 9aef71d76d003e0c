"""Constrained decoding by an n-gram language: within a sentence, every 5-gram must be one that training had.

A small decoder that is kept from a rare word goes on with a likely one, and so breaks its sentence. Words of one kind
count as one, so "small left" attests "large right".

Shapes: B unfinished studies, K beams, L tokens so far, V vocabulary, N n-grams.
"""

import math
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from recap.core.text.vocabulary import END_ID, Vocabulary
from recap.reports.details import word_details
from stage2.decoding.logits_processors import LogitsProcessor

ORDER = 5  # At 4, "there are no acute" goes on with "bony abnormality".
_CHECKED = 24  # The likeliest tokens. The rest are banned unseen.


def ngrams_of(targets: Iterable[Sequence[int]], full_stop: int) -> Tensor:
    """[N, ORDER] token ids. Full stops stand before a sentence's first word."""
    found = set()
    for target in targets:
        context = (full_stop,) * (ORDER - 1)
        for token in target:
            found.add((*context, token))
            context = (full_stop,) * (ORDER - 1) if token == full_stop else (*context[1:], token)
    return torch.tensor(sorted(found), dtype=torch.long).view(-1, ORDER)


def word_classes(vocabulary: Vocabulary) -> Tensor:
    """[V]: each token's id, or that of the first word that can take its place."""
    first: dict[object, int] = {}
    classes = []
    for index, word in enumerate(vocabulary.tokens):
        kind, _ = word_details(word) or (None, ())
        swaps = kind in ("size", "nature") or (kind == "side" and word.startswith(("left", "right")))
        classes.append(first.setdefault((kind, word.endswith("ly"), "-" in word), index) if swaps else index)
    return torch.tensor(classes)


class AttestedNGrams(LogitsProcessor):
    """Bans each token that would make an n-gram that no training sentence has."""

    def __init__(self, ngrams: Tensor, vocabulary: Vocabulary) -> None:
        self.classes, self.full_stop = word_classes(vocabulary).to(ngrams.device), vocabulary.ids["."]
        # With over 6,000 words these wrap around, and a key becomes a 64-bit hash.
        self.powers = (len(vocabulary) ** torch.arange(ORDER - 1, -1, -1)).to(ngrams.device)
        self.keys = (self.classes[ngrams] * self.powers).sum(dim=-1).sort().values

    def __call__(self, tokens: Tensor, log_probs: Tensor) -> Tensor:
        context = functional.pad(tokens[..., -(ORDER - 1) :], (max(0, ORDER - 1 - tokens.shape[-1]), 0), value=END_ID)
        is_boundary = (context == self.full_stop) | (context == END_ID)
        context = context.masked_fill(is_boundary.flip(-1).cumsum(dim=-1).flip(-1) > 0, self.full_stop)
        likely, words = log_probs.topk(min(_CHECKED, log_probs.shape[-1]))
        keys = (self.classes[context] * self.powers[:-1]).sum(dim=-1, keepdim=True) + self.classes[words]
        attested = self.keys[torch.searchsorted(self.keys, keys).clamp_max(len(self.keys) - 1)] == keys
        return log_probs.fill_(-math.inf).scatter_(-1, words, likely.masked_fill(~attested, -math.inf))
