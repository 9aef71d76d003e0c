"""predictions.csv: one draft a row, from this system or any other."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from recap.core.errors import RecapError, some_of
from recap.core.files import atomic_file
from recap.core.studies.study import Study
from recap.core.tabular.cells import clean_id, is_blank, with_plain_newlines
from recap.core.tabular.reading import Row, Table, read_table

# A spreadsheet runs a cell that starts with one of these signs, unless an apostrophe stands before it. Text that
# already starts so gets one more, so that reading can always take one away.
_FORMULA = re.compile(r"\s*'*\s*[=+\-@]")
_TRUE, _FALSE = {"1", "true", "t", "yes", "y"}, {"0", "false", "f", "no", "n"}


@dataclass(frozen=True, slots=True)
class Prediction:
    """One row of a predictions file."""

    id: str
    hypothesis: str  # The draft.
    reference: str | None = None  # Raw. None where a corpus is to supply it.
    follow_up: bool | None = None  # None where unknown.
    patient_id: str | None = None


def as_predictions(studies: Sequence[Study], texts: Sequence[str]) -> list[Prediction]:
    pairs = zip(studies, texts, strict=True)
    return [Prediction(study.id, text, study.report, study.prior_id is not None) for study, text in pairs]


def write_predictions(path: Path, predictions: Iterable[Prediction]) -> None:
    with atomic_file(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(["id", "hypothesis", "reference", "follow_up"])
        for prediction in predictions:
            texts = (prediction.id, prediction.hypothesis, prediction.reference or "")
            writer.writerow([*map(as_spreadsheet_text, texts), prediction.follow_up])


def read_predictions(path: Path, *, columns: Mapping[str, str] | None = None) -> list[Prediction]:
    """`columns` gives the header of a field that the file calls otherwise. Space around a cell is dropped."""
    table = _read(path, columns)
    if not table.rows:
        raise RecapError(f"{path} has a header but no predictions.")
    if nameless := [row.line for row in table.rows if not row["id"]]:
        raise RecapError(f"{path}, line {some_of(nameless)}: the id is missing. Give every row its study's id.")
    return [
        Prediction(
            _from_text(row["id"]),
            _from_text(row["hypothesis"]),
            _from_text(row.get("reference")) or None,
            _follow_up(path, row),
            None if is_blank(row.get("patient_id")) else row["patient_id"],
        )
        for row in table.rows
    ]


def read_other_cells(path: Path, *, columns: Mapping[str, str] | None = None) -> dict[str, dict[str, str]]:
    """By id, the columns that hold no report."""
    table = _read(path, columns)
    cells = {}
    for row in table.rows:
        follow_up = _follow_up(path, row)
        known = {} if follow_up is None else {"follow_up": str(follow_up)}
        known |= {"patient_id": row["patient_id"]} if table.has("patient_id") else {}
        cells[_from_text(row["id"])] = table.other_cells(row) | known
    return cells


def _read(path: Path, columns: Mapping[str, str] | None) -> Table:
    optional = ["reference", "follow_up", "patient_id"]
    return read_table(path, required=["id", "hypothesis"], optional=optional, columns=columns)


def as_spreadsheet_text(text: str) -> str:
    # The writer would leave a lone carriage return unquoted, which ends the row.
    text = with_plain_newlines(text)
    return f"'{text}" if _FORMULA.match(text) else text


def _from_text(cell: str) -> str:
    return cell[1:].lstrip() if cell.startswith("'") and _FORMULA.match(cell, 1) else cell


def _follow_up(path: Path, row: Row) -> bool | None:
    value = clean_id(row.get("follow_up")).lower()
    if value and value not in _TRUE | _FALSE:
        raise RecapError(f"{path}, line {row.line}: follow_up must be true or false (or 1 or 0, yes or no).")
    return value in _TRUE if value else None
