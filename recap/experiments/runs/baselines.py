"""Drafts that need no model, and the choice of strangers' images for the shuffled control."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from recap.core.studies.corpus import Corpus
from recap.core.studies.study import Study
from recap.metrics.protocols import Protocol
from recap.metrics.text import BLEU_ORDERS, bleu_of_totals


def _ngrams(words: Sequence[str], order: int) -> Iterator[tuple[str, ...]]:
    return zip(*(words[start:] for start in range(order)), strict=False)


def constant_bleu(candidates: Sequence[str], references: Sequence[str]) -> np.ndarray:
    """The corpus BLEU-4 of each candidate as the draft of every study, without comparing each pair.

    An n-gram's kth occurrence in a draft is matched by every reference that holds it k times or more.
    """
    holders: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for words in map(str.split, references):
        for order in range(1, BLEU_ORDERS + 1):
            for ngram, count in Counter(_ngrams(words, order)).items():
                row = holders[ngram]
                row += [0] * (count - len(row))
                row[:count] = [held + 1 for held in row[:count]]
    studies, reference_length = len(references), sum(len(reference.split()) for reference in references)
    totals = np.zeros((len(candidates), 2 + 2 * BLEU_ORDERS))
    for total, words in zip(totals, map(str.split, candidates), strict=True):
        counts = [Counter(filter(holders.__contains__, _ngrams(words, order + 1))) for order in range(BLEU_ORDERS)]
        matched = [sum(sum(holders[ngram][:count]) for ngram, count in each.items()) for each in counts]
        drafted = [studies * max(0, len(words) - order) for order in range(BLEU_ORDERS)]
        total[:] = [drafted[0], reference_length, *matched, *drafted]
    return bleu_of_totals(totals)[:, -1]


def best_constant(corpus: Corpus, protocol: Protocol, limit: int | None) -> str:
    """The training report with the highest BLEU-4 on validation; of equals, the first."""
    reports = list(dict.fromkeys(study.report for study in corpus.split("train")[:limit]))
    references = protocol.prepare_references([study.report for study in corpus.split("val")[:limit]], corpus)
    return reports[int(constant_bleu([protocol.clean(report) for report in reports], references).argmax())]


def strangers(studies: Sequence[Study], seed: int) -> list[Study]:
    """For each study, one of another patient. There must be two patients.

    Follow-ups change places among themselves, as do first visits, unless one patient has over half of them.
    """
    random = np.random.default_rng(seed)
    donors: dict[str, Study] = {}
    for follow_up in (False, True):
        patients = defaultdict(list)
        for study in studies:
            if (study.prior_id is not None) == follow_up:
                patients[study.patient_id].append(study)
        groups = list(patients.values())
        ring = [study for index in random.permutation(len(groups)) for study in groups[index]]
        # A patient's studies stand together, so a turn by the longest such stretch leads to another patient.
        turn = max(map(len, groups), default=0)
        for place, study in enumerate(ring):
            if 2 * turn <= len(ring):
                donors[study.id] = ring[(place + turn) % len(ring)]
            else:
                others = [other for other in studies if other.patient_id != study.patient_id]
                donors[study.id] = others[random.integers(len(others))]
    return [donors[study.id] for study in studies]
