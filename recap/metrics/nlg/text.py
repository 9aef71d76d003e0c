"""BLEU, ROUGE-L and temporal entity matching (TEM), as per-study statistics. All text is tokens split by spaces."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

import numpy as np
from pycocoevalcap.bleu.bleu_scorer import cook_refs, cook_test

from recap.core.text.temporal import TEMPORAL_WORDS

BLEU_ORDERS = 4

Ngram = tuple[str, ...]

_ROUGE_BETA = 1.2
_SHORTEST_SENTENCE = 3  # A shorter one, such as "no change", may recur for good reason.
_SENTENCE_END = re.compile(r"\.(?!\S)")
# Redactions (xxxx) and unknown words stand for different words each time, so a run of them is no loop.
_LOOP = re.compile(r"(?<!\S)(?!xxxx|\[UNK]|<unk>)((?:\S+ ){1,10}?)\1\1")

# pycocoevalcap's guards against dividing by zero, which are part of every published BLEU.
_TINY, _SMALL = 1e-15, 1e-9


def bleu_counts(hypothesis: str, reference: str) -> list[int]:
    """The draft's length, the reference's length, four counts of matched n-grams, and four of all the draft's."""
    cooked = cook_test(hypothesis, cook_refs([reference]), eff="closest")
    return [cooked["testlen"], cooked["reflen"], *cooked["correct"], *cooked["guess"]]


def bleu_of_totals(totals: np.ndarray) -> np.ndarray:
    """BLEU-1 to 4, [..., 4], from `bleu_counts` summed over studies, [..., 10]."""
    length, reference_length, matched, drafted = np.split(totals, [1, 2, 2 + BLEU_ORDERS], axis=-1)
    precision = np.cumprod((matched + _TINY) / (drafted + _SMALL), axis=-1) ** (1 / np.arange(1, BLEU_ORDERS + 1))
    return precision * np.exp(np.minimum(0, 1 - (reference_length + _SMALL) / (length + _TINY)))


def bleu(hypotheses: Sequence[str], references: Sequence[str]) -> tuple[float, float, float, float]:
    """Corpus BLEU-1 to 4."""
    counts = np.array([bleu_counts(*pair) for pair in zip(hypotheses, references, strict=True)])
    first, second, third, fourth = bleu_of_totals(counts.reshape(-1, 2 + 2 * BLEU_ORDERS).sum(axis=0)).tolist()
    return first, second, third, fourth


def ngrams(words: Sequence[str], order: int) -> Iterator[Ngram]:
    return zip(*(words[start:] for start in range(order)), strict=False)


def ngram_counts(words: Sequence[str]) -> Counter[Ngram]:
    """Of BLEU's four orders."""
    return Counter(ngram for order in range(1, BLEU_ORDERS + 1) for ngram in ngrams(words, order))


class ReferencePool:
    """Many references' n-grams, to match one draft with each of them in turn without visiting every pair."""

    def __init__(self, references: Iterable[Counter[Ngram]]) -> None:
        self._holders: dict[Ngram, list[int]] = {}  # How many references hold it at least once, twice, ...
        for counts in references:
            for ngram, count in counts.items():
                row = self._holders.setdefault(ngram, [])
                row += [0] * (count - len(row))
                row[:count] = [held + 1 for held in row[:count]]

    def matches(self, ngram: Ngram, count: int) -> int:
        """BLEU's clipped matches of an n-gram that a draft holds `count` times, summed over the references."""
        return sum(self._holders.get(ngram, ())[:count])

    def matches_by_order(self, counts: Counter[Ngram]) -> list[int]:
        matched = [0] * BLEU_ORDERS
        for ngram, count in counts.items():
            matched[len(ngram) - 1] += self.matches(ngram, count)
        return matched


def sentence_bleu(matched: Sequence[float], *, drafted: float, length: int, reference_length: float) -> float:
    """One draft's BLEU-4, from its matches by order. `drafted` is the geometric mean of the most that it could have."""
    return math.prod(matched) ** (1 / BLEU_ORDERS) / drafted * math.exp(min(0.0, 1 - reference_length / max(1, length)))


def constant_bleu(candidates: Sequence[str], references: Sequence[str]) -> np.ndarray:
    """The corpus BLEU-4 of each candidate as the draft of every study."""
    pool = ReferencePool(ngram_counts(reference.split()) for reference in references)
    reference_length, totals = sum(len(reference.split()) for reference in references), []
    for words in map(str.split, candidates):
        drafted = [len(references) * max(0, len(words) - order) for order in range(BLEU_ORDERS)]
        totals.append([drafted[0], reference_length, *pool.matches_by_order(ngram_counts(words)), *drafted])
    return bleu_of_totals(np.array(totals, float).reshape(-1, 2 + 2 * BLEU_ORDERS))[:, -1]


def rouge_l(hypothesis: str, reference: str) -> float:
    """pycocoevalcap's figure, by the bit-parallel longest common subsequence of Hyyrö (2004)."""
    draft, (positions, length) = hypothesis.split(), _position_masks(reference)
    row = ones = (1 << length) - 1  # A row of the usual table is one integer, whose zeros mark its steps.
    for word in draft:
        matched = row & positions.get(word, 0)
        row = ((row + matched) | (row - matched)) & ones
    if not (common := length - row.bit_count()):
        return 0.0
    precision, recall = common / len(draft), common / length
    return (1 + _ROUGE_BETA**2) * precision * recall / (recall + _ROUGE_BETA**2 * precision)


@lru_cache(maxsize=256)  # MBR decoding meets each candidate as the reference of every other.
def _position_masks(text: str) -> tuple[dict[str, int], int]:
    """Each word's positions, as bits; and the number of words."""
    words, masks = text.split(), defaultdict[str, int](int)
    for position, word in enumerate(words):
        masks[word] |= 1 << position
    return masks, len(words)


def temporal_counts(hypothesis: str, reference: str) -> list[int]:
    """For TEM: the temporal words that both reports use, that the draft uses, and that the reference uses."""
    drafted, expected = (TEMPORAL_WORDS.intersection(text.split()) for text in (hypothesis, reference))
    return [len(drafted & expected), len(drafted), len(expected)]


def repeats_itself(text: str) -> bool:
    """Whether a sentence occurs twice, or a phrase of up to ten words three times in a row."""
    sentences = [tuple(sentence.split()) for sentence in _SENTENCE_END.split(text)]
    counted = [sentence for sentence in sentences if len(sentence) >= _SHORTEST_SENTENCE]
    return len(set(counted)) < len(counted) or bool(_LOOP.search(" ".join(text.split()) + " "))
