"""The sequence of a patient's visits in a user's table: by its dates, or by its column of visit numbers."""

import re
from collections import defaultdict
from collections.abc import Mapping
from itertools import pairwise

from recap.core.errors import RecapError
from recap.core.studies.corpus import Exclusion
from recap.core.studies.timeline import is_before
from recap.core.tabular.cells import is_blank, name_key, parse_number
from recap.core.tabular.dates import AmbiguousDateError, DateOrder, parse_date, parse_dates, parse_times
from recap.core.tabular.reading import Table

_DATE_HEADER = re.compile("date|datum|fecha|time")
_BIRTH_HEADER = re.compile("birth|^dob|dob$|born|geburt|naissance|nacimiento")
_SHORTEST_DATE = len("1/2/20")  # A shorter number would pass for a year or a spreadsheet's day.


def read_chronology(
    table: Table, date_order: DateOrder | None, *, order_named: bool
) -> tuple[bool, dict[int, str], list[Exclusion]]:
    """Whether the order gives the priors, and what `_read_times` returns.

    In a RIS, `Order` is the order's number. So unless the user named that column, dates come first.
    """
    has_order = any(not is_blank(row.get("order")) for row in table.rows)
    has_numbers = has_order and any(parse_number(row["order"]) is not None for row in table.rows)
    try:
        times, unreadable = _read_times(table, date_order, needed=not (has_numbers and order_named))
    except AmbiguousDateError:
        if not (order_named and has_order):
            raise
        times, unreadable = {}, []
    if has_order and not has_numbers and (order_named or not times):
        raise RecapError(
            f"{table.path}: the column of the order holds no number. Name another with --column order=HEADER."
        )
    if has_numbers and not (order_named or times):
        _refuse_unread_dates(table)
    by_order = has_numbers and (order_named or not times or (not unreadable and _order_refines_dates(table, times)))
    return by_order, times, [] if by_order else unreadable


def _refuse_unread_dates(table: Table) -> None:
    for header, cells in table.other_columns().items():
        if _may_be_study_dates(header, cells):
            order = table.headers[table.positions["order"]]
            raise RecapError(
                f"{table.path}: {header[:30]!r} may hold the studies' dates, and {order!r} may be no sequence of "
                f'visits. Say which gives the priors: --column "date={header[:30]}" or --column "order={order}".'
            )


def _may_be_study_dates(header: str, cells: list[str]) -> bool:
    values = {cell for cell in cells if any(map(str.isdigit, cell))}
    if not values or _BIRTH_HEADER.search(name_key(header)):
        return False
    if _DATE_HEADER.search(name_key(header)):
        return True
    dates = sum(
        len(cell) >= _SHORTEST_DATE and any((parse_date(cell, "dmy"), parse_date(cell, "mdy"))) for cell in values
    )
    return 2 * dates > len(values)


def _order_refines_dates(table: Table, times: Mapping[int, str]) -> bool:
    """Whether it settles a sequence that the dates leave open, and loses or reverses none that they give."""
    visits = defaultdict(set)
    for row in table.rows:
        order, time = parse_number(row["order"]), times.get(row.line, "")
        if order is None and time:
            return False
        if order is not None and not is_blank(row["patient_id"]):
            visits[row["patient_id"]].add((order, time))
    settles = False
    for own in visits.values():
        latest = ""
        for (order, time), (next_order, next_time) in pairwise(sorted(own)):
            latest = max(latest, time)
            if is_before(next_time, latest) or (order == next_order and is_before(time, next_time)):
                return False
            settles |= order < next_order and not is_before(time, next_time)
    return settles


def _read_times(table: Table, order: DateOrder | None, *, needed: bool) -> tuple[dict[int, str], list[Exclusion]]:
    """Each row's time by its line, and the rows whose date or time could not be read."""
    field = "date" if table.has("date") else "time"  # A lone `time` column holds whole timestamps.
    rows = [row for row in table.rows if not is_blank(row.get(field))]
    places: dict[str, str] = {}
    for row in rows:
        places.setdefault(row[field], f"{table.path}, line {row.line}")
    dates = parse_dates(places, order)
    if needed and rows and not any(dates.values()):
        raise RecapError(
            f"{table.path}, line {rows[0].line}: neither this {field} nor any other can be read as a date. Write dates "
            "as 2020-03-04, check --date-order, or name a column of day or visit numbers with --column order=HEADER."
        )
    clocks = parse_times({row.get("time") for row in rows if field == "date" and not is_blank(row.get("time"))})
    times, unreadable = {}, []
    for row in rows:
        day, clock = dates[row[field]], clocks.get(row.get("time"), "")
        if day:
            times[row.line] = f"{day[:10]}T{clock}" if clock and len(day) >= 10 else day
        if day is None or clock is None:
            reason = f"{'time' if day else 'date'} unreadable (study kept without it)"
            unreadable.append(Exclusion(row["id"], reason, table.origin(row.line)))
    return times, unreadable
