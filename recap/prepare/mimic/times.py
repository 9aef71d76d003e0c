"""StudyDate and StudyTime."""

import datetime
import math
import re

from recap.core.tabular.cells import clean_id

_BLANKS = ("", "nan", "na", "n/a", "null")
_NOT_A_DIGIT = re.compile(r"\D")
_DIGIT_GROUPING = re.compile(r"\s|[.,](?=\d{3}[.,])")


def study_time(date: str, clock: str) -> str | None:
    """ISO 8601, or None without a date. The clock is HHMMSS saved as a number: 4512.5 is 00:45:12.5.

    Raises ValueError for what is neither blank nor valid.
    """
    if date.lower() in _BLANKS:
        return None
    day = datetime.date.fromisoformat(_NOT_A_DIGIT.sub("", clean_id(date)))
    if clock.lower() in _BLANKS:
        return day.isoformat()
    if ":" in clock:
        return datetime.datetime.combine(day, datetime.time.fromisoformat(clock.zfill(8))).isoformat()
    number = float(_DIGIT_GROUPING.sub("", clock).replace(",", "."))
    if not math.isfinite(number):
        raise ValueError(clock)
    whole, milliseconds = divmod(round(number * 1000), 1000)
    time = datetime.time(whole // 10_000, whole // 100 % 100, whole % 100, milliseconds * 1000)
    return datetime.datetime.combine(day, time).isoformat()
