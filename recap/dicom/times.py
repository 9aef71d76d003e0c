"""DICOM dates and times as ISO 8601: a day alone, a day and a time, or blank if unknown."""

import re
from datetime import date, time

from pydicom import Dataset

from recap.dicom.files import text_of

# DA and TM of PS3.5, 6.2, with the separators of older files.
_DAY = re.compile(r"(\d{4})[-./]?(\d\d)[-./]?(\d\d)")
_TIME = re.compile(r"(\d\d)(?::?(\d\d)(?::?(\d\d)(?:\.\d*)?)?)?")
_FIRST_REAL_DAY = date(1901, 1, 2)  # Anonymisers write 0001-01-01, 1899-12-30, 1900-01-01 and 1901-01-01,
_STAND_INS = (date(1970, 1, 1), date(9999, 12, 31))  # and these.


def parse_day(value: str) -> str:
    try:
        day = date(*map(int, parts.groups())) if (parts := _DAY.fullmatch(value)) else date.min
    except ValueError:
        return ""
    return day.isoformat() if day >= _FIRST_REAL_DAY and day not in _STAND_INS else ""


def time_of(dataset: Dataset, *prefixes: str) -> str:
    """From the first of `prefixes`, such as "Study", that has a date. Exactly midnight is how software pads a day."""
    for prefix in prefixes:
        if day := parse_day(text_of(dataset, f"{prefix}Date")):
            clock = _parse_time(text_of(dataset, f"{prefix}Time"))
            return day if clock == time() else f"{day}T{clock}"
    return ""


def _parse_time(value: str) -> time:
    hour, minute, second = map(int, parts.groups("0")) if (parts := _TIME.fullmatch(value)) else (0, 0, 0)
    return time(hour, minute, min(second, 59)) if hour < 24 and minute < 60 else time()
