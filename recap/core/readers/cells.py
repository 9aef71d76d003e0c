"""Single values, as people and spreadsheets spell them."""

import re

from recap.core.studies.observations import NEGATIVE, POSITIVE, UNCERTAIN

_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")
_WHOLE_NUMBER = re.compile(r"(\d+)[.,]0+")
_ROUNDED_NUMBER = re.compile(r"\d(?:[.,]\d+)?E\+\d+", re.IGNORECASE)
_LABEL = re.compile(r"([+-]?[01])(?:[.,]0*)?")
_BLANKS = frozenset({"", "nan", "na", "n/a", "#n/a", "<na>", "null", "none", "\\n"})
_LABELS = {1: POSITIVE, 0: NEGATIVE, -1: UNCERTAIN}


def name_key(name: str) -> str:
    """What is left of a name without its case, spacing and punctuation: `Patient ID` and `patient_id` agree."""
    return _NOT_ALPHANUMERIC.sub("", name).casefold()


def clean_id(value: str) -> str:
    """`123.0` is the id 123 after a spreadsheet or pandas has seen it. Leading zeros stay."""
    value = value.strip()
    whole = _WHOLE_NUMBER.fullmatch(value)
    return whole[1] if whole else value


def is_rounded_id(value: str) -> bool:
    """`1.23E+11` has lost digits that nothing can restore."""
    return _ROUNDED_NUMBER.fullmatch(value) is not None


def parse_label(value: str) -> int | None:
    """A CheXpert value: 1, 0, -1 or blank, with or without decimals. Anything else raises ValueError."""
    value = value.strip().lower().replace("\N{MINUS SIGN}", "-")
    if value in _BLANKS:
        return None
    number = _LABEL.fullmatch(value)
    if number is None:
        raise ValueError(f"{value[:20]!r} is not 1, 0, -1 or blank")
    return _LABELS[int(number[1])]
