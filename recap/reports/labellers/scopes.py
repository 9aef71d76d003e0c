"""Negation and uncertainty detection for the rule labeller: the scope of each cue and modifier of a sentence.

A cue in a head ("no", "possible") sets the assertion status, which runs forward until a new statement starts. What a
tail says ("have resolved", "are stable") runs backward over the list that it closes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from recap.core.studies.observations import NEGATIVE, POSITIVE, SUPPORT_DEVICES, UNCERTAIN, Progression
from recap.reports.labellers.lexicon import NOTHING, Term
from recap.reports.labellers.phrases import Phrase, chunk_phrases

_LONGEST_LIST = 12  # Bounds every look ahead and back, so that time is linear in the length of a sentence.

Assertion = int | None  # A label, or None for what is only asked about or remembered.


@dataclass(slots=True)
class Entity:
    """A finding, an organ or something else that a sentence names, with all that is said of it."""

    term: Term
    label: Assertion
    modifiers: list[Term]


def resolve_scopes(terms: Sequence[Term]) -> list[Entity]:
    phrases = chunk_phrases(_with_elided_finding(terms))
    entities: list[Entity] = []
    listed: list[Entity] = []  # The entities of the list that is being read.
    assertion: Assertion = POSITIVE
    for index, phrase in enumerate(phrases):
        connective = _connective(phrase) if index else "stop"
        if index and _starts_statement(phrases, index, connective, assertion):
            connective, assertion = "stop", POSITIVE
        if connective not in ("and", "or", "bare") or _has_predicate(phrases[index - 1]):
            listed = []
        assertion, modifiers, unattached = _read_head(phrase.head, assertion)
        if unattached:  # "Improved, with less edema": the first word has no entity of its own.
            if entities:
                entities[-1].modifiers += unattached
            else:
                entities.append(Entity(NOTHING, POSITIVE, unattached))
        entity = Entity(phrase.entity, NEGATIVE if phrase.entity.cue == "gone" else assertion, modifiers)
        listed = [*listed[-_LONGEST_LIST:], entity]
        if phrase.tail:
            shares_tail = connective in ("and", "or") or phrase.entity.organ or phrase.entity.other == "anatomy"
            _read_tail(phrase.tail, listed if shares_tail else _compound(listed, phrase))
        if index:
            _relate(entities[-1], entity, connective, listed=len(listed) > 1)
        entities.append(entity)
    return entities


def _compound(listed: Sequence[Entity], phrase: Phrase) -> Sequence[Entity]:
    """The last entity, and the one before if the two words name one thing, as "PICC line" does."""
    finding = phrase.entity.finding
    return listed[-2:] if finding and not phrase.head and listed[-2:][0].term.finding == finding else listed[-1:]


def _with_elided_finding(terms: Sequence[Term]) -> Sequence[Term]:
    """In "the right effusion has resolved, but the left persists", the left is an effusion too."""
    stop = max((index for index, term in enumerate(terms) if term.grammar == "stop"), default=0)
    finding = next((term for term in reversed(terms[:stop]) if term.finding), None)
    clause = terms[stop + 1 :]
    if finding is None or any(term.names or term.cue for term in clause) or not any(term.side for term in clause):
        return terms
    if not any(term.change or term.severity or term.time == "again" for term in clause):
        return terms
    return [*terms[: stop + 1], finding, *clause]


def _connective(phrase: Phrase) -> str:
    """How a phrase hangs on the one before it."""
    connective = "bare"
    for term in phrase.head:
        if term.grammar in ("stop", "there", "with") or term.cue in ("no", "not", "aside"):
            return "new"
        if term.cue == "versus":
            connective = "versus"
        elif connective == "bare" and term.grammar in ("and", "or"):
            connective = term.grammar
        elif connective == "bare" and (term.grammar == "link" or term.cue in ("maybe", "suggests")):
            connective = "link"
    return connective


def _has_predicate(phrase: Phrase) -> bool:
    return any(term.grammar in ("verb", "seen") or term.cue or _states(term) for term in phrase.tail)


def _starts_statement(phrases: Sequence[Phrase], index: int, connective: str, assertion: Assertion) -> bool:
    """Whether an assertion ends here although no word says so."""
    if assertion == POSITIVE or connective not in ("and", "bare", "link"):
        return False
    previous, phrase = phrases[index - 1], phrases[index]
    if assertion is None:  # "With a history of cancer, a nodule is seen."
        return connective == "bare" and any(term.grammar in ("verb", "seen") for term in phrase.tail)
    if connective == "link":  # "No effusion, possible pneumonia", unlike "no opacity that could be pneumonia".
        return phrase.head[0].cue == "maybe" and all(term.grammar != "which" for term in previous.tail)
    if _has_predicate(previous) or any(_states(term) or term.severity for term in phrase.tail):
        return True
    later_connectives = {_connective(later) for later in phrases[index + 1 : index + 3]}
    if "or" in later_connectives:  # "No edema, small nodule or mass."
        return False
    ends_list = connective == "bare" and "and" not in later_connectives  # "No effusion, left atelectasis."
    return any(_affirms(term) or (ends_list and term.side) for term in phrase.head)


def _states(term: Term) -> bool:
    """A predicate that a denied entity cannot have."""
    return bool(term.size or term.change or term.amount or term.cue == "doubted")


def _affirms(term: Term) -> bool:
    """People deny a "large effusion", but hardly ever a small or a stable one."""
    return bool(term.severity in ("mild", "moderate") or term.change or term.size == "normal" or term.time == "again")


def _read_head(head: Sequence[Term], assertion: Assertion) -> tuple[Assertion, list[Term], list[Term]]:
    """The assertion at the entity, its modifiers, and the modifiers of any clause that ended before it."""
    modifiers: list[Term] = []
    unattached: list[Term] = []
    fresh = False  # The cue that set the assertion has not reached an entity yet.
    for previous, term in pairwise([NOTHING, *head]):
        if previous.grammar == "verb" and term.cue in ("gone", "doubted"):
            # Said of something that the lexicon lacks: "the mucus plug has resolved, small effusion".
            unattached += [*modifiers, term] if assertion == POSITIVE else ()
            modifiers = []
            continue
        before = assertion
        if term.grammar == "stop" or (term.grammar == "there" and not (fresh and assertion != NEGATIVE)):
            assertion = POSITIVE
        elif term.cue == "aside":
            assertion = None
        elif assertion is None:
            continue
        elif term.grammar == "with" and not fresh:
            assertion = POSITIVE
        elif term.cue in ("no", "not", "gone"):
            assertion, fresh = NEGATIVE, True
        elif term.cue and assertion == POSITIVE:
            assertion, fresh = UNCERTAIN, True
        fresh |= term.cue == "aside"
        if modifiers and (term.grammar in ("stop", "there", "with") or term.cue in ("no", "aside")):
            unattached += modifiers if before == POSITIVE else ()
            modifiers = []
        if term.modifies:
            modifiers.append(term)
    return assertion, modifiers, unattached


def _relate(previous: Entity, entity: Entity, connective: str, *, listed: bool) -> None:
    """Passes on what two neighbours have in common."""
    diseases = previous.term.finding != SUPPORT_DEVICES != entity.term.finding
    unchanged = any(term.change == Progression.STABLE for term in previous.modifiers)  # "No change in A or B".
    if connective == "versus" or (connective == "or" and diseases and not unchanged):
        _mark_uncertain([previous, entity])
    if connective in ("link", "versus", "or") and not any(term.side for term in entity.modifiers):
        # "Left opacity, likely atelectasis".
        entity.modifiers += [term for term in previous.modifiers if term.side][:2]
    if listed and not any(term.change or term.amount or term.size or term.severity for term in entity.modifiers):
        # "Stable cardiomegaly and edema", "normal heart and mediastinum".
        organs = previous.term.organ and entity.term.organ
        shared = [term for term in previous.modifiers if term.change or term.amount or (organs and term.size)]
        entity.modifiers += shared[:2]


def _mark_uncertain(entities: Sequence[Entity]) -> None:
    for entity in entities:
        if entity.label == POSITIVE:
            entity.label = UNCERTAIN


def _negate(entities: Sequence[Entity]) -> None:
    for entity in entities:
        entity.label = NEGATIVE


def _is_sized(entity: Entity) -> bool:
    return any(term.size for term in entity.modifiers)


def _read_tail(tail: Sequence[Term], subjects: Sequence[Entity]) -> None:
    if len(tail) == 1 and tail[0].cue == "no":  # A form: "Pneumothorax: no".
        _negate(subjects)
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
                organs = [entity for entity in subjects if entity.term.organ and not _is_sized(entity)]
                _negate(organs)
                for organ in organs:
                    organ.modifiers.append(term)
            continue
        if term.cue == "gone":
            _negate(subjects)
        elif term.cue == "doubted":
            _mark_uncertain(subjects)
        elif term.cue == "maybe":  # "The heart may be enlarged."
            _mark_uncertain([entity for entity in subjects if entity.term.organ and not _is_sized(entity)])
        elif term.cue == "unseen":
            for entity in subjects:
                entity.label = None
        if term.modifies:
            own = (term.side or term.severity) and not (has_verb or term.size)
            for entity in subjects[-1:] if own else subjects:
                entity.modifiers.append(term)
