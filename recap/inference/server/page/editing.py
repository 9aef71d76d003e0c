"""A draft with a reader's text in it, and how that text outlasts a correction."""

import re
from collections.abc import Hashable
from dataclasses import replace

from recap.core.errors import RecapError
from recap.core.studies.observations import NEGATIVE, NO_FINDING, POSITIVE
from recap.core.studies.study import MAX_REPORT_CHARACTERS
from recap.inference.draft import IMPRESSION_HEADING, Draft, DraftObservation
from recap.inference.exports.details import KINDS, stated
from recap.inference.exports.wording import plain
from recap.reports.labellers.language import is_english
from recap.reports.labellers.rules import mentions

_SENTENCE = re.compile(r"\S.*?(?:[.!?](?=\s)|$)\s*", re.MULTILINE)  # With the space after it, so that layout stays.
_IMPRESSION = re.compile(r"\n[ \t]*impression[ \t]*:", re.IGNORECASE)  # The heading, as people type it.


def check_length(text: str) -> None:
    if len(text) > MAX_REPORT_CHARACTERS:
        raise RecapError(f"The text has {len(text):,} characters; the limit is {MAX_REPORT_CHARACTERS:,}. Shorten it.")


def with_text(draft: Draft, text: str) -> Draft:
    """The words' sources go, since they are those of the model's text."""
    if (text := _IMPRESSION.sub(IMPRESSION_HEADING, plain(text), count=1)).split() == draft.report.split():
        return draft
    warnings = draft.warnings
    disputed = [found.name for found in draft.observations if _is_disputed(found, text, draft.report)]
    if disputed and is_english(text):
        warnings += (f"The edited text and the observations seem to disagree on: {', '.join(disputed)}.",)
    explanation = draft.explanation and replace(draft.explanation, words=())
    return replace(draft, report=text, edited=True, warnings=warnings, explanation=explanation)


def _is_disputed(found: DraftObservation, text: str, models_text: str) -> bool:
    """Does the reader's text go against the finding's row, in a way in which the model's does not?"""

    def contradicts(report: str) -> bool:
        labels = {mention.label for mention in mentions(report) if mention.finding == found.name}
        return (not labels or NEGATIVE in labels) if found.status == "positive" else POSITIVE in labels

    if found.name == NO_FINDING or found.status == "not_assessed":
        return False
    details = ({stated(report, found.name, kind) for report in (text, models_text)} - {None} for kind in KINDS)
    return (contradicts(text) and not contradicts(models_text)) or any(len(values) > 1 for values in details)


def merged(base: str, edited: str, new: str) -> str:
    """A three-way merge: `edited`, with the changes of meaning by which the model's `new` text differs from `base`.

    No sentence that the reader wrote is touched, and what the reader rewrote or removed does not return in other words.
    """
    if base == new:
        return edited
    findings, impression = map(_merged_section, *map(_sections, (base, edited, new)))
    return f"{findings}\n{IMPRESSION_HEADING} {impression}" if impression else findings


def _sections(text: str) -> tuple[str, str]:
    findings, *impression = _IMPRESSION.split(text, maxsplit=1)
    return findings.strip(), "".join(impression).strip()


def _merged_section(base: str, edited: str, new: str) -> str:
    if edited == base:
        return new
    before, sentences, after = (_SENTENCE.findall(text) for text in (base, edited, new))
    stale = {each.strip() for each in before if _meaning(each) not in map(_meaning, after)}
    known, place = set(map(_meaning, before)), 0
    meanings = list(map(_meaning, sentences))
    untouched = [each for each in before if each.strip() in map(str.strip, sentences)]
    taken_over = {claim for each in before for claim in _claims(each)}.difference(*map(_claims, untouched))
    for sentence in after:
        if (meaning := _meaning(sentence)) in meanings:
            place = meanings.index(meaning) + 1
        elif meaning not in known and not (_claims(sentence) and _claims(sentence) <= taken_over):
            sentences.insert(place, sentence)
            meanings.insert(place, meaning)
            place += 1
    kept = (re.sub(r"^.*\S *", "", each) if each.strip() in stale else each for each in sentences)
    return "".join(map(_closed, filter(None, kept))).strip()


def _closed(sentence: str) -> str:
    """Or a last sentence without its full stop would run on into one that is put after it."""
    return sentence if sentence[-1].isspace() else sentence + (" " if sentence[-1] in ".!?" else "\n")


def _claims(sentence: str) -> set[tuple[str, bool]]:
    return {(mention.finding, mention.label != NEGATIVE) for mention in mentions(sentence)}


def _meaning(sentence: str) -> Hashable:
    return frozenset(mentions(sentence)) or sentence.strip()
