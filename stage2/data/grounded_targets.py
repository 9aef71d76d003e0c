"""A grounded model's training reports: cut down to what it could know to be true, and can write whole."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from recap.core.studies.observations import Observation, observations_of
from recap.core.studies.study import Study
from recap.core.text.readable import is_placeholder
from recap.core.text.vocabulary import Vocabulary
from recap.reports.details import Detail, read_details, sentence_details, word_details
from recap.reports.labellers.rules import RuleLabeller, mentions
from recap.reports.simplification import simplified, stated
from stage2.data.cases import Case, Evidence
from stage2.data.evidence import sentences_of

_COPIED = ("nature", "device")
_DETAIL_DROPOUT = 0.1  # So that the decoder also learns to say less.


def grounded_studies(studies: Sequence[Study], vocabulary: Vocabulary) -> list[Study]:
    """Without those of which no sentence is left.

    A finding's sentence goes if one of its trigrams is a single patient's: the decoder would recite that story.
    """
    reports = [_knowable_sentences(study.report, vocabulary) for study in studies]
    patients = defaultdict(set)
    for study, sentences in zip(studies, reports, strict=True):
        written = " ".join(vocabulary.tokenize(study.report)).split(" .")
        for trigram in (each for sentence in (*sentences, *written) for each in _trigrams(sentence)):
            patients[trigram].add(study.patient_id)

    def is_common(sentence: str) -> bool:
        return not stated(sentence) or all(len(patients[each]) > 1 for each in _trigrams(sentence))

    texts = (" ".join(f"{each} ." for each in sentences if is_common(each)) for sentences in reports)
    return [_with_report(study, text) for study, text in zip(studies, texts, strict=True) if text]


def _knowable_sentences(report: str, vocabulary: Vocabulary) -> list[str]:
    kept = []
    for written in sentences_of(" ".join(vocabulary.tokenize(report))):
        sentence = written.removesuffix(" .")
        text = simplified(sentence, frozenset(each for each in sentence_details(sentence) if each.kind != "number"))
        if text and all(word in vocabulary and not is_placeholder(word) for word in text.split()):
            kept.append(text)
    return list(dict.fromkeys(kept))


def _trigrams(sentence: str) -> list[tuple[str, ...]]:
    """Of its words but the details, between full stops."""
    words = [".", *(word for word in sentence.split() if not word_details(word)), "."]
    return list(zip(words, words[1:], words[2:], strict=False))


def _with_report(study: Study, report: str) -> Study:
    named = {mention.finding for mention in mentions(report)}
    changes = {finding: change for finding, change in study.finding_progressions.items() if finding in named}
    return replace(study, report=report, labels=RuleLabeller().label([report])[0], finding_progressions=changes)


def with_fewer_details(written: str) -> set[str]:
    """The sentence, and what is left of it without each set of kinds of detail."""
    sentence = written.removesuffix(" .")
    given = sentence_details(sentence)
    kinds = sorted({detail.kind for detail in given})
    subsets = (kept for count in range(len(kinds)) for kept in combinations(kinds, count))
    fewer = (simplified(sentence, frozenset(each for each in given if each.kind in kept)) for kept in subsets)
    return {written, *(f"{each} ." for each in fewer if each)}


def grounded_target(case: Case, report: str, rng: np.random.Generator) -> tuple[Case, str]:
    """The case with the evidence that it could have had, and the report that says no more. `report` is grounded."""
    earlier = read_details(case.prior.report or "") if case.prior else {}
    sentences, details = [], set[Detail]()
    for written in sentences_of(report):
        sentence = written.removesuffix(" .")
        given = sentence_details(sentence)
        known = frozenset(d for d in given if d.kind not in _COPIED or d.value in earlier.get((d.finding, d.kind), ()))
        hidden = {kind for kind in ("side", "size") if rng.random() < _DETAIL_DROPOUT}
        fewer = frozenset(detail for detail in known if detail.kind not in hidden)
        text = sentence if given == fewer else simplified(sentence, fewer) or simplified(sentence, known)
        if text:
            sentences.append(f"{text} .")
            details |= sentence_details(text)
    target = " ".join(sentences) or report
    observations: tuple[Observation, ...] = case.observations
    if len(sentences) < len(sentences_of(report)):
        observations = observations_of(RuleLabeller().label([target])[0])
    evidence = tuple(Evidence(detail, "image") for detail in sorted(details))
    return replace(case, observations=observations, evidence=evidence), target
