"""Phrase chunking for the rule labeller: one phrase for each entity (a finding, an organ or the like) of a sentence.

In "no effusion is seen and the heart is enlarged", the terms between two entities are shared out: "is seen" is the
tail of the effusion, and "and the" is the head of the heart. Commas play no part, because cleaned text has none.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from recap.reports.labellers.lexicon import NOTHING, Term

_OPENING_GRAMMAR = frozenset({"stop", "there", "with", "link", "and", "or"})
_OPENING_CUES = frozenset({"no", "maybe", "suggests", "versus", "aside"})


@dataclass(slots=True)
class Phrase:
    """An entity, with the cues and modifiers before it (`head`) and after it (`tail`)."""

    head: list[Term]
    entity: Term  # NOTHING in a sentence that names none, such as "no interval change".
    tail: list[Term]


def chunk_phrases(terms: Sequence[Term]) -> list[Phrase]:
    phrases: list[Phrase] = []
    gap: list[Term] = []
    for index, term in enumerate(terms):
        if not term.names:
            gap.append(term)
        elif not phrases:
            phrases.append(Phrase(gap, term, []))
            gap = []
        elif not _is_landmark(term, gap, terms[index + 1 : index + 4]):
            cut = _cut(phrases[-1], gap) if gap else 0
            phrases[-1].tail = gap[:cut]
            phrases.append(Phrase(gap[cut:], term, []))
            gap = []
    if not phrases:
        return [Phrase(gap, NOTHING, [])]
    phrases[-1].tail = gap
    return phrases


def _is_landmark(term: Term, before: Sequence[Term], after: Sequence[Term]) -> bool:
    """In "the opacity behind the heart is stable", the heart only says where."""
    if not (term.organ or term.other == "anatomy") or any(later.size for later in after):
        return False
    leading = [earlier for earlier in before[-5:] if not earlier.side and earlier.grammar != "article"]
    return bool(leading) and leading[-1].grammar == "place" and not any(earlier.amount for earlier in leading)


def _cut(previous: Phrase, gap: Sequence[Term]) -> int:
    """Where the tail of the previous entity ends and the head of the next begins."""
    cut = 0
    # An organ says nothing without a verdict, so the next one is its own even where the verb is left out.
    wants_verdict = bool(previous.entity.organ) and not any(term.size or term.change for term in previous.head)
    wants_side = False
    for index, term in enumerate(gap):
        if (
            term.grammar in ("and", "or")
            and cut == index > 0
            and _continues(gap[index - 1], gap[index + 1 : index + 3])
        ):
            wants_side = wants_verdict = True
        elif term.grammar in _OPENING_GRAMMAR or term.cue in _OPENING_CUES:
            paired_sides = term.grammar in ("and", "or") and index > cut and gap[index - 1].side
            return cut if paired_sides else index
        elif term.cue == "not" and not any(later.modifies for later in gap[index + 1 : index + 2]):
            return index  # "The opacity does not represent pneumonia".
        elif term.grammar == "verb" or term.cue == "not":
            cut, wants_verdict = index + 1, True
        elif term.grammar == "place":
            if cut < index and (gap[index - 1].change or gap[index - 1].amount):
                return cut  # "..., increase in the effusion".
            cut, wants_side, wants_verdict = index + 1, True, False
        elif term.grammar in ("seen", "which") or (term.cue and (wants_verdict or not term.change)):
            cut, wants_verdict = index + 1, False
        elif wants_side and term.side:
            cut, wants_side = index + 1, False
        elif wants_verdict and _is_verdict(term, after_verb=cut > 0):
            cut, wants_verdict = index + 1, False
    return cut


def _is_verdict(term: Term, *, after_verb: bool) -> bool:
    """A severity is the verdict in "is mild", but only its adverb in "is mildly enlarged"."""
    return bool(term.size or term.change or term.amount or (after_verb and term.severity and term.grammar != "adverb"))


def _continues(last: Term, rest: Sequence[Term]) -> bool:
    """Whether a conjunction joins two halves of one tail, as in "is stable and normal, without ..."."""
    if len(rest) < 2 or not rest[0].modifies or bool(last.side) != bool(rest[0].side):
        return False
    return bool(rest[1].grammar not in (None, "adverb") or rest[1].cue in _OPENING_CUES)
