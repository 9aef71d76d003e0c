"""Post-editing: removes the statements of a draft that contradict its observations, or a change that the user gave."""

import re
from collections.abc import Mapping, Set

from recap.core.studies.observations import FINDINGS, NEGATIVE, NO_FINDING, POSITIVE, SUPPORT_DEVICES
from recap.core.text.readable import readable
from recap.reports.labellers.reading import Mention, read_sentence
from recap.reports.labellers.rules import mentions
from recap.reports.prior_references import stated_findings
from stage2.data.cases import Case
from stage2.data.evidence import positive_findings, sentences_of
from stage2.decoding.corrections import Corrections
from stage2.decoding.pruning import denied_unnamed
from stage2.decoding.withholding import rewritten, silent_on, without_change

Sides = Mapping[str, Set[str | None]]  # Where the draft places each finding that it states.

_ONE_LUNG = re.compile(r"(?:the )?(left|right) lung (?:is|appears|remains) (?:\w+ )?clear")


def without_contradictions(draft: str, case: Case, corrections: Corrections) -> tuple[str, list[str]]:
    """Also what they were about. `case` holds the corrections."""
    present = positive_findings(case)
    sides: dict[str, set[str | None]] = {}
    for mention in mentions(draft):
        if mention.label != NEGATIVE:
            sides.setdefault(mention.finding, set()).add(mention.side)
    kept, subjects = [], set[str]()
    for written in sentences_of(draft):
        sentence = written.removesuffix(" .")
        parts = [sentence]
        if _states_another_change(sentence, corrections):
            parts = without_change(sentence)
            subjects.add("the change")
        undeniable, left = frozenset(present - _excepted(sentence, sides)), []
        for part in parts:
            # In the text that people read, a dropped placeholder may join two words into a name.
            forms = (part, readable(part))
            wrong = frozenset(name for form in forms for name in _misstated(form, case, corrections, sides))
            subjects |= wrong.union(*(denied_unnamed(form, undeniable) for form in forms))
            left += silent_on(part, wrong, undeniable)
        kept += rewritten(written, left)
    return " ".join(kept), sorted(subjects)


def _misstated(sentence: str, case: Case, corrections: Corrections, sides: Sides) -> set[str]:
    states = {each.finding: each.positive for each in case.observations}
    corrected = dict(corrections.observations)
    if corrected.get(NO_FINDING):
        corrected = {name: False for name in FINDINGS if name != SUPPORT_DEVICES} | corrected

    def is_wrong(mention: Mention) -> bool:
        finding, denies = mention.finding, mention.label == NEGATIVE
        if states.get(finding):
            return denies and not _is_other_side(mention.side, sides.get(finding, set()))
        if finding in corrected:
            return corrected[finding] is None or not denies
        # A suspicion contradicts "absent", but not "unmentioned".
        return mention.label == POSITIVE or (finding in states and finding in stated_findings(sentence))

    return {mention.finding for mention in read_sentence(sentence).mentions if is_wrong(mention)}


def _excepted(sentence: str, sides: Sides) -> set[str]:
    """The stated findings that "otherwise clear" or "the right lung is clear" leaves room for."""
    side = found[1] if (found := _ONE_LUNG.fullmatch(sentence)) else None
    return {finding for finding, own in sides.items() if "otherwise" in sentence or _is_other_side(side, own)}


def _is_other_side(side: str | None, stated: Set[str | None]) -> bool:
    return side not in stated and {side, *stated} == {"left", "right"}


def _states_another_change(sentence: str, corrections: Corrections) -> bool:
    reading, given = read_sentence(sentence), corrections.finding_progressions
    if corrections.progressions is not None and not set(reading.progressions) <= set(corrections.progressions):
        return True
    return any(
        each.progression not in (None, given[each.finding]) for each in reading.mentions if each.finding in given
    )
