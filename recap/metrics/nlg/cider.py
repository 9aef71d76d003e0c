"""CIDEr-D (Vedantam et al., 2015), to pycocoevalcap's last digit.

Its scorer holds every n-gram of every report at once, 40 kB a study. This one reads a study at a time, and keeps only
a hash and a count of each distinct n-gram of the references. Sums run in its order, since that sets the last digit.
"""

import math
from collections.abc import Sequence

import numpy as np
from pycocoevalcap.cider.cider_scorer import precook

_ORDERS = 4
_SIGMA = 6.0  # Of the penalty for a difference in length.
_REPORTS_AT_ONCE = 1000

NGrams = dict[tuple[str, ...], int]


def cider(hypotheses: Sequence[str], references: Sequence[str]) -> np.ndarray | None:
    """Each study's score. An n-gram weighs less the more references hold it, and nothing if all do.

    None where no n-gram of any reference has weight, as with a single study: any draft would then score 0.
    """
    known, holders = _document_frequencies(references)
    if (holders == len(references)).all():
        return None

    def weighted(ngrams: NGrams) -> dict[tuple[str, ...], float]:
        hashes = _hashes(ngrams)
        places = np.searchsorted(known, hashes).clip(max=len(known) - 1)
        rarity = np.log(float(len(references))) - np.log(np.where(known[places] == hashes, holders[places], 1.0))
        return {ngram: count * weight for (ngram, count), weight in zip(ngrams.items(), rarity.tolist(), strict=True)}

    scores = []
    for hypothesis, reference in zip(hypotheses, references, strict=True):
        draft, truth = weighted(precook(hypothesis)), weighted(precook(reference))
        shared = [0.0] * _ORDERS
        for ngram, weight in draft.items():
            if ngram in truth:
                shared[len(ngram) - 1] += min(weight, truth[ngram]) * truth[ngram]
        norms = _norms(draft) * _norms(truth)
        gap = max(len(hypothesis.split()), 1) - max(len(reference.split()), 1)
        penalty = math.e ** (-(gap**2) / (2 * _SIGMA**2))
        scores.append((np.divide(shared, norms, out=np.zeros(_ORDERS), where=norms != 0) * penalty).mean() * 10)
    return np.array(scores)


def _hashes(ngrams: NGrams) -> np.ndarray:
    return np.fromiter(map(hash, ngrams), dtype=np.int64, count=len(ngrams))


def _document_frequencies(references: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The sorted hashes of the references' n-grams, and how many references hold each."""
    known, holders = np.empty(0, dtype=np.int64), np.empty(0, dtype=np.int32)
    for start in range(0, len(references), _REPORTS_AT_ONCE):
        batch = [_hashes(precook(reference)) for reference in references[start : start + _REPORTS_AT_ONCE]]
        hashes, counts = np.unique(np.concatenate(batch), return_counts=True)
        places = np.searchsorted(known, hashes)
        new = places == np.searchsorted(known, hashes, side="right")
        holders[places[~new]] += counts[~new]
        known, holders = np.insert(known, places[new], hashes[new]), np.insert(holders, places[new], counts[new])
    return known, holders


def _norms(weights: dict[tuple[str, ...], float]) -> np.ndarray:
    squares = [0.0] * _ORDERS
    for ngram, weight in weights.items():
        squares[len(ngram) - 1] += weight**2
    return np.sqrt(squares)
