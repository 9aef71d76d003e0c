"""Dates and times as people, spreadsheets and DICOM write them, as ISO 8601 that is no more precise than they are."""

import re
from collections.abc import Iterable, Mapping
from datetime import date, datetime, time, timedelta
from typing import Literal

from recap.core.errors import RecapError

DateOrder = Literal["dmy", "mdy"]

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:length]: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for length in (3, 4, len(name))}
_FILLER = re.compile(r"\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\b|(?<=\d)(?:st|nd|rd|th)\b|\b(?:of|at)\b|[年月日]")
_CLOCK = re.compile(
    r"(?<![\d:+])(?P<hour>\d{1,2})"
    r"(?:[:h](?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?|(?= ?[ap]\.?m))"
    r" ?(?:(?P<half>[ap])\.?m\.?)? ?(?:z|utc|gmt)?(?:(?P<sign>[+-])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?$"
)
_COMPACT = re.compile(r"(\d{4})(\d\d)(\d\d)(?:[.,]0+|[t _]?(\d\d)(\d\d)(\d\d)?([.,]\d+)?(z|[+-]\d{4})?)?")
_SERIAL = re.compile(r"[2-7]\d{4}(?:[.,]\d+)?")  # A spreadsheet's days: 1954 to 2119.
_SERIAL_ZERO = datetime(1899, 12, 30)
_DIGITS = re.compile(r"(\d{1,6})(?:[.,](\d+))?")
_PARTS = re.compile(r"\d+|[^\W\d_]+")
_MAX_LENGTH = 64


class AmbiguousDateError(RecapError):
    """The order of day and month is open."""


def parse_dates(places: Mapping[str, str], order: DateOrder | None = None) -> dict[str, str | None]:
    """Read one column. `places` gives, for each value, where it first stands; None marks a value that is no date.

    Without `order`, a date such as 25/04/2020 settles how the others are read.
    """
    readings = {value: (parse_date(value, "dmy"), parse_date(value, "mdy")) for value in places}
    day_first = next((value for value, (dmy, mdy) in readings.items() if dmy and not mdy), None)
    month_first = next((value for value, (dmy, mdy) in readings.items() if mdy and not dmy), None)
    cure = "Give --date-order dmy (day first) or --date-order mdy (month first)."
    if order is None and day_first and month_first:
        raise AmbiguousDateError(
            f"{places[day_first]}: {day_first} has the day first, but {month_first} ({places[month_first]}) has the "
            f"month first. Write all dates alike. Or, to read only those of one kind: {cure}"
        )
    if order is None and not (day_first or month_first):
        for value, (dmy, mdy) in readings.items():
            if dmy != mdy:
                raise AmbiguousDateError(f"{places[value]}: {value} can be {dmy} or {mdy}. {cure}")
    use_month_first = order == "mdy" or (order is None and month_first is not None)
    return {value: both[use_month_first] for value, both in readings.items()}


def parse_date(value: str, order: DateOrder) -> str | None:
    """A year, a month, a day or a moment. Exactly midnight is how software pads a day, so it is read as the day."""
    text = " ".join(value.lower().split())
    if len(text) > _MAX_LENGTH:
        return None
    try:
        if _SERIAL.fullmatch(text):
            return _iso(_SERIAL_ZERO + timedelta(seconds=round(float(text.replace(",", ".")) * 86_400)))
        if compact := _COMPACT.fullmatch(text):
            year, month, day, hour, minute, second, fraction, zone = compact.groups("")
            text = f"{year}-{month}-{day}" + (f" {hour}:{minute}:{second or '00'}{fraction}{zone}" if hour else "")
        clock = _CLOCK.search(text)
        if clock is None:
            return _day(text, order)
        moment = datetime.combine(date.fromisoformat(_day(text[: clock.start()].rstrip("t"), order)), _time(clock))
        if clock["sign"] and moment.time() != time():
            offset = timedelta(hours=int(clock["hours"]), minutes=int(clock["minutes"] or 0))
            moment += -offset if clock["sign"] == "+" else offset
        return _iso(moment)
    except (ValueError, OverflowError):
        return None


def parse_times(values: Iterable[str]) -> dict[str, str | None]:
    """Read a column of times of day. Bare digits are HHMMSS, leading zeros lost or not, unless all fit HHMM."""
    digits = {value: _DIGITS.fullmatch(value) for value in values}
    width = max((len(match[1]) for match in digits.values() if match), default=0)
    return {value: _time_of_day(value, match, width) for value, match in digits.items()}


def _time_of_day(value: str, digits: re.Match[str] | None, width: int) -> str | None:
    try:
        if digits is None:
            clock = _CLOCK.search(" ".join(value[:_MAX_LENGTH].lower().split()))
            return _time(clock).isoformat() if clock else None
        whole, fraction = digits.groups("")
        if width == 1 and whole == "0" and len(fraction) != 2:  # A spreadsheet's share of a day.
            return (_SERIAL_ZERO + timedelta(seconds=round(float(f"0.{fraction}") * 86_400))).time().isoformat()
        if width <= 2:  # 9.30
            return time(int(whole), int(fraction.ljust(2, "0"))).isoformat()
        padded = whole.zfill(6) if width > 4 else f"{whole.zfill(4)}00"
        return time.fromisoformat(f"{padded}.{fraction or 0}").isoformat()
    except ValueError:
        return None


def _time(clock: re.Match[str]) -> time:
    hour = int(clock["hour"])
    if clock["half"] and hour <= 12:
        hour = hour % 12 + 12 * (clock["half"] == "p")
    microsecond = int((clock["fraction"] or "").ljust(6, "0")[:6])
    return time(hour, int(clock["minute"] or 0), int(clock["second"] or 0), microsecond)


def _iso(moment: datetime) -> str:
    return moment.isoformat().removesuffix("T00:00:00")


def _day(text: str, order: DateOrder) -> str:
    """Raises ValueError for anything but a year, a month of a year, or a day."""
    parts = _PARTS.findall(_FILLER.sub(" ", re.sub(r"^(\d{4})[.,]0+$", r"\1", text)))
    numbers = [part for part in parts if part.isdecimal()]
    months = [_MONTHS.get(part, 0) for part in parts if not part.isdecimal()]
    if not numbers or len(parts) > 3 or len(months) > 1:
        raise ValueError(text)
    year_first = len(numbers[0]) == 4
    year = numbers.pop(0 if year_first else -1)
    if len(year) == 2 and len(parts) == 3:
        year = f"{19 if int(year) >= 69 else 20}{year}"  # As POSIX has it.
    rest = months + [int(number) for number in numbers]
    if not months and not year_first and order == "dmy":
        rest.reverse()
    if not 1800 <= int(year) <= 2999:
        raise ValueError(text)
    month, day = (*rest, 1, 1)[:2]
    return date(int(year), month, day).isoformat()[: 4 + 3 * len(rest)]
