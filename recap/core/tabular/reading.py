"""The one reader of users' tables: tolerant of how they were saved, strict about what could be misread."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from recap.core.errors import RecapError, some_of, unknown_name
from recap.core.tabular import delimited, json_records, workbook
from recap.core.tabular.cells import clean_id, is_rounded_id, name_key

TABLE_NAME = re.compile(r"(?!~\$)(?P<stem>.*)\.(?:[ct]sv(?:\.gz)?|xlsx)", re.IGNORECASE)  # ~$ is Excel's lock file.


@dataclass(frozen=True, slots=True)
class Row:
    """A row of a table, indexed by field."""

    line: int  # Where the row starts in the file, from 1.
    cells: list[str]  # One per header, without surrounding space.
    positions: Mapping[str, int]  # Of the fields; shared by all rows.

    def __getitem__(self, field: str) -> str:
        return self.cells[self.positions[field]]

    def get(self, field: str, default: str = "") -> str:
        """An optional field's value, or `default` if the table has no such column."""
        return self[field] if field in self.positions else default


@dataclass(frozen=True)
class Table:
    """A table of text cells, and the columns in which the wanted fields were found."""

    path: Path
    headers: Sequence[str]  # As the file spells them. An index column's may be empty.
    positions: Mapping[str, int]  # The column of each field that was found.
    rows: Sequence[Row]
    ragged_lines: Sequence[int]  # Of the rows left out under `skip_ragged`.
    ragged_cells: Sequence[list[str]] = ()  # Of the same rows.

    def has(self, field: str) -> bool:
        return field in self.positions

    def columns(self) -> dict[str, list[str]]:
        """The cells of each named column, by header."""
        return {name: [row.cells[index] for row in self.rows] for index, name in enumerate(self.headers) if name}

    def other_columns(self) -> dict[str, list[str]]:
        """Those of `columns` that no field claims."""
        claimed = {self.headers[index] for index in self.positions.values()}
        return {name: cells for name, cells in self.columns().items() if name not in claimed}

    def origin(self, line: int) -> str:
        """A row's place, for messages and exclusions."""
        return f"{self.path.name}, line {line}"

    def other_cells(self, row: Row) -> dict[str, str]:
        """The row's values in named columns that no field claims, by header."""
        claimed = self.positions.values()
        return {name: row.cells[index] for index, name in enumerate(self.headers) if name and index not in claimed}


def parse_columns(options: Iterable[str]) -> dict[str, str]:
    """The values of `--column FIELD=HEADER`, as the `columns` of `read_table`."""
    columns: dict[str, str] = {}
    for option in options:
        field, _, header = (part.strip() for part in option.partition("="))
        if not field or not header:
            raise RecapError(f"--column {option!r} is not of the form FIELD=HEADER, such as id=StudyID.")
        if columns.setdefault(field, header) != header:
            raise RecapError(f"--column names two headers for {field!r}. Keep one.")
    return columns


def read_table(
    path: Path,
    *,
    required: Sequence[str],
    optional: Sequence[str] = (),
    columns: Mapping[str, str] | None = None,
    skip_ragged: bool = False,
    adapt_json: json_records.Adapt | None = None,
) -> Table:
    """Read a table, whose header is the row that names the `required` fields.

    A field is found under its own name, in any case and spacing, or under the header that `columns` gives for it. Pass
    `columns`, even empty, only if the command has `--column`: messages then suggest it. The fields `id`, `uid` and
    `*_id` lose a spreadsheet's `.0`. A row of the wrong width is an error, unless the caller sets `skip_ragged` and
    reports `Table.ragged_lines` itself.
    """
    wanted = {field: field for field in (*required, *optional)}
    for given, header in (columns or {}).items():
        field = next((field for field in wanted if name_key(field) == name_key(given)), None)
        if field is None:
            raise unknown_name("--column field", given, wanted)
        wanted[field] = header
    needed = [field for field, header in wanted.items() if field in required or header != field]

    records = _read_rows(path, [wanted[field] for field in needed], list(wanted.values()), adapt_json)
    header_line, headers = next(records)
    positions = _locate(path, headers, wanted)
    if missing := [wanted[field] for field in needed if field not in positions]:
        cure = "Rename the columns" + ("" if columns is None else ", or map them with --column FIELD=HEADER")
        # A file without a header has report text in its first row, which no message may repeat.
        found = some_of((repr(name) if len(name) <= 30 else "..." for name in headers if name), 20)
        raise RecapError(f"{path} has no column {some_of(map(repr, missing))}. Line {header_line} has {found}. {cure}.")

    width = max(index for index, name in enumerate(headers) if name) + 1
    rows, ragged = _fit([record for record in records if record[1] != headers], width, len(headers), positions)
    if ragged and not skip_ragged:
        raise RecapError(
            f"{path}, line {some_of(list(ragged))}: the row does not have the header's {width} cells. Put text that "
            "holds the separator or a line break in double quotes, and check that the file is not cut short."
        )
    return Table(
        path, headers[:width], positions, _with_clean_ids(path, rows, positions), list(ragged), list(ragged.values())
    )


def _read_rows(
    path: Path, needed: Sequence[str], wanted: Sequence[str], adapt_json: json_records.Adapt | None
) -> Iterator[tuple[int, list[str]]]:
    if workbook.is_workbook(path):
        return workbook.read_rows(path, needed or wanted)
    text = delimited.read_text_file(path)
    if json_records.is_json(path, text):
        return json_records.read_rows(path, text, needed=needed, wanted=wanted, adapt=adapt_json)
    return delimited.read_rows(path, text, needed or wanted)


def _locate(path: Path, headers: Sequence[str], wanted: Mapping[str, str]) -> dict[str, int]:
    keys = [name_key(header) for header in headers]
    twice = [name for name, count in Counter(headers).items() if name and count > 1]
    positions = {}
    for field, header in wanted.items():
        matches = [index for index, key in enumerate(keys) if key == name_key(header) and headers[index]]
        if header != field and header in headers:  # The user's exact spelling settles a tie.
            matches = [headers.index(header)]
        if len(matches) > 1:
            twice.append(header)
        elif matches:
            positions[field] = matches[0]
    if twice and positions.keys() | (set(twice) & set(wanted.values())):
        raise RecapError(f"{path} has more than one column {twice[0]!r}. Rename or remove all but one.")
    return positions


def _fit(
    records: Sequence[tuple[int, list[str]]], width: int, header_width: int, positions: Mapping[str, int]
) -> tuple[list[Row], dict[int, list[str]]]:
    """Rows of the header's width, and the others by their line."""
    # Trailing separators are harmless if the header or every row has them. On one row they may hide a shifted cell.
    widths = {width, header_width, min((len(cells) for _, cells in records), default=width)}
    rows, ragged = [], {}
    for line, cells in records:
        if len(cells) >= width and len(cells) in widths and not any(cells[width:]):
            del cells[width:]
            rows.append(Row(line, cells, positions))
        else:
            ragged[line] = cells
    return rows, ragged


def _with_clean_ids(path: Path, rows: list[Row], positions: Mapping[str, int]) -> list[Row]:
    for field, index in positions.items():
        if field in ("id", "uid") or field.endswith("_id"):
            for row in rows:
                if is_rounded_id(row.cells[index]):
                    raise RecapError(
                        f"{path}, line {row.line}: a spreadsheet has rounded the {field} to {row.cells[index]}. "
                        "Export the table again with that column formatted as text."
                    )
                row.cells[index] = clean_id(row.cells[index])
    return rows
