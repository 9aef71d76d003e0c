"""The one reader of users' tables: tolerant of how they were saved, strict about what could be misread."""

import csv
import gzip
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from recap.core.errors import RecapError, some_of, unknown_name
from recap.core.files import decode_text
from recap.core.tabular.cells import clean_id, is_rounded_id, name_key, with_plain_newlines

MAX_BYTES = 1 << 30  # After decompression.

_HEADER_WITHIN_LINES = 50
_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\0"  # For a single column, whose commas are text.
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*$', re.IGNORECASE | re.MULTILINE)
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_BINARY = re.compile(r"[\0-\x08]")


@dataclass(frozen=True, slots=True)
class Row:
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
) -> Table:
    """Read a delimited text file, whose header is the row that names the `required` fields.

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

    text = _read_text(path)
    csv.field_size_limit(MAX_BYTES)
    header_line, separator = _find_header(text, [wanted[field] for field in needed or wanted])
    records = _records(path, text, separator, first_line=header_line)
    _, headers = next(records)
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
            f"holds {separator!r} or a line break in double quotes, and check that the file is not cut short."
        )
    return Table(
        path, headers[:width], positions, _with_clean_ids(path, rows, positions), list(ragged), list(ragged.values())
    )


def _read_text(path: Path) -> str:
    raw: bytes | None
    try:
        with path.open("rb") as stream:
            if stream.peek(2).startswith(b"\x1f\x8b"):
                raw = gzip.GzipFile(fileobj=stream).read(MAX_BYTES + 1)
            else:
                raw = None if path.stat().st_size > MAX_BYTES else stream.read()
    except FileNotFoundError:
        raise RecapError(f"{path} does not exist. Check the path.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise RecapError(f"{path} is a damaged or incomplete gzip file. Copy it again.") from None
    except OSError as error:
        raise RecapError(f"{path} cannot be read: {error.strerror}.") from None
    if raw is None or len(raw) > MAX_BYTES:
        raise RecapError(f"{path} holds more than the limit of {MAX_BYTES:,} bytes. Split it, or drop unused columns.")
    if raw.startswith(_WORKBOOKS):
        raise RecapError(f"{path} is a workbook or a zip archive, not a text table. Save the sheet as CSV.")
    text = with_plain_newlines(decode_text(raw)).removesuffix("\x1a")
    if "\0" in text or _BINARY.search(text, 0, 4096):
        raise RecapError(f"{path} is a binary file, not a text table. Save the table as CSV.")
    if not re.search(r"\w", text):
        raise RecapError(f"{path} is empty. It needs a header and rows.")
    return text


def _lines(text: str) -> Iterator[str]:
    # Unlike splitlines, this leaves form feeds and Unicode separators inside their cells.
    return (match[0] for match in _LINE.finditer(text))


def _find_header(text: str, headers: Sequence[str]) -> tuple[int, str]:
    """The line and separator that yield the most of `headers`. Among equals, the first line of several cells wins."""
    declared = _SEPARATOR_LINE.match(text)
    keys = {name_key(header) for header in headers}
    lines = ((number, line) for number, line in enumerate(_lines(text), 1) if re.search(r"\w", line))
    candidates = []
    for number, line in islice(lines, bool(declared), _HEADER_WITHIN_LINES):
        for separator in declared[1] if declared else _SEPARATORS:
            cells = next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True))
            names = [name_key(cell) for cell in cells]
            rank = (len(keys.intersection(names)), sum(map(bool, names)) > 1, -number, len(cells))
            candidates.append((rank, number, separator if len(cells) > 1 else _NO_SEPARATOR))
    return max(candidates, key=lambda candidate: candidate[0])[1:] if candidates else (1, _NO_SEPARATOR)


def _records(path: Path, text: str, separator: str, *, first_line: int) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not empty, each with the line on which it starts."""
    lines = islice(_lines(text), first_line - 1, None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = first_line
    try:
        for record in reader:
            cells = [cell.strip() for cell in record]
            if any(cells):
                yield line, cells
            line = first_line + reader.line_num
    except csv.Error:
        raise RecapError(
            f"{path}, line {line}: a quote is not closed, or text follows the closing quote. "
            'Put the whole cell in double quotes, and write a quote inside it as "".'
        ) from None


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
