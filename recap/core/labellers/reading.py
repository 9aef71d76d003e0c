"""Reads one sentence from left to right, and decides which cues and modifiers belong to which finding."""

from dataclasses import dataclass
from functools import lru_cache

from recap.core.labellers.lexicon import Severity, Side, find_terms
from recap.core.studies.observations import NEGATIVE, POSITIVE, UNCERTAIN, Progression


@dataclass(frozen=True, slots=True)
class Mention:
    finding: str
    label: int
    side: Side | None = None
    severity: Severity | None = None
    progression: Progression | None = None


@dataclass(frozen=True, slots=True)
class Reading:
    mentions: tuple[Mention, ...]
    progressions: tuple[Progression, ...]  # Also of things that are no observation.
    compares: bool


@lru_cache(maxsize=1 << 16)
def read_sentence(sentence: str) -> Reading:
    terms = find_terms(sentence)
    label = POSITIVE
    found, changes = [], []
    size = next((term.size for term in terms if term.size), None)
    for term in terms:
        if term.cue in ("no", "gone"):
            label = NEGATIVE
        elif term.cue == "maybe" and label == POSITIVE:
            label = UNCERTAIN
        elif term.grammar in ("stop", "with"):
            label = POSITIVE
        if term.change and label != NEGATIVE:
            changes.append(term.change)
        if term.finding:
            found.append(Mention(term.finding, label))
        elif term.organ and size:
            found.append(Mention(term.organ, NEGATIVE if size == "normal" else label))
    return Reading(tuple(found), tuple(changes), bool(changes) or any(t.time in ("prior", "again") for t in terms))
