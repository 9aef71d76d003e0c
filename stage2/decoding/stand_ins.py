"""Delexicalisation: a known word stands in for a prior report's word that is outside the vocabulary."""

from collections.abc import Mapping
from dataclasses import replace

from recap.core.text.vocabulary import Vocabulary
from recap.reports.details import DEVICE_NAMES, NATURES, Detail, sentence_details
from stage2.data.cases import Case
from stage2.data.evidence import sentences_of

_WORDS = {"nature": NATURES - {"acute"}, "device": DEVICE_NAMES - {"central", "chest", "subclavian", "venous"}}


def stand_ins(case: Case, vocabulary: Vocabulary) -> dict[Detail, str]:
    """For each copied detail that the model cannot write, a word of its kind that the case does not use."""
    taken, found = {detail.value for detail in case.details}, {}
    for detail in sorted(case.details):
        if detail.kind in _WORDS and detail.value not in vocabulary:
            free = (word for word in sorted(_WORDS[detail.kind] - taken) if word in vocabulary)
            if word := next(free, None):
                found[detail] = word
                taken.add(word)
    return found


def with_stand_ins(case: Case, words: Mapping[Detail, str]) -> Case:
    evidence = (
        each._replace(detail=each.detail._replace(value=words.get(each.detail, each.detail.value)))
        for each in case.evidence
    )
    return replace(case, evidence=tuple(evidence))


def restored(draft: str, words: Mapping[Detail, str]) -> str:
    sentences = []
    for sentence in sentences_of(draft):
        stated = sentence_details(sentence)
        true = {word: detail.value for detail, word in words.items() if detail._replace(value=word) in stated}
        tokens = [true.get(token, token) for token in sentence.split()]
        for place, token in enumerate(tokens[1:]):
            if token in true.values() and tokens[place] in ("a", "an"):
                tokens[place] = "an" if token[0] in "aeiou" else "a"
        sentences.append(" ".join(tokens))
    return " ".join(sentences)
