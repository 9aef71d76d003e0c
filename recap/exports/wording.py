"""Words that the formats share."""

import re

from recap.core.studies.observations import Progression

STATUSES = {"positive": "present", "negative": "absent", "unmentioned": "unmentioned", "not_assessed": "not assessed"}

# Control characters but the line feed, and what neither XML nor UTF-8 can hold.
_UNWRITABLE = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def plain(text: str) -> str:
    return _UNWRITABLE.sub(" ", text).strip()


def change_name(progression: str) -> str:
    """better, worse or stable. The graph's other relations keep their names."""
    return "stable" if progression == Progression.STABLE else progression.lower()
