"""Minimum Bayes risk (MBR) decoding over sentences: a greedy search for the set of the highest expected BLEU.

The sentences come from the candidates, and none may disagree with Stage 1. A whole sample seldom has all of the
findings and none of the slips.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from recap.core.studies.observations import NEGATIVE, Progression
from recap.metrics.nlg.text import BLEU_ORDERS, Ngram, ReferencePool, ngrams, sentence_bleu
from recap.reports.labellers.reading import read_sentence
from recap.reports.simplification import has_verb
from stage2.data.cases import Case
from stage2.data.evidence import positive_findings, sentences_of
from stage2.data.sentence_mixing import IMPLICIT_DENIALS
from stage2.decoding.mbr import has_word

# Samples leave out rare words, and so come out shorter than reports.
_LENGTH_GAIN = 1.15
_MOST_OPTIONS = 40
_SMOOTHING = 0.01
_STUTTER = re.compile(r"(?<!\S)(\S+) \1 ")
_ALL_IS_WELL = frozenset({"clear", "normal", "unremarkable"})
_AIRSPACE = frozenset({"airspace", "consolidation", "focal"})  # To deny either finding is to say the same.
# fmt: off
_FILLERS = frozenset({
    ".", "a", "acute", "and", "appear", "appears", "are", "evidence", "identified", "in", "is", "limits", "no",
    "normal", "of", "or", "present", "seen", "the", "there", "unremarkable", "visualized", "with", "within",
    "without",
})
_SAME_TOPIC = {
    "bone": "bones", "bony": "bones", "osseous": "bones", "skeletal": "bones", "lung": "lungs", "cardiac": "heart",
    "cardiomediastinal": "heart", "mediastinum": "mediastinal", "thoracic": "spine", "vascularity": "vasculature",
}
# fmt: on


@dataclass(frozen=True)
class _Sentence:
    text: str
    count: int
    place: float  # Its mean position in the candidates, from 0 to 1.
    ngrams: Counter[Ngram]
    present: frozenset[str]
    mentioned: frozenset[str]
    topic: frozenset[str]

    def place_among(self, pool: Sequence["_Sentence"]) -> float:
        """Where its topic usually stands. Its own few occurrences say little."""
        overlaps = ((len(self.topic & each.topic), len(self.topic | each.topic)) for each in pool)
        weights = [
            each.count * (both / either if either else 1) for each, (both, either) in zip(pool, overlaps, strict=True)
        ]
        return fmean([each.place for each in pool], weights)

    def adds_to(self, chosen: Sequence["_Sentence"]) -> bool:
        """Whether it speaks of something else than they do."""
        if any(self.mentioned & each.mentioned for each in chosen):
            return False
        return bool(self.present) or all(
            2 * len(self.topic & each.topic) < min(len(self.topic), len(each.topic)) + bool(self.mentioned)
            for each in chosen
        )


def _ngrams(words: Sequence[str]) -> Counter[Ngram]:
    """With the full stop before the first word, so that a report's n-grams are nearly the sum of its sentences'."""
    orders = range(1, BLEU_ORDERS + 1)
    return Counter(ngram for order in orders for ngram in ngrams([".", *words] if order > 1 else words, order))


def _agrees(text: str, present: set[str], changes: dict[str, Progression]) -> bool:
    mentions = read_sentence(text).mentions
    for mention in mentions:
        if (mention.label != NEGATIVE) != (mention.finding in present):
            return False
        if changes and mention.progression != changes.get(mention.finding):
            return False
    if any(mention.label != NEGATIVE for mention in mentions):
        return _ALL_IS_WELL.isdisjoint(text.split())  # The labeller would pass "cardiomegaly is within normal limits".
    return not any(IMPLICIT_DENIALS[finding].search(text) for finding in present & IMPLICIT_DENIALS.keys())


def _allowed_sentences(
    candidates: Sequence[str], present: set[str], changes: dict[str, Progression], agreed: bool
) -> list[_Sentence]:
    places = defaultdict(list)
    for candidate in candidates:
        sentences = sentences_of(candidate)
        for number, text in enumerate(sentences):
            places[text].append((number + 0.5) / len(sentences))
    pool = []
    for text, own in places.items():
        if (
            text.endswith(" .")
            and has_word(text)
            and not _STUTTER.search(text)
            and (agreed or _agrees(text, present, changes))
        ):
            mentions, words = read_sentence(text).mentions, text.split()
            stated = frozenset(mention.finding for mention in mentions if mention.label != NEGATIVE)
            topic = frozenset(_SAME_TOPIC.get(word, word) for word in words) - _FILLERS
            mentioned = frozenset(mention.finding for mention in mentions)
            if agreed and not stated and mentioned & {"Consolidation", "Lung Opacity"}:
                topic |= _AIRSPACE
            pool.append(_Sentence(text, len(own), fmean(own), _ngrams(words), stated, mentioned, topic))
    return pool


class _ExpectedBleu:
    """Of some sentences, with each candidate in turn as the reference."""

    def __init__(self, candidates: Sequence[str], length_gain: float = _LENGTH_GAIN) -> None:
        self.count, self.length = len(candidates), length_gain * fmean(len(each.split()) for each in candidates)
        self.references = ReferencePool(_ngrams(candidate.split()) for candidate in candidates)

    def __call__(self, sentences: Sequence[_Sentence], *, brevity: bool = True) -> float:
        counts = sum((sentence.ngrams for sentence in sentences), Counter[Ngram]())
        matched, length = [_SMOOTHING] * BLEU_ORDERS, sum(sentence.text.count(" ") + 1 for sentence in sentences)
        for ngram, count in counts.items():  # Less one match, for the candidate that it came from.
            matched[len(ngram) - 1] += max(0, self.references.matches(ngram, count) - 1)
        return sentence_bleu(
            matched, drafted=self.count * length, length=length, reference_length=self.length * brevity
        )


def sentence_mbr(
    candidates: Sequence[str], case: Case, *, agreed: bool = False, length_gain: float = _LENGTH_GAIN
) -> str:
    """First each finding's most typical sentence, and then others for as long as the expected BLEU rises.

    `agreed` says that the candidates hold only sentences that the case bears out. The references are expected to
    be `length_gain` times as long as the candidates.
    """
    present, changes = positive_findings(case), dict(case.finding_progressions)
    pool, bleu = _allowed_sentences(candidates, present, changes, agreed), _ExpectedBleu(candidates, length_gain)
    chosen: list[_Sentence] = []
    for finding in sorted({*present, *changes}):
        options = [each for each in pool if finding in each.mentioned and each.adds_to(chosen)]
        if agreed and finding not in present:  # It has resolved, which is more than a denial.
            options = [each for each in options if read_sentence(each.text).progressions]
        if agreed:
            options = [each for each in options if has_verb(each.text)] or options
        if options:
            among_peers = _ExpectedBleu([each.text for each in options for _ in range(each.count)])
            chosen.append(max(options, key=lambda each: among_peers([each], brevity=False)))
    others = (each for each in pool if not each.present)
    rest = sorted(others, key=lambda each: -bleu([each], brevity=False))[:_MOST_OPTIONS]
    while rest := [each for each in rest if each not in chosen and each.adds_to(chosen)]:
        best = max(rest, key=lambda each: bleu([*chosen, each], brevity=False))
        if chosen and bleu([*chosen, best]) <= bleu(chosen):
            break
        chosen.append(best)
    return " ".join(
        each.text for each in sorted(chosen, key=lambda each: each.place_among(pool) if agreed else each.place)
    )
