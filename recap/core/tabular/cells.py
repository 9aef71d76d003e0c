"""Single values, as people and spreadsheets spell them."""

import math
import re
import unicodedata
from functools import lru_cache
from typing import Any

_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")
_WHOLE_NUMBER = re.compile(r"(\d+)[.,]0+")
_ROUNDED_NUMBER = re.compile(r"\d(?:[.,]\d+)?E\+\d+", re.IGNORECASE)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?")
_FORMULA = re.compile(r"[=@]|[+-](?![\d.,]*(?:[eE][+-]?\d+)?$)")  # A signed number is harmless.
_FULL_WIDTH_DIGITS = {0xFF10 + digit: str(digit) for digit in range(10)}
_BLANKS = frozenset({"", "nan", "na", "n/a", "#n/a", "<na>", "null", "none", "\\n"})
_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@lru_cache(maxsize=1024)
def name_key(name: str) -> str:
    """What is left of a name without its case, spacing and punctuation: `Patient ID` and `patient_id` agree."""
    return _NOT_ALPHANUMERIC.sub("", unicodedata.normalize("NFKC", name)).casefold()


def with_plain_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def clean_id(value: str) -> str:
    """`123.0` is the id 123 after a spreadsheet or pandas has seen it. Leading zeros stay."""
    value = value.strip().translate(_FULL_WIDTH_DIGITS)
    whole = _WHOLE_NUMBER.fullmatch(value)
    return whole[1] if whole else value


def is_rounded_id(value: str) -> bool:
    """`1.23E+11` has lost digits that nothing can restore."""
    return _ROUNDED_NUMBER.fullmatch(value) is not None


def is_blank(value: str) -> bool:
    """Empty, or what pandas, R and databases write for that."""
    return len(value) < 5 and value.lower() in _BLANKS


@lru_cache(maxsize=1024)
def parse_number(value: str) -> float | None:
    """A day or visit number, with a decimal point or comma. `1,200` is twelve hundred."""
    value = "".join(value.replace("\N{MINUS SIGN}", "-").split())
    try:
        number = float(value.replace(",", "" if _THOUSANDS.fullmatch(value) else "."))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def parse_split(value: str) -> str | None:
    """`train`, `val` or `test`; None for a name that means none of them."""
    return _SPLITS.get(name_key(value))


def json_fields(entry: object) -> dict[str, Any]:
    """A JSON object's values by `name_key`. Anything else has no fields."""
    return {name_key(name): value for name, value in entry.items()} if isinstance(entry, dict) else {}


def json_id(value: object) -> str:
    """An id that JSON holds as text or as a number; empty for anything else."""
    is_number = isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)
    return clean_id(str(value)) if is_number or isinstance(value, str) else ""


def escape_formula(cell: str) -> str:
    """A spreadsheet would run a formula, unless an apostrophe stands before it."""
    return f"'{cell}" if _FORMULA.match(cell) else cell
