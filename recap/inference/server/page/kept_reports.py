"""`recap serve --keep`: finished reports and their images, in a table that `recap prepare csv` reads."""

import csv
import hashlib
from dataclasses import astuple, dataclass, fields, replace
from datetime import datetime, timedelta
from io import StringIO
from pathlib import Path

from filelock import FileLock

from recap.core.errors import RecapError
from recap.core.files import atomic_file, digest, make_folder
from recap.core.outputs import Output
from recap.core.studies.study import View
from recap.core.tabular.cells import escape_formula, parse_number
from recap.core.tabular.reading import read_table
from recap.inference.draft import Draft
from recap.inference.intake.request import Request, SourceImage

TABLE = "studies.csv"
_UNNAMED = "unnamed-"  # Starts the id of a patient whom no header names.
_PRIOR = "prior report"


@dataclass(frozen=True)
class _Row:
    """One image. A study's rows differ only in `image` and `view`."""

    id: str  # Of the frontal view's pixels, so that a study that is saved again replaces itself.
    patient_id: str
    date: str
    order: float  # The day's number, or without a date the study's place among the patient's. It links the priors.
    image: str
    view: str
    report: str
    source: str
    model: str = ""


_COLUMNS = [field.name for field in fields(_Row)]


class KeptReports:
    """The folder. With `overwrite`, a table that was edited by hand is continued; without, it is refused."""

    def __init__(self, folder: Path, *, overwrite: bool = False) -> None:
        if folder.exists() and not folder.is_dir():
            raise RecapError(f"{folder} is a file. Give --keep a folder.")
        self._folder, self._table = folder, Output(folder / TABLE, "reports saved from the page", overwrite)
        self._table.check()
        self._read()
        make_folder(folder)
        self._lock = FileLock(folder / ".lock", mode=0o600)  # Two servers may share the folder.

    def add(self, request: Request, draft: Draft, model: str) -> int:
        """Returns the number of finished reports in the table."""
        if not any(map(str.isalpha, draft.report)):
            raise RecapError("The report is empty. Write it before you save.")
        with self._lock:
            self._table.check()
            rows = self._read()
            source = "edited draft" if draft.edited else "accepted draft"
            own = replace(self._row(request.image, rows), report=draft.report, source=source, model=model)
            views = [own]
            if request.lateral is not None:
                views.append(replace(own, image=self._store(request.lateral), view=View.LATERAL))
            views += [replace(own, image=row.image, view=row.view) for row in rows if row.id == own.id][len(views) :]
            rows = [*(row for row in rows if row.id != own.id), *views]
            for prior in request.priors[:1]:
                if prior.image is not None:
                    earlier = self._row(prior.image, rows)
                    if earlier.source == _PRIOR:  # A report that was finished here stays.
                        earlier = replace(earlier, report=prior.report or earlier.report)
                        rows = [*(row for row in rows if row.id != earlier.id), earlier]
                    rows = _linked(rows, earlier, own)
            self._write(rows)
        return len({row.id for row in rows if row.source != _PRIOR})

    def _row(self, image: SourceImage, rows: list[_Row]) -> _Row:
        """The table's, if it has this picture."""
        path = self._store(image)
        if known := next((row for row in rows if row.image == path), None):
            return known
        name, patient, time = Path(path).stem, image.header.patient, image.header.time
        named = "@".join(filter(None, (patient.id, patient.issuer))) if patient.has_id else _UNNAMED + name
        day = (datetime.fromisoformat(time) - datetime.min) / timedelta(days=1) if time else 0
        view = "frontal" if image.header.view in (View.UNKNOWN, View.LATERAL) else image.header.view
        return _Row(f"study-{name}", escape_formula(named), time, day, path, view, "", _PRIOR)

    def _store(self, image: SourceImage) -> str:
        """As the model reads it, and without the file's name or header."""
        name = f"images/{digest([image.pixels.size, hashlib.sha256(image.pixels.tobytes()).hexdigest()])}.png"
        if not (self._folder / name).is_file():
            with atomic_file(self._folder / name) as scratch:
                image.pixels.save(scratch, "PNG", compress_level=1, icc_profile=None)
        return name

    def _read(self) -> list[_Row]:
        if not self._table.path.exists():
            return []
        table = read_table(self._table.path, required=_COLUMNS)
        if others := table.other_columns():
            raise RecapError(f"{table.path} has the column {next(iter(others))!r}, which Save would lose. Remove it.")
        cells = ({column: row[column] for column in _COLUMNS} for row in table.rows)
        return [_Row(**{**each, "order": parse_number(each["order"]) or 0}) for each in cells]  # type: ignore[arg-type]

    def _write(self, rows: list[_Row]) -> None:
        writer = csv.writer(text := StringIO(), lineterminator="\n")
        writer.writerow(_COLUMNS)
        writer.writerows([escape_formula(str(cell)) for cell in astuple(row)] for row in rows)
        self._table.write_text(text.getvalue())


def _linked(rows: list[_Row], earlier: _Row, later: _Row) -> list[_Row]:
    """Makes one patient of the two studies' patients, and puts `earlier` directly before `later` if no date does."""
    if earlier.patient_id == later.patient_id and (earlier.order < later.order or (earlier.date and later.date)):
        return rows
    named = earlier if later.patient_id.startswith(_UNNAMED) else later
    moved, gap = (earlier, -1) if not earlier.date else (later, 1)
    fixed = later if moved is earlier else earlier

    def placed(row: _Row) -> _Row:
        if row.patient_id not in (earlier.patient_id, later.patient_id):
            return row
        # What is linked to the moved study moves with it, unless the two were one patient's already.
        moves = row.id == moved.id or row.patient_id == moved.patient_id != fixed.patient_id
        shift = fixed.order + gap - moved.order if moves and not row.date else 0
        return replace(row, patient_id=named.patient_id, order=row.order + shift)

    return list(map(placed, rows))
