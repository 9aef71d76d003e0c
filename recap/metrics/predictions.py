"""predictions.csv: one draft a row, from this system or any other."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from recap.core.console import warn
from recap.core.errors import RecapError, some_of
from recap.core.files import atomic_file
from recap.core.studies.study import Study
from recap.core.tabular.cells import clean_id, is_blank, with_plain_newlines
from recap.core.tabular.json_records import Record
from recap.core.tabular.reading import Row, read_table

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


class PredictionsFile:
    """A table of drafts. `columns` gives the header of a field that it calls otherwise.

    It may be the JSON of `recap report`, whose lines without a draft are refused unless the table may be `partial`.
    """

    def __init__(
        self, path: Path, *, columns: Mapping[str, str] | None = None, partial: bool = False, has_corpus: bool = False
    ) -> None:
        self.path, self._has_corpus, self._failures = path, has_corpus, 0
        optional = ["reference", "follow_up", "patient_id"]
        self._table = read_table(
            path, required=["id", "hypothesis"], optional=optional, columns=columns, adapt_json=self._from_report
        )
        if self._failures:
            found = f"{path}: `recap report` wrote an error in place of a draft on {self._failures:,} of its lines"
            if not partial:
                raise RecapError(f"{found}. Draft those again, or add --partial to score the rest.")
            warn(f"{found}. They are left out.")

    def _from_report(self, record: Record) -> Record | None:
        """A study has the id that `recap prepare dicom` gives it, or else its file's name."""
        if record.keys() >= {"format_version", "file", "error"}:
            self._failures += 1
            return None
        if not record.keys() >= {"report", "raw_report"}:
            return record
        study = record.get("accession") or record.get("study_uid") or Path(str(record.get("file") or self.path)).stem
        # Its `follow_up` says whether the draft was given a prior, which the study may have even so.
        return (
            {"id": study, "hypothesis": record["report"]} | record | ({"follow_up": None} if self._has_corpus else {})
        )

    def predictions(self) -> list[Prediction]:
        """Space around a cell is dropped."""
        path, rows = self.path, self._table.rows
        if not rows:
            raise RecapError(f"{path} has a header but no predictions.")
        if nameless := [row.line for row in rows if not row["id"]]:
            raise RecapError(f"{path}, line {some_of(nameless)}: the id is missing. Give every row its study's id.")
        return [
            Prediction(
                _from_text(row["id"]),
                _from_text(row["hypothesis"]),
                _from_text(row.get("reference")) or None,
                _follow_up(path, row),
                None if is_blank(row.get("patient_id")) else row["patient_id"],
            )
            for row in rows
        ]

    def other_cells(self) -> dict[str, dict[str, str]]:
        """By id, the columns that hold no report."""
        cells = {}
        for row in self._table.rows:
            follow_up = _follow_up(self.path, row)
            known = {} if follow_up is None else {"follow_up": str(follow_up)}
            known |= {"patient_id": row["patient_id"]} if self._table.has("patient_id") else {}
            cells[_from_text(row["id"])] = self._table.other_cells(row) | known
        return cells


def read_predictions(path: Path, *, columns: Mapping[str, str] | None = None) -> list[Prediction]:
    return PredictionsFile(path, columns=columns).predictions()


def with_references(
    predictions: Sequence[Prediction], path: Path, *, id_header: str, text_header: str, partial: bool
) -> list[Prediction]:
    """Each with its reference from the table `path`."""
    columns = {"reference_id": id_header, "reference": text_header}
    rows = read_table(path, required=list(columns), columns=columns).rows
    counts = Counter(_from_text(row["reference_id"]) for row in rows)
    if repeated := [study for study, count in counts.items() if count > 1]:
        raise RecapError(f"{path}: duplicate id {some_of(repeated)}. Keep one reference for each study.")
    if missing := [row.id for row in predictions if row.id not in counts]:
        raise RecapError(
            f"{path} has no reference for {some_of(missing)}. Its ids look like {some_of(list(counts)[:1])}. "
            "Add those rows, or name the column of ids with --column reference_id=HEADER."
        )
    if not partial and (undrafted := sorted(counts.keys() - {row.id for row in predictions})):
        raise RecapError(
            f"{path}: {len(undrafted):,} of its {len(counts):,} studies have no draft: {some_of(undrafted)}. "
            "Draft them, or add --partial to score the rest."
        )
    references = {_from_text(row["reference_id"]): _from_text(row["reference"]) for row in rows}
    return [replace(row, reference=references[row.id] or None) for row in predictions]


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
