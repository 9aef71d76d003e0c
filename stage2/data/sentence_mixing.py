"""Sentence-mixing augmentation, for a small corpus: one study's report, with a finding's sentence from another's.

A decoder that meets a finding in one report of a hundred learns to pass over its observation, and repeating those few
reports only teaches it to recite them. A mixed study has its original's image and differs from it in one observation
and one sentence, so the observation is the only thing that can explain the sentence.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from recap.core.studies.observations import FINDINGS, NO_FINDING, POSITIVE
from recap.core.studies.study import Study
from recap.reports.labellers.rules import RuleLabeller, label_sentence
from recap.reports.sentences import split_sentences

_MOST_WORDS = 20
_FEWEST_SENTENCES = 5  # Of a finding; fewer would be recited.

# Statements that deny a finding without naming it, and so must go when it comes.
_CLEAR_LUNGS = re.compile(r"\bclear\b|\blungs?\b.*\b(?:normal|unremarkable)", re.IGNORECASE)
_SOUND_BONES = re.compile(r"\b(?:bones?|bony|osseous|skeletal)\b", re.IGNORECASE)
_LUNG_FINDINGS = ("Lung Opacity", "Lung Lesion", "Edema", "Consolidation", "Pneumonia", "Atelectasis")
IMPLICIT_DENIALS = dict.fromkeys(_LUNG_FINDINGS, _CLEAR_LUNGS) | {"Fracture": _SOUND_BONES}


@dataclass(frozen=True)
class FindingSentence:
    """A sentence that states a finding, to be put into another report."""

    sentence: str
    place: float  # In its own report, from 0 to 1.


def _mentioned(sentence: str) -> dict[str, int]:
    labels = zip(FINDINGS, label_sentence(sentence), strict=True)
    return {finding: label for finding, label in labels if label is not None and finding != NO_FINDING}


def _donors(studies: Sequence[Study]) -> list[list[FindingSentence]]:
    """Per finding, the sentences that state it, in reports whose own labels agree."""
    by_finding = defaultdict(list)
    for study in studies:
        sentences = split_sentences(study.report)
        for number, sentence in enumerate(sentences):
            for finding, label in _mentioned(sentence).items():
                if label and study.labels[FINDINGS.index(finding)] and len(sentence.split()) <= _MOST_WORDS:
                    by_finding[finding].append(FindingSentence(sentence, number / len(sentences)))
    return [donors for donors in by_finding.values() if len(donors) >= _FEWEST_SENTENCES]


def mix_in(study: Study, donor: FindingSentence) -> Study:
    """The donor takes the place of whatever the report said of the same findings."""
    brought = _mentioned(donor.sentence)
    denials = [IMPLICIT_DENIALS[finding] for finding, label in brought.items() if label and finding in IMPLICIT_DENIALS]
    sentences = split_sentences(study.report)
    displaced = [
        number
        for number, sentence in enumerate(sentences)
        if brought.keys() & _mentioned(sentence).keys() or any(denial.search(sentence) for denial in denials)
    ]
    touched = {NO_FINDING, *brought, *(finding for number in displaced for finding in _mentioned(sentences[number]))}
    kept = [sentence for number, sentence in enumerate(sentences) if number not in displaced]
    kept.insert(displaced[0] if displaced else round(donor.place * len(sentences)), donor.sentence)
    report = " ".join(f"{sentence.strip(' .')}." for sentence in kept)
    rows = zip(FINDINGS, study.labels, RuleLabeller().label([report])[0], strict=True)
    labels = [new if finding in touched else old for finding, old, new in rows]
    if study.labels[-1] != POSITIVE:
        labels[-1] = None
    return replace(study, report=report, labels=tuple(labels))


def mixed_studies(studies: Sequence[Study], *, share: float, seed: int) -> list[Study]:
    """`share` new studies per first visit, each finding equally often. A follow-up must stay true to its prior."""
    first_visits = [study for study in studies if study.prior_id is None]
    donors = _donors(first_visits) if share else []
    if not donors:
        return []
    rng = np.random.default_rng(seed)
    hosts = np.resize(rng.permutation(len(first_visits)), round(share * len(first_visits)))
    pools = (donors[number % len(donors)] for number in range(len(hosts)))
    return [mix_in(first_visits[host], pool[rng.integers(len(pool))]) for host, pool in zip(hosts, pools, strict=True)]
