"""The details that a report gives of each finding: its side, size, measurements, nature, device name and onset."""

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache
from typing import Literal, NamedTuple

from recap.core.studies.observations import NEGATIVE, SUPPORT_DEVICES, Progression
from recap.reports.labellers.lexicon import Severity, find_terms
from recap.reports.labellers.reading import Mention, Reading, read_sentence
from recap.reports.sentences import split_sentences

DetailKind = Literal["side", "size", "number", "nature", "device", "onset"]
SIZES: tuple[Severity, ...] = ("mild", "moderate", "severe")
NEW = "new"  # The one value of an onset.

# fmt: off
# A finding's cause or age, which a radiograph's pixels do not settle.
NATURES = frozenset({
    "acute", "bacterial", "benign", "calcified", "cardiogenic", "chronic", "fungal", "granulomatous", "healed",
    "healing", "iatrogenic", "inflammatory", "malignant", "metastatic", "neoplastic", "noncalcified", "noncardiogenic",
    "old", "osteoporotic", "parapneumonic", "pathologic", "postoperative", "postsurgical", "radiation", "remote",
    "spontaneous", "subacute", "traumatic", "tuberculous", "viral",
})
DEVICE_NAMES = frozenset({
    "aicd", "apheresis", "central", "chest", "defibrillator", "dialysis", "dobhoff", "endotracheal", "enteric",
    "feeding", "generator", "hemodialysis", "icd", "ij", "infusion", "jugular", "mediport", "nasogastric", "orogastric",
    "pacemaker", "pacer", "picc", "pigtail", "port", "port-a-cath", "shunt", "stimulator", "subclavian", "swan-ganz",
    "thoracostomy", "tracheostomy", "tunneled", "valve", "venous",
})
# fmt: on
_ONSETS = frozenset({"new", "newly", "developed", "development", "developing"})
_MEASUREMENT = re.compile(r"(?<![\w.])(\d{1,3}(?:\.\d{1,2})?)[ -]?([cm]m)\b")
_WORD = re.compile(r"[a-z]+(?:-[a-z]+)*")


class Detail(NamedTuple):
    """One thing that is said of a finding."""

    finding: str
    kind: DetailKind
    value: str  # "left" or "right"; one of SIZES; millimetres, as "25"; NEW; or else the word itself.


@lru_cache(maxsize=1 << 14)
def word_details(word: str) -> tuple[DetailKind, frozenset[str]] | None:
    """The kind and values that one token states by itself. "Bilateral" has two."""
    if word in NATURES or word in DEVICE_NAMES:
        return "nature" if word in NATURES else "device", frozenset({word})
    if word in _ONSETS:
        return "onset", frozenset({NEW})
    terms = find_terms(word)
    if len(terms) != 1 or terms[0].names:
        return None
    if side := terms[0].side:
        return "side", _sides(side)
    return ("size", frozenset({terms[0].severity})) if terms[0].severity else None


def _sides(side: str | None) -> frozenset[str]:
    return frozenset(("left", "right") if side == "bilateral" else filter(None, [side]))


def is_resolution(mention: Mention, reading: Reading) -> bool:
    """The finding has gone, which is more than a denial: it says that the prior study had it."""
    removed = mention.finding == SUPPORT_DEVICES and reading.compares
    return mention.label == NEGATIVE and (removed or mention.progression is Progression.BETTER)


@lru_cache(maxsize=1 << 16)
def sentence_details(sentence: str) -> frozenset[Detail]:
    """Of the findings that it affirms, suspects or calls resolved. Numbers and natures go to each of them."""
    text, reading, found = sentence.lower(), read_sentence(sentence), set[Detail]()
    words = set(_WORD.findall(text))
    numbers = {f"{float(number) * (10 if unit == 'cm' else 1):g}" for number, unit in _MEASUREMENT.findall(text)}
    for mention in reading.mentions:
        if mention.label == NEGATIVE and not is_resolution(mention, reading):
            continue
        is_device = mention.finding == SUPPORT_DEVICES
        is_new = not _ONSETS.isdisjoint(words) and (is_device or mention.progression is Progression.WORSE)
        values: dict[DetailKind, set[str] | frozenset[str]] = {
            "side": _sides(mention.side),
            "size": {mention.severity} if mention.severity else set(),
            "number": numbers,
            "nature": words & NATURES,
            "device": words & DEVICE_NAMES if is_device else set(),
            "onset": {NEW} if is_new else set(),
        }
        found.update(Detail(mention.finding, kind, value) for kind, own in values.items() for value in own)
    return frozenset(found)


@lru_cache(maxsize=1 << 15)
def read_details(report: str) -> Mapping[tuple[str, DetailKind], frozenset[str]]:
    """By finding and kind, the values that the report states of what is there. No set is empty."""
    found = defaultdict(set)
    for sentence in split_sentences(report):
        present = {mention.finding for mention in read_sentence(sentence).mentions if mention.label != NEGATIVE}
        for finding, kind, value in sentence_details(sentence):
            if finding in present:
                found[finding, kind].add(value)
    return {key: frozenset(values) for key, values in found.items()}
