"""Word overlap, as per-study statistics. All text here is tokens separated by white space."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from pycocoevalcap.bleu.bleu_scorer import cook_refs, cook_test

from recap.core.text.temporal import TEMPORAL_WORDS

BLEU_ORDERS = 4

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


def rouge_l(hypothesis: str, reference: str) -> float:
    """pycocoevalcap's figure, without its table of every pair of words."""
    draft, truth = hypothesis.split(), reference.split()
    if not (common := _longest_common_subsequence(draft, truth)):
        return 0.0
    precision, recall = common / len(draft), common / len(truth)
    return (1 + _ROUGE_BETA**2) * precision * recall / (recall + _ROUGE_BETA**2 * precision)


def _longest_common_subsequence(first: Sequence[str], second: Sequence[str]) -> int:
    """Its length, by the bit-vector method: a row of the usual table is one integer, whose zeros mark its steps."""
    places: dict[str, int] = defaultdict(int)
    for place, word in enumerate(second):
        places[word] |= 1 << place
    row = ones = (1 << len(second)) - 1
    for word in first:
        matched = row & places.get(word, 0)
        row = ((row + matched) | (row - matched)) & ones
    return len(second) - row.bit_count()


def temporal_counts(hypothesis: str, reference: str) -> list[int]:
    """For TEM: the temporal words that both reports use, that the draft uses, and that the reference uses."""
    drafted, expected = (TEMPORAL_WORDS.intersection(text.split()) for text in (hypothesis, reference))
    return [len(drafted & expected), len(drafted), len(expected)]


def repeats_itself(text: str) -> bool:
    """Whether a sentence occurs twice, or a phrase of up to ten words three times in a row."""
    sentences = [tuple(sentence.split()) for sentence in _SENTENCE_END.split(text)]
    counted = [sentence for sentence in sentences if len(sentence) >= _SHORTEST_SENTENCE]
    return len(set(counted)) < len(counted) or bool(_LOOP.search(" ".join(text.split()) + " "))
