"""Mention classification for the rule labeller: the label, side, severity and progression of each finding."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from recap.core.studies.observations import NEGATIVE, POSITIVE, SUPPORT_DEVICES, UNCERTAIN, Progression
from recap.reports.labellers.comparatives import measured_change, resolve_comparatives
from recap.reports.labellers.lexicon import NOTHING, Severity, Side, Term, find_terms, is_clinical
from recap.reports.labellers.paraphrases import paraphrase
from recap.reports.labellers.scopes import Entity, resolve_scopes
from recap.reports.sentences import split_sentences

# These are "increased" only against an earlier study, whereas markings or a density can be so against the normal.
_MEASURED = frozenset(
    {"Pleural Effusion", "Pneumothorax", "Edema", "Atelectasis", "Consolidation", "Pneumonia", "Cardiomegaly"}
)
_MIDLINE = frozenset({"Cardiomegaly", "Enlarged Cardiomediastinum"})
_SEVERITIES: tuple[Severity, ...] = ("severe", "moderate", "mild")
_PRONOUN = re.compile(
    r"(?:(?:this|it|these|they)(?= (?:has|have|is|are|was|were|measures?|now)\b)|(?=none\b|trend\b))", re.I
)
_OPPOSITE = {Progression.BETTER: Progression.WORSE, Progression.WORSE: Progression.BETTER}


@dataclass(frozen=True, slots=True)
class Mention:
    """One finding as a sentence states it."""

    finding: str
    label: int  # POSITIVE, NEGATIVE or UNCERTAIN.
    side: Side | None = None
    severity: Severity | None = None
    progression: Progression | None = None


@dataclass(frozen=True, slots=True)
class Reading:
    """All that the rules extract from one sentence."""

    mentions: tuple[Mention, ...]
    progressions: tuple[Progression, ...]  # Also of entities that are no observation.
    compares: bool  # Refers to a prior study, or says what only one could show.


def read_report(report: str) -> list[Reading]:
    """A sentence such as "This has resolved" is read as the end of the one before it."""
    sentences: list[str] = []
    for sentence in split_sentences(report):
        if sentences and (pronoun := _PRONOUN.match(sentence)) and not is_clinical(sentence):
            sentences[-1] += f" which {sentence[pronoun.end() :]}"
        else:
            sentences.append(sentence)
    return list(map(read_sentence, sentences))


@lru_cache(maxsize=1 << 16)
def read_sentence(sentence: str) -> Reading:
    plain, measured = measured_change(resolve_comparatives(paraphrase(sentence.lower())))
    terms = find_terms(plain)
    times = {term.time for term in terms}
    cites_prior = "prior" in times and "first" not in times
    mentions: list[Mention] = []
    progressions = []
    for entity in resolve_scopes(terms):
        if entity.label is None:
            continue
        progression = _progression(entity, cites_prior) if entity.modifiers else None
        measurable = entity.term.organ or entity.term.finding not in (None, SUPPORT_DEVICES)
        if measured and entity.label != NEGATIVE and measurable:
            progression, measured = progression or measured, None
        if progression:
            progressions.append(progression)
        for mention in _mentions(entity, progression):
            if not mentions or not _repeats(mention, mentions[-1]):
                mentions.append(mention)
    compares = bool(progressions) or cites_prior or _implies_prior(terms)
    return Reading(tuple(mentions), tuple(progressions), compares)


def _mentions(entity: Entity, progression: Progression | None) -> Iterator[Mention]:
    term, label = entity.term, entity.label
    if term.organ:
        label = _organ_label(entity, progression)
    elif term.other == "vessels" and any(modifier.size == "normal" for modifier in entity.modifiers):
        label = NEGATIVE  # "Vascular prominence is within normal limits."
    for finding in (term.finding, term.also, term.organ):
        if finding and label is not None:
            side = None if finding in _MIDLINE else _side(entity.modifiers)
            severity = None if label == NEGATIVE else _severity(entity.modifiers)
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


def _organ_label(entity: Entity, progression: Progression | None) -> int | None:
    size = next((term.size for term in entity.modifiers if term.size), None)
    if size == "normal":
        return NEGATIVE
    if size == "borderline":
        return UNCERTAIN if entity.label == POSITIVE else entity.label
    if size == "large" or progression == Progression.WORSE:
        return entity.label
    # CheXpert's own example of uncertainty is "heart size is stable": it may be stably large.
    return UNCERTAIN if progression and entity.label != NEGATIVE else None


def _progression(entity: Entity, cites_prior: bool) -> Progression | None:
    modifiers = entity.modifiers
    if entity.label == NEGATIVE:  # "No new opacity" is not worse, but "the opacity has resolved" is better.
        modifiers = [term for term in modifiers if term.cue or term.size or term.change == Progression.STABLE]
    changes = [term.change for term in modifiers if term.change]
    stated = next((change for change in changes if change != Progression.STABLE), None)
    moved = stated or _change_of_amount(entity, modifiers, cites_prior, stable=bool(changes))
    if moved and entity.term.finding != SUPPORT_DEVICES:  # A new tube is care, not disease.
        return moved
    return Progression.STABLE if Progression.STABLE in changes else None


def _change_of_amount(
    entity: Entity, modifiers: Sequence[Term], cites_prior: bool, *, stable: bool
) -> Progression | None:
    term = next((term for term in modifiers if term.amount), None)
    if term is None:
        return None
    may_describe = term.time != "again" and entity.term.finding not in _MEASURED
    if may_describe and (stable or not cites_prior):  # "Stable increased markings".
        return None
    change = Progression.WORSE if term.amount == "more" else Progression.BETTER
    return _OPPOSITE[change] if entity.term.other == "air" else change
