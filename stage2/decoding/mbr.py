"""Minimum Bayes risk: the candidate that agrees best with the other candidates, and with Stage 1."""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from recap.core.studies.observations import NO_FINDING, observations_of
from recap.metrics.text import BLEU_ORDERS, repeats_itself
from recap.reports.labellers.comparisons import read_progressions
from recap.reports.labellers.rules import RuleLabeller
from stage2.data.cases import Case

_RECALL_WEIGHT = 1.2**2  # ROUGE-L's, as it is scored.


def sentences_of(draft: str) -> list[str]:
    return draft.replace(" . ", " .\n").splitlines()


def has_word(text: str) -> bool:
    return any(map(str.isalpha, text))


def disagreements(draft: str, case: Case) -> int:
    """Findings that one calls present and the other does not, and changes that the draft states otherwise."""
    stated, given = (
        {each.finding for each in observations if each.positive and each.finding != NO_FINDING}
        for observations in (observations_of(RuleLabeller().label([draft])[0]), case.observations)
    )
    changes = read_progressions(draft).by_finding if case.finding_progressions else {}
    return len(stated ^ given) + sum(changes.get(finding) != change for finding, change in case.finding_progressions)


def _ngrams(words: Sequence[str]) -> set[tuple[tuple[str, ...], int]]:
    """Each with its number among its equals, so that an intersection clips counts as BLEU does."""
    sizes = range(1, BLEU_ORDERS + 1)
    counts = Counter(tuple(words[start : start + size]) for size in sizes for start in range(len(words) - size + 1))
    return {(ngram, number) for ngram, count in counts.items() for number in range(count)}


def _rouge_l(words: Sequence[str], places: dict[str, int], length: int) -> float:
    """Against a text of `length` words, whose `places` are bit masks. The bit-parallel LCS of Hyyrö (2004)."""
    row = full = (1 << length) - 1
    for word in words:
        matched = row & places.get(word, 0)
        row = ((row + matched) | (row - matched)) & full
    common = length - row.bit_count()
    return common and (1 + _RECALL_WEIGHT) * common / (len(words) + _RECALL_WEIGHT * length)


def similarities(candidates: Sequence[str]) -> list[float]:
    """Each one's BLEU-4 plus ROUGE-L, with the others in turn as its reference."""
    texts, others = [candidate.split() for candidate in candidates], len(candidates) - 1
    if not others:
        return [0.0]
    ngrams = list(map(_ngrams, texts))
    holders = Counter(ngram for own in ngrams for ngram in own)
    places: list[dict[str, int]] = [{} for _ in texts]
    for words, masks in zip(texts, places, strict=True):
        for position, word in enumerate(words):
            masks[word] = masks.get(word, 0) | 1 << position
    scores = []
    for row, (words, own) in enumerate(zip(texts, ngrams, strict=True)):
        matches = [0] * BLEU_ORDERS
        for ngram in own:
            matches[len(ngram[0]) - 1] += holders[ngram] - 1
        precision = math.prod(count / (others * max(1, len(words) - order)) for order, count in enumerate(matches))
        rest = [other for other in range(len(texts)) if other != row]
        brevity = min(0.0, 1 - fmean(len(texts[other]) for other in rest) / max(1, len(words)))
        rouge = fmean(_rouge_l(words, places[other], len(texts[other])) for other in rest)
        scores.append(precision ** (1 / BLEU_ORDERS) * math.exp(brevity) + rouge)
    return scores


def ranked(candidates: Sequence[str], case: Case, agreement_weight: float) -> list[str]:
    """The best first. Saying something twice costs as much as a disagreement."""
    scores = {
        draft: similarity
        - agreement_weight * (repeats_itself(draft) + (disagreements(draft, case) if case.observations else 0))
        for draft, similarity in zip(candidates, similarities(candidates), strict=True)
    }
    return sorted(scores, key=lambda draft: (has_word(draft), scores[draft]), reverse=True)
