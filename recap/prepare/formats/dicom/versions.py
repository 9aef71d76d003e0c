"""The versions of a report, and the final text that they make together."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache

from recap.core.tabular.cells import name_key
from recap.reports.deidentification.identifiers import Identifiers
from recap.reports.labellers.lexicon import is_clinical
from recap.reports.sections import is_whole_report, with_plain_headers


class Status(IntEnum):
    """A version's result status. Of two reports that are complete, the higher counts."""

    UNKNOWN = 0
    WITHDRAWN = 1
    PRELIMINARY = 2
    FINAL = 3
    CORRECTED = 4
    ADDENDUM = 5


# Letters are those of HL7's tables 0085 and 0123. They disagree on A, which a RIS mostly uses for an addendum.
_SPELLINGS = {
    Status.WITHDRAWN: "d w x cancelled canceled deleted retracted withdrawn void voided enteredinerror",
    Status.PRELIMINARY: "i m p r s prelim preliminary provisional draft dictated transcribed partial pending unsigned "
    "unverified wetread",
    Status.FINAL: "f u v final finalized finalised signed verified approved authorized authorised validated complete "
    "completed signedoff electronicallysigned",
    Status.CORRECTED: "c corrected correction amended revised edited editedresultfinal",
    Status.ADDENDUM: "a b addendum addenda addended appended finalwithaddendum",
}
_STATUSES = {spelling: status for status, spellings in _SPELLINGS.items() for spelling in spellings.split()}
_PRELIMINARY_ONLY = "study with only a preliminary report"
_WITHDRAWN = "study whose report was withdrawn"
_BANNER = re.compile(
    r"^[\W_]{0,40}(preliminary|provisional|final)(?: report)?(?:[ *=_#-]{0,40}[:.\n]|[ ]?[*=#]+)\s*",
    re.IGNORECASE | re.MULTILINE,
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Version:
    """One version of a report: preliminary, final, corrected, or an addendum."""

    origin: str  # The file and row.
    accessions: tuple[str, ...] = ()
    study_uid: str = ""
    patient_id: str = ""
    text: str  # Plain, with plain headers, and not yet scrubbed.
    status: Status = Status.FINAL
    number: tuple[float, str] | None = None  # Orders a study's versions: a number, or 0 and a time.
    split: str | None = None
    identifiers: Identifiers = Identifiers()  # noqa: RUF009 (it is frozen)


@lru_cache(maxsize=256)
def parse_status(value: str) -> Status:
    return _STATUSES.get(re.sub(r"(?:report|results?)?\d*$", "", name_key(value), count=1), Status.UNKNOWN)


def stated_status(text: str) -> tuple[Status, str]:
    """The status that a text gives itself, final if none, and the text without its banner."""
    if banner := _BANNER.match(text):
        status, rest = parse_status(banner[1]), text[banner.end() :]
        for later in _BANNER.finditer(rest) if status is Status.PRELIMINARY else ():
            if later[1].lower() == "final" and is_clinical(rest[later.end() :]):
                return Status.FINAL, with_plain_headers(rest[later.end() :])
        return status, with_plain_headers(rest)
    return Status.ADDENDUM if text.startswith("ADDENDUM:") else Status.FINAL, text


def final_text(versions: Sequence[Version]) -> tuple[str, str | None]:
    """The last complete version with its addenda, and why it is no target, if it is not."""
    by_status = {status: [each for each in versions if each.status is status] for status in Status}
    if by_status[Status.UNKNOWN]:
        return "", "study whose report has an unknown status"
    signed = by_status[Status.CORRECTED] + by_status[Status.FINAL]
    if not signed:  # Some systems keep only the addended whole.
        signed = [each for each in by_status[Status.ADDENDUM] if is_whole_report(each.text)]
    if not signed:
        if drafts := by_status[Status.PRELIMINARY]:
            return "" if by_status[Status.WITHDRAWN] else max(reversed(drafts), key=_number).text, _PRELIMINARY_ONLY
        return "", _WITHDRAWN if by_status[Status.WITHDRAWN] else "study with an addendum but no report"
    last = max(signed, key=_rank)
    if len({" ".join(each.text.split()) for each in signed if _rank(each) == _rank(last)}) > 1:
        return "", "study with different final reports in no stated order"
    if any(each.text == last.text or _number(each) > _number(last) for each in by_status[Status.WITHDRAWN]):
        return "", _WITHDRAWN
    text = last.text
    for addendum in sorted(by_status[Status.ADDENDUM], key=_number):
        added = addendum.text.removeprefix("ADDENDUM:").strip()
        if is_whole_report(addendum.text) and ("IMPRESSION:" in addendum.text or "IMPRESSION:" not in last.text):
            text = addendum.text if _number(addendum) >= _number(last) else text
        elif text in added:
            text += "\nADDENDUM: " + added.replace(text, "")
        elif not text.endswith(added):
            text += f"\nADDENDUM: {added}"
    return text, None


def _number(version: Version) -> tuple[float, str]:
    return version.number or (0, "")


def _rank(version: Version) -> tuple[Status, tuple[float, str]]:
    return version.status, _number(version)
