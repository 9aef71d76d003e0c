"""A RIS's table of reports: one row a report, a version or a line of text."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, reduce
from itertools import pairwise
from operator import itemgetter, or_
from pathlib import Path

from recap.core.errors import RecapError
from recap.core.studies.corpus import Exclusion
from recap.core.tabular.cells import clean_id, is_blank, is_rounded_id, name_key, parse_number, parse_split
from recap.core.tabular.dates import DateOrder, parse_dates
from recap.core.tabular.reading import Row, Table, read_table
from recap.prepare.formats.dicom.versions import Status, Version, parse_status, stated_status
from recap.prepare.options import ReaderOptions
from recap.prepare.rows import ragged_rows
from recap.reports.deidentification.identifiers import IdentifyingColumns
from recap.reports.markup import plain_text
from recap.reports.sections import is_whole_report, with_plain_headers

_KEYS = ("AccessionNumber", "StudyInstanceUID", "PatientID")
# Overlooking one of these would run versions together or shuffle lines, so their usual headers count too.
_OTHER_HEADERS = {
    "status": re.compile("(?:report|result|observationresult)status"),
    "line": re.compile("(?:report|text)?line(?:no|nr|num|number)?|seq(?:uence)?(?:no|nr|num|number)?|setid"),
    "version": re.compile("(?:report)?(?:version|revision)(?:no|nr|num|number)?"),
}
_BETWEEN_ACCESSIONS = re.compile(r"[,;|^~\s]+")
_KEPT_AS_TEXT = re.compile(r"""="(.+)"|'(.+)""")  # How exports stop a spreadsheet from dropping zeros.
_NO_TEXT = ("NULL", "nan", "NaN", "\\N")  # Unlike these, "None" can be a line of a report.


def read_report_table(path: Path, options: ReaderOptions) -> Iterator[Version | Exclusion]:
    optional = (*_KEYS, *_OTHER_HEADERS, "split")
    table = read_table(path, required=("report",), optional=optional, columns=options.columns, skip_ragged=True)
    table = _with_usual_headers(table)
    _check(table)
    yield from ragged_rows(table)
    numbers, identifying = _version_numbers(table, options.date_order), IdentifyingColumns(table.headers)
    for key, group in _group(table).items():
        accessions, study_uid, patient_id, status, number = key
        for rows in _separate(group, numbered=table.has("line")):
            origin = f"{path.name}, line {min(row.line for row in rows)}"
            try:
                text = plain_text(["" if row["report"] in _NO_TEXT else row["report"] for row in rows])
                split = _split(rows)
            except ValueError as error:
                yield Exclusion(origin, "bad row", str(error))
                continue
            own_status, text = stated_status(with_plain_headers(text))
            yield Version(
                origin=origin,
                accessions=(accessions,) if accessions else (),
                study_uid=study_uid,
                patient_id=patient_id,
                text=text,
                status=parse_status(status) if status else own_status,
                number=numbers.get(number),
                split=split,
                identifiers=reduce(or_, dict.fromkeys(identifying.read(row.cells) for row in rows)),
            )


def split_accessions(cell: str) -> list[str]:
    return [clean_id(part) for part in _BETWEEN_ACCESSIONS.split(cell) if part]


def _with_usual_headers(table: Table) -> Table:
    positions = dict(table.positions)
    for field, pattern in _OTHER_HEADERS.items():
        for index, header in enumerate(table.headers):
            if index not in positions.values() and pattern.fullmatch(name_key(header)):
                positions.setdefault(field, index)
    if positions == table.positions:
        return table
    return replace(table, positions=positions, rows=[Row(row.line, row.cells, positions) for row in table.rows])


def _check(table: Table) -> None:
    if not any(map(table.has, _KEYS[:2])):
        raise RecapError(
            f"{table.path} has no column AccessionNumber or StudyInstanceUID. Rename one, or map it with "
            "--column AccessionNumber=HEADER."
        )
    if (line := _line_lost(table)) is not None:
        raise RecapError(
            f"{table.path}, line {line}: the row does not have the header's {len(table.headers)} cells, so a report "
            "would lose a line. Put text that holds the separator or a line break in double quotes."
        )
    for field in _KEYS:
        if rounded := [line for cell, line in _distinct(table, field).items() if is_rounded_id(cell)]:
            raise RecapError(
                f"{table.path}, line {min(rounded)}: a spreadsheet has rounded the {field}. Export the table again "
                "with that column formatted as text."
            )
    if unread := [line for cell, line in _distinct(table, "line").items() if parse_number(cell) is None]:
        raise RecapError(
            f"{table.path}, line {min(unread)}: the column {table.headers[table.positions['line']]!r} does not hold "
            "a line number. Rename it, or name the right one with --column line=HEADER."
        )
    statuses = set(map(parse_status, _distinct(table, "status")))
    if statuses == {Status.UNKNOWN}:
        raise RecapError(
            f"{table.path}: the column {table.headers[table.positions['status']]!r} holds no status such as "
            "preliminary, final or addendum. Rename it, or name the right one with --column status=HEADER."
        )


