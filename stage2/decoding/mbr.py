"""Minimum Bayes risk (MBR) decoding: the candidate of the highest expected utility, with the others as references.

The utility is BLEU-4 plus ROUGE-L, less a penalty for each disagreement with Stage 1.
"""

from collections.abc import Sequence
from statistics import fmean, geometric_mean

from recap.core.studies.observations import NO_FINDING, observations_of
from recap.metrics.nlg.text import BLEU_ORDERS, ReferencePool, ngram_counts, repeats_itself, rouge_l, sentence_bleu
from recap.reports.labellers.comparisons import read_progressions
from recap.reports.labellers.rules import RuleLabeller
from stage2.data.cases import Case
from stage2.data.evidence import positive_findings


def has_word(text: str) -> bool:
    return any(map(str.isalpha, text))


def disagreements(draft: str, case: Case) -> int:
    """Findings that one calls present and the other does not, and changes that the draft states otherwise."""
    found = observations_of(RuleLabeller().label([draft])[0])
    stated, given = {each.finding for each in found if each.positive} - {NO_FINDING}, positive_findings(case)
    changes = read_progressions(draft).by_finding if case.finding_progressions else {}
    return len(stated ^ given) + sum(changes.get(finding) != change for finding, change in case.finding_progressions)


def expected_utilities(candidates: Sequence[str]) -> list[float]:
    """Each one's BLEU-4 plus ROUGE-L, with the others in turn as its reference."""
    if len(candidates) == 1:
        return [0.0]
    texts = [candidate.split() for candidate in candidates]
    counts = list(map(ngram_counts, texts))
    pool, words_in_all, utilities = ReferencePool(counts), sum(map(len, texts)), []
    for row, (candidate, length) in enumerate(zip(candidates, map(len, texts), strict=True)):
        others = [*candidates[:row], *candidates[row + 1 :]]
        sizes = [max(0, length - order) for order in range(BLEU_ORDERS)]
        # The pool holds the candidate too, which matches each of its own n-grams.
        matched = [found - own for found, own in zip(pool.matches_by_order(counts[row]), sizes, strict=True)]
        drafted = len(others) * geometric_mean(max(1, size) for size in sizes)
        reference_length = (words_in_all - length) / len(others)
        bleu = sentence_bleu(matched, drafted=drafted, length=length, reference_length=reference_length)
        utilities.append(bleu + fmean(rouge_l(candidate, other) for other in others))
    return utilities


def mbr_ranked(candidates: Sequence[str], case: Case, agreement_weight: float) -> list[str]:
    """The best first. Saying something twice costs as much as a disagreement."""
    scores = {
        draft: utility
        - agreement_weight * (repeats_itself(draft) + (disagreements(draft, case) if case.observations else 0))
        for draft, utility in zip(candidates, expected_utilities(candidates), strict=True)
    }
    return sorted(scores, key=lambda draft: (has_word(draft), scores[draft]), reverse=True)
