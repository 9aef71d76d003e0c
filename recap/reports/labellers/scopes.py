"""Decides how far each cue and modifier of a sentence reaches.

A cue in a head ("no", "possible") sets a mood, which runs forward until a new statement starts. What a tail says
("have resolved", "are stable") runs backward over the list that it closes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from recap.core.studies.observations import NEGATIVE, POSITIVE, SUPPORT_DEVICES, UNCERTAIN, Progression
from recap.reports.labellers.lexicon import NOTHING, Term
from recap.reports.labellers.phrases import Phrase, find_phrases

_LONGEST_LIST = 12  # Bounds every look ahead and back, so that time is linear in the length of a sentence.

Mood = int | None  # A label, or None for what is only asked about or remembered.


@dataclass(slots=True)
class Thing:
    """A finding, an organ or something else that a sentence names, with all that is said of it."""

    term: Term
    label: Mood
    modifiers: list[Term]


def find_things(terms: Sequence[Term]) -> list[Thing]:
    phrases = find_phrases(terms)
    things: list[Thing] = []
    listed: list[Thing] = []  # The things of the list that is being read.
    mood: Mood = POSITIVE
    for index, phrase in enumerate(phrases):
        joint = _joint(phrase) if index else "stop"
        if index and _starts_statement(phrases, index, joint, mood):
            joint, mood = "stop", POSITIVE
        if joint not in ("and", "or", "bare") or _has_predicate(phrases[index - 1]):
            listed = []
        mood, modifiers, unattached = _read_head(phrase.head, mood)
        if unattached:  # "Improved, with less edema": the first word has no thing of its own.
            if things:
                things[-1].modifiers += unattached
            else:
                things.append(Thing(NOTHING, POSITIVE, unattached))
        thing = Thing(phrase.thing, NEGATIVE if phrase.thing.cue == "gone" else mood, modifiers)
        listed = [*listed[-_LONGEST_LIST:], thing]
        if phrase.tail:
            shares_tail = joint in ("and", "or") or phrase.thing.organ or phrase.thing.other == "anatomy"
            _read_tail(phrase.tail, listed if shares_tail else [thing])
        if index:
            _relate(things[-1], thing, joint, listed=len(listed) > 1)
        things.append(thing)
    return things


def _joint(phrase: Phrase) -> str:
    """How a phrase hangs on the one before it."""
    joint = "bare"
    for term in phrase.head:
        if term.grammar in ("stop", "there", "with") or term.cue in ("no", "not", "aside"):
            return "new"
        if term.cue == "versus":
            joint = "versus"
        elif joint == "bare" and term.grammar in ("and", "or"):
            joint = term.grammar
        elif joint == "bare" and (term.grammar == "link" or term.cue in ("maybe", "suggests")):
            joint = "link"
    return joint


def _has_predicate(phrase: Phrase) -> bool:
    return any(term.grammar in ("verb", "seen") or term.cue or _states(term) for term in phrase.tail)


def _starts_statement(phrases: Sequence[Phrase], index: int, joint: str, mood: Mood) -> bool:
    """Whether a mood ends here although no word says so."""
    if mood == POSITIVE or joint not in ("and", "bare", "link"):
        return False
    previous, phrase = phrases[index - 1], phrases[index]
    if mood is None:  # "With a history of cancer, a nodule is seen."
        return joint == "bare" and any(term.grammar in ("verb", "seen") for term in phrase.tail)
    if joint == "link":  # "No effusion, possible pneumonia", unlike "no opacity that could be pneumonia".
        return phrase.head[0].cue == "maybe" and all(term.grammar != "which" for term in previous.tail)
    if _has_predicate(previous) or any(_states(term) or term.severity for term in phrase.tail):
        return True
    later_joints = {_joint(later) for later in phrases[index + 1 : index + 3]}
    if "or" in later_joints:  # "No edema, small nodule or mass."
        return False
    ends_list = joint == "bare" and "and" not in later_joints  # "No effusion, left atelectasis."
    return any(_affirms(term) or (ends_list and term.side) for term in phrase.head)


def _states(term: Term) -> bool:
    """A predicate that a denied thing cannot have."""
    return bool(term.size or term.change or term.amount or term.cue == "doubted")


def _affirms(term: Term) -> bool:
    """People deny a "large effusion", but hardly ever a small or a stable one."""
    return bool(term.severity in ("mild", "moderate") or term.change or term.size == "normal" or term.time == "again")


def _read_head(head: Sequence[Term], mood: Mood) -> tuple[Mood, list[Term], list[Term]]:
    """The mood at the thing, its modifiers, and the modifiers of any clause that ended before it."""
    modifiers: list[Term] = []
    unattached: list[Term] = []
    fresh = False  # The cue that set the mood has not reached a thing yet.
    for previous, term in pairwise([NOTHING, *head]):
        if previous.grammar == "verb" and term.cue in ("gone", "doubted"):
            # Said of something that the lexicon lacks: "the mucus plug has resolved, small effusion".
            unattached += [*modifiers, term] if mood == POSITIVE else ()
            modifiers = []
            continue
        before = mood
        if term.grammar == "stop" or (term.grammar == "there" and not (fresh and mood != NEGATIVE)):
            mood = POSITIVE
        elif term.cue == "aside":
            mood = None
        elif mood is None:
            continue
        elif term.grammar == "with" and not fresh:
            mood = POSITIVE
        elif term.cue in ("no", "not", "gone"):
            mood, fresh = NEGATIVE, True
        elif term.cue and mood == POSITIVE:
            mood, fresh = UNCERTAIN, True
        fresh |= term.cue == "aside"
        if modifiers and (term.grammar in ("stop", "there", "with") or term.cue in ("no", "aside")):
            unattached += modifiers if before == POSITIVE else ()
            modifiers = []
        if term.modifies:
            modifiers.append(term)
    return mood, modifiers, unattached


def _relate(previous: Thing, thing: Thing, joint: str, *, listed: bool) -> None:
    """Passes on what two neighbours have in common."""
    diseases = previous.term.finding != SUPPORT_DEVICES != thing.term.finding
    unchanged = any(term.change == Progression.STABLE for term in previous.modifiers)  # "No change in A or B".
    if joint == "versus" or (joint == "or" and diseases and not unchanged):
        _doubt([previous, thing])
    if joint in ("link", "versus", "or") and not any(term.side for term in thing.modifiers):
        thing.modifiers += [term for term in previous.modifiers if term.side][:2]  # "Left opacity, likely atelectasis".
    if listed and not any(term.change or term.amount or term.size or term.severity for term in thing.modifiers):
        # "Stable cardiomegaly and edema", "normal heart and mediastinum".
        organs = previous.term.organ and thing.term.organ
        shared = [term for term in previous.modifiers if term.change or term.amount or (organs and term.size)]
        thing.modifiers += shared[:2]


def _doubt(things: Sequence[Thing]) -> None:
    for thing in things:
        if thing.label == POSITIVE:
            thing.label = UNCERTAIN


def _deny(things: Sequence[Thing]) -> None:
    for thing in things:
        if thing.label is not None:
            thing.label = NEGATIVE


def _is_sized(thing: Thing) -> bool:
    return any(term.size for term in thing.modifiers)


def _read_tail(tail: Sequence[Term], subjects: Sequence[Thing]) -> None:
    if len(tail) == 1 and tail[0].cue == "no":  # A form: "Pneumothorax: no".
        _deny(subjects)
    denied = has_verb = False
    for term in tail:
        has_verb |= term.grammar == "verb"
        if term.cue == "aside":
            return
        if term.grammar in ("stop", "there"):
            denied = False
        elif term.cue in ("no", "not") and not term.change:
            denied = True
        if denied:  # "Is not enlarged" denies a finding; "without progression" only the change.
            if term.size == "large":
                organs = [thing for thing in subjects if thing.term.organ and not _is_sized(thing)]
                _deny(organs)
                for organ in organs:
                    organ.modifiers.append(term)
            continue
        if term.cue == "gone":
            _deny(subjects)
        elif term.cue == "doubted":
            _doubt(subjects)
        elif term.cue == "unseen":
            for thing in subjects:
                thing.label = None
        if term.modifies:
            own = (term.side or term.severity) and not (has_verb or term.size)
            for thing in subjects[-1:] if own else subjects:
                thing.modifiers.append(term)
