"""Turns what a sentence says of each thing into labels and progressions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from recap.core.studies.observations import NEGATIVE, POSITIVE, SUPPORT_DEVICES, UNCERTAIN, Progression
from recap.reports.labellers.lexicon import NOTHING, Severity, Side, Term, find_terms
from recap.reports.labellers.scopes import Thing, find_things

# These are "increased" only against an earlier study, whereas markings or a density can be so against the normal.
_MEASURED = frozenset(
    {"Pleural Effusion", "Pneumothorax", "Edema", "Atelectasis", "Consolidation", "Pneumonia", "Cardiomegaly"}
)
_MIDLINE = frozenset({"Cardiomegaly", "Enlarged Cardiomediastinum"})
_SEVERITIES: tuple[Severity, ...] = ("severe", "moderate", "mild")
_OPPOSITE = {Progression.BETTER: Progression.WORSE, Progression.WORSE: Progression.BETTER}


@dataclass(frozen=True, slots=True)
class Mention:
    finding: str
    label: int  # POSITIVE, NEGATIVE or UNCERTAIN.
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
    times = {term.time for term in terms}
    looks_back = "prior" in times and "first" not in times
    mentions: list[Mention] = []
    progressions = []
    for thing in find_things(terms):
        if thing.label is None:
            continue
        progression = _progression(thing, looks_back) if thing.modifiers else None
        if progression:
            progressions.append(progression)
        for mention in _mentions(thing, progression):
            if not mentions or not _repeats(mention, mentions[-1]):
                mentions.append(mention)
    compares = bool(progressions) or looks_back or _implies_prior(terms)
    return Reading(tuple(mentions), tuple(progressions), compares)


def _mentions(thing: Thing, progression: Progression | None) -> Iterator[Mention]:
    term, label = thing.term, thing.label
    if term.organ:
        label = _organ_label(thing, progression)
    elif term.other == "vessels" and any(modifier.size == "normal" for modifier in thing.modifiers):
        label = NEGATIVE  # "Vascular prominence is within normal limits."
    for finding in (term.finding, term.also, term.organ):
        if finding and label is not None:
            side = None if finding in _MIDLINE else _side(thing.modifiers)
            severity = None if label == NEGATIVE else _severity(thing.modifiers)
            yield Mention(finding, label, side, severity, progression)


def _repeats(mention: Mention, previous: Mention) -> bool:
    """A "PICC line" or a "catheter with its tip" is one device."""
    if (mention.finding, mention.label) != (previous.finding, previous.label):
        return False
    return not mention.side and not mention.severity and mention.progression in (None, previous.progression)


def _side(modifiers: Sequence[Term]) -> Side | None:
    sides = {term.side for term in modifiers if term.side}
    return "bilateral" if len(sides) > 1 else next(iter(sides), None)


def _severity(modifiers: Sequence[Term]) -> Severity | None:
    """The greater, where two sides differ. In "slightly larger", the adverb grades the change and not the finding."""
    graded = {
        term.severity
        for term, following in pairwise([*modifiers, NOTHING])
        if not (term.grammar == "adverb" and (following.change or following.amount))
    }
    return next((severity for severity in _SEVERITIES if severity in graded), None)


def _implies_prior(terms: Sequence[Term]) -> bool:
    """Even a denied change compares: "no new opacity"."""
    return any(term.change or term.time == "again" for term in terms) and all(term.cue != "aside" for term in terms)


def _organ_label(thing: Thing, progression: Progression | None) -> int | None:
    size = next((term.size for term in thing.modifiers if term.size), None)
    if size == "normal":
        return NEGATIVE
    if size == "borderline":
        return UNCERTAIN if thing.label == POSITIVE else thing.label
    if size == "large" or progression == Progression.WORSE:
        return thing.label
    # CheXpert's own example of uncertainty is "heart size is stable": it may be stably large.
    return UNCERTAIN if progression and thing.label != NEGATIVE else None


def _progression(thing: Thing, looks_back: bool) -> Progression | None:
    modifiers = thing.modifiers
    if thing.label == NEGATIVE:  # "No new opacity" is not worse, but "the opacity has resolved" is better.
        modifiers = [term for term in modifiers if term.cue or term.change == Progression.STABLE]
    changes = [term.change for term in modifiers if term.change]
    stated = next((change for change in changes if change != Progression.STABLE), None)
    moved = stated or _change_of_amount(thing, modifiers, looks_back, stable=bool(changes))
    if moved and thing.term.finding != SUPPORT_DEVICES:  # A new tube is care, not disease.
        return moved
    return Progression.STABLE if Progression.STABLE in changes else None


def _change_of_amount(thing: Thing, modifiers: Sequence[Term], looks_back: bool, *, stable: bool) -> Progression | None:
    term = next((term for term in modifiers if term.amount), None)
    if term is None:
        return None
    may_describe = term.time != "again" and thing.term.finding not in _MEASURED
    if may_describe and (stable or not looks_back):  # "Stable increased markings".
        return None
    change = Progression.WORSE if term.amount == "more" else Progression.BETTER
    return _OPPOSITE[change] if thing.term.other == "air" else change
