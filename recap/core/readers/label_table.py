"""Reads the 14 CheXpert labels from a table or from JSON Lines, with whatever else each row holds."""

import json
from dataclasses import dataclass
from pathlib import Path

from recap.core.errors import RecapError, some_of
from recap.core.files import decode_text, read_text
from recap.core.readers.cells import json_fields, json_id, name_key, parse_label
from recap.core.readers.tables import MAX_BYTES, read_table
from recap.core.studies.observations import FINDINGS, Labels

_FINDING_KEYS = tuple(map(name_key, FINDINGS))


@dataclass(frozen=True)
class LabelTable:
    """The lists run in step, with an entry a row."""

    path: Path
    lines: list[int]
    labels: list[Labels]
    columns: dict[str, list[str]]  # All others, by `name_key`.


def read_label_table(path: Path) -> LabelTable:
    lines, columns = _read_json_lines(path) if _starts_as_json(path) else _read_delimited(path)
    parsed: dict[tuple[str, ...], Labels] = {}  # Few patterns cover most rows.
    labels = []
    for line, cells in zip(lines, zip(*(columns.pop(key) for key in _FINDING_KEYS), strict=True), strict=True):
        if cells not in parsed:
            parsed[cells] = tuple(_label(path, line, *pair) for pair in zip(FINDINGS, cells, strict=True))
        labels.append(parsed[cells])
    return LabelTable(path, lines, labels, columns)


def _starts_as_json(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return decode_text(stream.read(400)).lstrip().startswith("{")


def _read_delimited(path: Path) -> tuple[list[int], dict[str, list[str]]]:
    table = read_table(path, required=FINDINGS, optional=("id", "dicom_id", "study_id"))
    positions = {name_key(header): index for index, header in enumerate(table.headers) if header}
    columns = {key: [row.cells[index] for row in table.rows] for key, index in positions.items()}
    return [row.line for row in table.rows], columns


def _read_json_lines(path: Path) -> tuple[list[int], dict[str, list[str]]]:
    lines: list[int] = []
    columns: dict[str, list[str]] = {}
    for line, text in enumerate(read_text(path, max_bytes=MAX_BYTES).split("\n"), 1):
        if not text.strip():
            continue
        try:
            fields = json_fields(json.loads(text))
        except json.JSONDecodeError:
            raise RecapError(f"{path}, line {line} is not a whole JSON object. Give each row one line.") from None
        if missing := [finding for finding, key in zip(FINDINGS, _FINDING_KEYS, strict=True) if key not in fields]:
            raise RecapError(f"{path}, line {line} lacks {some_of(missing, 3)}. Every row needs all 14 findings.")
        columns = columns or {key: [] for key in fields}
        for key, cells in columns.items():
            cells.append(str(fields[key]) if key in _FINDING_KEYS else json_id(fields.get(key)))
        lines.append(line)
    return lines, columns


def _label(path: Path, line: int, finding: str, cell: str) -> int | None:
    try:
        return parse_label(cell)
    except ValueError as error:
        raise RecapError(f"{path}, line {line}, column {finding}: {error}. Correct the cell.") from None