def _distinct(table: Table, field: str) -> dict[str, int]:
    """The column's values, each with the first line that has it."""
    index = table.positions.get(field)
    lines = {} if index is None else {row.cells[index]: row.line for row in reversed(table.rows)}
    return {cell: line for cell, line in lines.items() if not is_blank(cell)}


def _line_lost(table: Table) -> int | None:
    """The first ragged row that may belong to a report of the other rows. One cell below them all is a footer."""
    keys = {cell for field in _KEYS[:2] for cell in _distinct(table, field)} if table.ragged_lines else set()
    for line, cells in zip(table.ragged_lines, table.ragged_cells, strict=True):
        if len(cells) == 1 and cells[0] not in keys:
            if table.rows and table.rows[0].line < line < table.rows[-1].line:
                return line
        elif table.has("line") or not cells[0] or not keys.isdisjoint(cells):
            return line
    return None


def _version_numbers(table: Table, order: DateOrder | None) -> Mapping[str, tuple[float, str]]:
    lines = sorted(_distinct(table, "version").items(), key=itemgetter(1), reverse=True)
    places = {_cleaned(cell): f"{table.path}, line {line}" for cell, line in lines}
    numbers = {value: number for value in places if (number := parse_number(value.lstrip("vV"))) is not None}
    if len(numbers) == len(places):
        return {value: (number, "") for value, number in numbers.items()}
    times = parse_dates(places, order)
    if unread := [places[value] for value, time in times.items() if time is None]:
        raise RecapError(f"{unread[0]}: the version is neither a number nor a date. Correct it, or rename the column.")
    return {value: (0, time or "") for value, time in times.items()}


@lru_cache(maxsize=1024)
def _cleaned(cell: str) -> str:
    as_text = _KEPT_AS_TEXT.fullmatch(cell)
    return "" if is_blank(cell) else clean_id(as_text[1] or as_text[2] if as_text else cell)


def _group(table: Table) -> dict[tuple[str, ...], list[Row]]:
    """Rows by their ids, status and version, which an export may give on a report's first row alone."""
    groups: dict[tuple[str, ...], list[Row]] = defaultdict(list)
    positions = [table.positions.get(field) for field in (*_KEYS, "status", "version")]
    key: tuple[str, ...] = ("",) * len(positions)
    for row in table.rows:
        *ids, status, version = ["" if index is None else _cleaned(row.cells[index]) for index in positions]
        own = (*ids, name_key(status) or status, version)
        if own != key and not (key in groups and _goes_on(row, own, groups[key][-1], key)):
            key = own
        groups[key].append(row)
    return groups


def _goes_on(row: Row, own: tuple[str, ...], above: Row, key: tuple[str, ...]) -> bool:
    if any(cell not in ("", other) for cell, other in zip(own, key, strict=True)):
        return False
    if "line" in row.positions:
        number, before = parse_number(row["line"]), parse_number(above["line"])
        return not any(own) or number is None or before is None or number > before
    # A PatientID alone may be that of another report, without an accession.
    return (any(own[:2]) or not any(own)) and not is_whole_report(with_plain_headers(row["report"]))


def _separate(rows: Sequence[Row], *, numbered: bool) -> list[list[Row]]:
    """The reports among rows of one key, each with its lines in order."""
    if not numbered:
        if len({row["report"] for row in rows}) == 1:
            return [[rows[0]]]
        texts = [with_plain_headers(row["report"]) for row in rows]
        whole = sum(text.startswith("{\\rtf") or (is_whole_report(text) and text != "FINDINGS:") for text in texts)
        return [[row] for row in rows] if whole == len(rows) else [list(rows)]
    numbers: list[float] = []
    for row in rows:  # One without a number stays below the row above.
        number = parse_number(row["line"])
        numbers.append(math.nextafter(numbers[-1] if numbers else 0, math.inf) if number is None else number)
    if len(set(numbers)) == len({(number, row["report"]) for number, row in zip(numbers, rows, strict=True)}):
        lines = dict(zip(numbers, rows, strict=True))  # Rows that an export repeated count once.
        return [[lines[number] for number in sorted(lines)]]
    starts = [0, *(index for index in range(1, len(rows)) if numbers[index] <= numbers[index - 1]), len(rows)]
    return [list(rows[start:end]) for start, end in pairwise(starts)]


def _split(rows: Sequence[Row]) -> str | None:
    splits = {parse_split(cell) for cell in {row.get("split") for row in rows} if not is_blank(cell)}
    if None in splits or len(splits) > 1:
        raise ValueError("its split is not one of train, val and test")
    return next(iter(splits), None)
