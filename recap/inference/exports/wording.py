"""Words that the formats share."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

from recap.core.studies.observations import Progression

if TYPE_CHECKING:
    from recap.inference.draft import Draft

STATUSES = {"positive": "present", "negative": "absent", "unmentioned": "unmentioned", "not_assessed": "not assessed"}
EDITED = "A person changed this text after the model wrote it."

# Control characters but the line feed, and what neither XML nor UTF-8 can hold.
_UNWRITABLE = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def plain(text: str) -> str:
    return _UNWRITABLE.sub(" ", text).strip()


def caveats(draft: "Draft") -> list[str]:
    """What a reader of the text alone must also be told."""
    unassessed = ", ".join(draft.not_assessed)
    warnings = [f"Warning: {warning}" for warning in draft.warnings]
    return [*([EDITED] if draft.edited else []), *warnings, *([f"Not assessed: {unassessed}."] if unassessed else [])]


def credit(model_name: str) -> str:
    return f"Drafted by recap, model {model_name}."


def as_text(draft: "Draft") -> str:
    return "\n\n".join(filter(None, (draft.report, "\n".join(caveats(draft)), draft.notice)))


def patient_line(identity: Mapping[str, str]) -> str:
    """Of DICOM attributes by keyword. Empty if they name nobody and no day."""
    name, number, day = (identity.get(keyword, "") for keyword in ("PatientName", "PatientID", "StudyDate"))
    parts = (
        " ".join(name.replace("^", " ").split()),
        number and f"ID {number}",
        day and f"{day[:4]}-{day[4:6]}-{day[6:]}",
    )
    return " · ".join(filter(None, parts))


def change_name(progression: str) -> str:
    """better, worse or stable. The graph's other relations keep their names."""
    return "stable" if progression == Progression.STABLE else progression.lower()
