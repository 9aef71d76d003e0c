"""The details that a report gives of each finding: its side, size, measurements, nature and device names."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

from recap.core.studies.observations import NEGATIVE, SUPPORT_DEVICES
from recap.reports.labellers.reading import read_sentence
from recap.reports.sentences import split_sentences

DetailKind = Literal["side", "size", "number", "nature", "device"]
DETAIL_KINDS: tuple[DetailKind, ...] = ("side", "size", "number", "nature", "device")

# fmt: off
# A finding's cause or age, which a radiograph's pixels do not settle.
NATURES = frozenset({
    "acute", "bacterial", "benign", "calcified", "cardiogenic", "chronic", "fungal", "granulomatous", "healed",
    "healing", "iatrogenic", "inflammatory", "malignant", "metastatic", "neoplastic", "noncalcified", "noncardiogenic",
    "old", "osteoporotic", "parapneumonic", "pathologic", "postoperative", "postsurgical", "radiation", "remote",
    "spontaneous", "subacute", "traumatic", "tuberculous", "viral",
})
DEVICE_NAMES = frozenset({
    "aicd", "apheresis", "defibrillator", "dialysis", "dobhoff", "endotracheal", "enteric", "feeding", "hemodialysis",
    "icd", "infusion", "mediport", "nasogastric", "orogastric", "pacemaker", "picc", "pigtail", "port", "port-a-cath",
    "shunt", "stimulator", "swan-ganz", "thoracostomy", "tracheostomy",
})
# fmt: on
_MEASUREMENT = re.compile(r"(?<![\w.])(\d{1,3}(?:\.\d{1,2})?)[ -]?([cm]m)\b")
_WORD = re.compile(r"[a-z]+(?:-[a-z]+)*")


class Detail(NamedTuple):
    """One thing that a sentence says of a finding that it affirms or suspects."""

    finding: str
    kind: DetailKind
    value: str  # "left" or "right"; "mild", "moderate" or "severe"; millimetres, as "25"; or else the word itself.


def sentence_details(sentence: str) -> Iterator[Detail]:
    """Numbers and words go to every finding that the sentence states. Both sides are two details."""
    text = sentence.lower()
    words = _WORD.findall(text)
    numbers = [f"{float(number) * (10 if unit == 'cm' else 1):g}" for number, unit in _MEASUREMENT.findall(text)]
    for mention in read_sentence(sentence).mentions:
        if mention.label == NEGATIVE:
            continue
        values: dict[DetailKind, list[str]] = {
            "side": ["left", "right"] if mention.side == "bilateral" else [mention.side] if mention.side else [],
            "size": [mention.severity] if mention.severity else [],
            "number": numbers,
            "nature": [word for word in words if word in NATURES],
            "device": [word for word in words if word in DEVICE_NAMES and mention.finding == SUPPORT_DEVICES],
        }
        yield from (Detail(mention.finding, kind, value) for kind, own in values.items() for value in own)


def read_details(report: str) -> dict[tuple[str, DetailKind], frozenset[str]]:
    """By finding and kind, the values that the report states. No set is empty."""
    found = defaultdict(set)
    for sentence in split_sentences(report):
        for finding, kind, value in sentence_details(sentence):
            found[finding, kind].add(value)
    return {key: frozenset(values) for key, values in found.items()}
