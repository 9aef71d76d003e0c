"""Decides which cues and modifiers of a sentence belong to which of the things that it names.

One pass from left to right. Cues such as "no" set a mood for what follows. Things named together form a group, which
shares what is said after it: "opacity and effusion have resolved". Modifiers wait for the next thing, and fall back on
the group if none comes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from recap.core.labellers.lexicon import PLAIN, Severity, Side, Term
from recap.core.studies.observations import NEGATIVE, POSITIVE, SUPPORT_DEVICES, UNCERTAIN, Progression

_LOOKAHEAD = 12  # Terms. Bounded, so that the time is linear in the length of a sentence.


@dataclass(slots=True)
class Thing:
    """A finding, an organ or something else that a sentence names, with all that is said of it."""

    term: Term
    label: int | None  # None where it is only asked about or remembered.
    modifiers: list[Term] = field(default_factory=list)

    @property
    def side(self) -> Side | None:
        sides = {term.side for term in self.modifiers if term.side}
        return "bilateral" if len(sides) > 1 else next(iter(sides), None)

    @property
    def severity(self) -> Severity | None:
        return next((term.severity for term in self.modifiers if term.severity), None)


class _Scan:
    def __init__(self, terms: Sequence[Term]) -> None:
        self.terms = terms
        self.things: list[Thing] = []
        self.group: list[Thing] = []
        self.waiting: list[Term] = []
        self.mood: int | None = POSITIVE
        self.mood_used = False  # The mood has reached a thing, so the clause could be complete.
        self.has_verb = False  # The group has its verb: the next thing starts another.
        self.trailing = False  # The waiting modifiers describe the group: "opacity at the left base".
        self.joined = False  # "and" or "or" stands between the last thing and here.

    def run(self) -> list[Thing]:
        for index, term in enumerate(self.terms):
            if term is PLAIN:
                continue
            if term.modifies:
                self._modifier(index, term)
            if term.cue:
                self._cue(index, term)
            elif term.grammar:
                self._grammar(index, term.grammar)
            if term.names:
                self._thing(index, term)
        self._end_clause()
        return self.things

    def _ahead(self, index: int) -> list[Term]:
        """The rest of the clause."""
        rest = []
        for term in self.terms[index + 1 : index + 1 + _LOOKAHEAD]:
            if term.grammar in ("stop", "with", "which") or term.cue == "no":
                break
            if term is not PLAIN:
                rest.append(term)
        return rest

    def _described(self, index: int) -> Term | None:
        """The thing whose noun phrase runs on from here."""
        for term in self._ahead(index):
            if term.names:
                return term
            if term.grammar or term.cue:
                break
        return None

    def _settle(self) -> None:
        """Gives the waiting modifiers to the group. A side or a severity goes to its last member alone."""
        for term in self.waiting:
            shared = self.has_verb or term.size or not (term.side or term.severity)
            for thing in self.group[-_LOOKAHEAD:] if shared else self.group[-1:]:
                thing.modifiers.append(term)
        self.waiting = []

    def _end_clause(self, mood: int | None = POSITIVE) -> None:
        if self.waiting and not self.group:  # "No change", "slightly improved": said of the whole study.
            self.things.append(Thing(PLAIN, self.mood, self.waiting))
        self._settle()
        self.group = []
        self.mood = mood
        self.mood_used = self.has_verb = self.trailing = self.joined = False

    def _modifier(self, index: int, term: Term) -> None:
        if self.mood == NEGATIVE and self.mood_used and not self.joined and self._affirms(index, term):
            self._end_clause()
        elif self.trailing and (term.severity or term.change) and self.waiting and self._described(index):
            self._settle()
            self.trailing = False
        self.waiting.append(term)
        if term.size and self.group and self.group[-1].term.organ and not self.joined:
            last, following = self.group[-1], self._described(index)
            sized = any(modifier.size for modifier in last.modifiers)
            if not following or (not sized and (term.size == "normal" or self.has_verb or not following.other)):
                self._settle()  # "Heart size normal lungs clear".

    def _affirms(self, index: int, term: Term) -> bool:
        """Whether a denial ends here, as in "no pneumothorax, small effusion" but not "no edema, small nodule or mass"."""
        affirming = term.severity in ("mild", "moderate") or term.change == Progression.STABLE or term.size == "normal"
        return (affirming or term.time == "again") and all(later.grammar != "or" for later in self._ahead(index))

    def _cue(self, index: int, term: Term) -> None:
        open_group = [thing for thing in self.group[-_LOOKAHEAD:] if thing.label is not None]
        if term.cue == "aside":
            self._end_clause(None)
        elif self.mood is None:
            return
        elif term.cue == "not" and self.group and not self._described(index):
            self._deny_predicate(index)
        elif term.cue in ("no", "not"):
            self._start_denial(term)
        elif term.cue == "versus":
            self._doubt(open_group[-1:])
            self._doubt_what_follows()
        elif term.cue == "maybe":
            self._doubt_what_follows()
        elif not self.group or (not self.has_verb and self._described(index)):
            # "Resolved left effusion", "suspected pneumonia".
            if term.cue == "gone":
                self._start_denial(term)
            else:
                self._doubt_what_follows()
        else:
            if term.cue == "doubted":
                self._doubt(open_group)
            for thing in open_group if term.cue == "gone" else ():
                thing.label = NEGATIVE
            self.has_verb = self.trailing = True
            self._settle()
            if term.cue == "doubted" and self._described(index):
                self._doubt_what_follows()

    def _deny_predicate(self, index: int) -> None:
        """Here "the heart is not enlarged" denies the finding; "the effusion is not larger" only the change."""
        self._settle()
        following = self._ahead(index)
        if any(term.size == "large" for term in following[:3]):
            for thing in self.group[-_LOOKAHEAD:]:
                thing.label = NEGATIVE if thing.term.organ else thing.label
        else:
            self._end_clause(NEGATIVE)

    def _start_denial(self, cue: Term) -> None:
        if cue.modifies:  # "Resolution of" speaks of what follows.
            self.waiting.pop()
        self._end_clause(NEGATIVE)
        if cue.modifies:
            self.waiting.append(cue)

    def _doubt(self, things: Sequence[Thing]) -> None:
        for thing in things:
            if thing.label == POSITIVE:
                thing.label = UNCERTAIN

    def _doubt_what_follows(self) -> None:
        if self.trailing:
            self._settle()
        if self.mood == POSITIVE:
            self.mood, self.mood_used = UNCERTAIN, False
        self.trailing = self.joined = False

    def _grammar(self, index: int, grammar: str) -> None:
        if grammar == "stop":
            self._end_clause()
        elif grammar == "there":
            # "If there is concern for ...", "not sure there is ...": the cue has not reached anything yet.
            self._end_clause(self.mood if self.mood != NEGATIVE and not self.mood_used else POSITIVE)
        elif grammar == "with":
            if self.group:
                self._end_clause(None if self.mood is None else POSITIVE)
        elif grammar in ("verb", "place", "which"):
            self.has_verb |= grammar == "verb" and bool(self.group)
            self.trailing = bool(self.group) and (not self.joined or grammar == "verb")
        elif grammar == "link":
            self._settle()
            self.has_verb, self.trailing = bool(self.group), False
        elif self.group:
            self._conjunction(index, grammar)

    def _conjunction(self, index: int, grammar: str) -> None:
        following = self._described(index)
        if not following and self.trailing:  # "In the right and left bases", "stable and normal".
            return
        if self.trailing or not (self.waiting and self.waiting[-1].side):
            self._settle()
        last = self.group[-1]
        if grammar == "and" and self.mood_used and self.mood is not None and self._opens_clause(index):
            self._end_clause()
            return
        alternatives = following and following.finding and last.term.finding and not self.waiting
        if grammar == "or" and alternatives and not self.trailing and last.term.finding != SUPPORT_DEVICES:
            self._doubt([last])
            self._doubt_what_follows()
        self.trailing, self.joined = False, True

    def _opens_clause(self, index: int) -> bool:
        """Whether "and" starts a new statement, as in "no effusion is seen and heart size is normal"."""
        return self.has_verb and any(term.grammar == "verb" for term in self._ahead(index))

    def _thing(self, index: int, term: Term) -> None:
        if self.trailing and (term.organ or term.other == "anatomy") and not self._has_own_size(index):
            return  # A landmark: "opacity over the heart".
        if self.has_verb:
            self.group, self.has_verb = [], False
        thing = Thing(term, NEGATIVE if term.cue == "gone" else self.mood, self.waiting)
        if self.group and (self.joined or term.organ):
            self._inherit(thing, self.group[-1])
        self.things.append(thing)
        self.group.append(thing)
        self.waiting = []
        self.mood_used = self.mood != POSITIVE or self.mood_used
        self.trailing = self.joined = False

    def _has_own_size(self, index: int) -> bool:
        return any(term.size or term.change for term in (*self.waiting[-2:], *self._ahead(index)[:4]))

    def _inherit(self, thing: Thing, previous: Thing) -> None:
        """In "stable cardiomegaly and edema" or "normal heart and mediastinum", the first word holds for both."""
        own = thing.modifiers
        if not any(term.change or term.amount or term.size or term.severity for term in own):
            organs = thing.term.organ and previous.term.organ
            shared = (term for term in previous.modifiers if term.change or term.amount or (organs and term.size))
            own += list(shared)[:2]


def find_things(terms: Sequence[Term]) -> list[Thing]:
    return _Scan(terms).run()
