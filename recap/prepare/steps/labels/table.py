"""Reads the labels of findings from a table or from JSON Lines, with whatever else each row holds."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from recap.core.errors import RecapError, some_of
from recap.core.files import decode_text, read_text
from recap.core.studies.observations import FINDINGS
from recap.core.tabular.cells import json_id, name_key
from recap.core.tabular.delimited import MAX_BYTES
from recap.core.tabular.reading import read_table
from recap.prepare.steps.labels.findings import find_label_columns, labels_in


@dataclass(frozen=True)
class LabelTable:
    """A label file's content. The lists are parallel, with an entry a row."""

    path: Path
    findings: tuple[str, ...]
    lines: list[int]
    labels: list[Mapping[str, int]]  # Without the blanks.
    columns: dict[str, list[str]]  # All others, by `name_key`.
    notes: dict[str, int]


def read_label_table(path: Path) -> LabelTable:
    if _starts_as_json(path):
        lines, columns = _read_json_lines(path)
    else:
        table = read_table(path, required=(), optional=("id", "dicom_id", "study_id", *FINDINGS))
        lines, columns = [row.line for row in table.rows], table.columns()
    headers, notes = find_label_columns(path, columns)
    if not headers:
        raise RecapError(
            f"{path} has no column of labels. It needs one for each finding, such as {some_of(FINDINGS[1:], 2)}, "
            "that holds 1, 0, -1 or blank."
        )
    parsed: dict[tuple[str, ...], Mapping[str, int]] = {}  # Few patterns cover most rows.
    labels, positions = [], {finding: index for index, finding in enumerate(headers)}
    for line, cells in zip(lines, zip(*map(columns.pop, headers.values()), strict=True), strict=True):
        if cells not in parsed:
            try:
                parsed[cells] = labels_in(cells, positions)
            except ValueError as error:
                raise RecapError(f"{path}, line {line}, {error}. Correct the cell.") from None
        labels.append(parsed[cells])
    return LabelTable(path, tuple(headers), lines, labels, {name_key(h): c for h, c in columns.items()}, notes)


def _starts_as_json(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return decode_text(stream.read(400)).lstrip().startswith("{")


def _read_json_lines(path: Path) -> tuple[list[int], dict[str, list[str]]]:
    lines: list[int] = []
    columns: dict[str, list[str]] = {}
    for line, text in enumerate(read_text(path, max_bytes=MAX_BYTES).split("\n"), 1):
        if not text.strip():
            continue
        try:
            fields = {**json.loads(text)}
        except (ValueError, TypeError, RecursionError):
            raise RecapError(f"{path}, line {line} is not a whole JSON object. Give each row one line.") from None
        columns = columns or {key: [] for key in fields}
        if differing := sorted(columns.keys() ^ fields.keys()):
            raise RecapError(
                f"{path}, lines {lines[0]} and {line} differ in {some_of(differing, 3)}. Give both the same keys."
            )
        for key, cells in columns.items():
            cells.append(json_id(fields[key]) or str(fields[key]))
        lines.append(line)
    return lines, columns
