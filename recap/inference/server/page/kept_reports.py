"""`recap serve --keep`: finished reports and their images, in a table that `recap prepare csv` reads."""

import csv
import hashlib
import re
from collections import defaultdict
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
from recap.inference.exports.wording import plain
from recap.inference.intake.request import Request, SourceImage

TABLE = "studies.csv"
_UNNAMED = "unnamed-"  # Starts the id of a patient whom no header names.
_PRIOR = "prior report"
_OWN_IMAGE = re.compile(r"images/[0-9a-f]{16}\.png")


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
    prior: str = ""  # The id of the study with which it was read.
    inferred: str = ""  # The `patient_id`, if it came from a prior and not from a header or a person's edit.
    born: str = ""  # A short hash of the birth date, which tells apart two people with one PatientID.

    @property
    def is_named(self) -> bool:
        return self.patient_id != self.inferred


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

    def add(self, request: Request, draft: Draft, model: str, *, indication: str = "") -> int:
        """Returns the number of finished reports in the table."""
        if not any(map(str.isalpha, draft.report)):
            raise RecapError("The report is empty. Write it before you save.")
        with self._lock:
            self._table.check()
            before = self._read()
            source = "edited draft" if draft.edited else "accepted draft"
            report = _with_headers(draft, indication)
            own = replace(self._row(request.image, before), report=report, source=source, model=model)
            new, replaced = [], {own.id}
            for prior in request.priors[:1]:
                if prior.image is not None:
                    earlier = self._row(prior.image, before)
                    own = replace(own, prior=earlier.id)
                    known = next((row for row in before if row.id == earlier.id), earlier)
                    if known.source == _PRIOR:  # A report that was finished here stays.
                        new.append(replace(earlier, report=prior.report or known.report))
                        replaced.add(earlier.id)
            new.append(own)
            if request.lateral is not None:
                lateral = self._row(request.lateral, before)
                new.append(replace(own, image=lateral.image, view=View.LATERAL))
                replaced.add(lateral.id)  # It may have been saved as the frontal by mistake.
            rows = [*(row for row in before if row.id not in replaced), *new]
            priors = {row.prior for row in rows}
            self._write(rows := _linked([row for row in rows if row.source != _PRIOR or row.id in priors]))
            for name in {row.image for row in before} - {row.image for row in rows}:
                if _OWN_IMAGE.fullmatch(name):  # Perhaps a wrong patient's, which is why it was saved again.
                    (self._folder / name).unlink(missing_ok=True)
        return len({row.id for row in rows if row.source != _PRIOR})

    def _row(self, image: SourceImage, rows: list[_Row]) -> _Row:
        """Without a date a PatientID is not used, since it would link studies whose order nobody knows."""
        path, patient, time = self._store(image), image.header.patient, image.header.time
        named = escape_formula("@".join(filter(None, (patient.id, patient.issuer)))) if patient.has_id and time else ""
        born = f"b{digest([named, patient.birth_date])[:4]}" if named and patient.birth_date else ""
        if born and any(row.born not in ("", born) for row in rows if row.patient_id == named and row.image != path):
            named += f"#{born}"
        day = (datetime.fromisoformat(time) - datetime.min) / timedelta(days=1) if time else 0
        view = "frontal" if image.header.view in (View.UNKNOWN, View.LATERAL) else image.header.view
        return _Row(f"study-{Path(path).stem}", named, time, day, path, view, "", _PRIOR, born=born)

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


def _with_headers(draft: Draft, indication: str) -> str:
    sections = {
        "INDICATION": " ".join(plain(indication).split()),
        "FINDINGS": draft.findings,
        "IMPRESSION": draft.impression,
    }
    headed = [f"{name}: {text}" for name, text in sections.items() if text]
    return "\n\n".join(headed) if len(headed) > 1 else draft.report


def _linked(rows: list[_Row]) -> list[_Row]:
    """Where no header does so, gives studies that are each other's priors one patient, and an order."""
    steps = defaultdict(list)
    studies = {row.id: row for row in rows}
    for row in studies.values():
        if row.prior in studies:
            steps[row.id].append((row.prior, -1))
            steps[row.prior].append((row.id, 1))
    placed: dict[str, _Row] = {}

    def place(row: _Row, patient: str, order: float) -> None:
        if row.id not in placed:
            patient, order = row.patient_id if row.is_named else patient, row.order if row.date else order
            placed[row.id] = replace(row, patient_id=patient, order=order, inferred="" if row.is_named else patient)
            for other, step in steps[row.id]:
                place(studies[other], patient, order + step)

    for row in sorted(studies.values(), key=lambda row: (not row.date, not row.is_named)):
        place(row, _UNNAMED + row.id, 0)
    return [replace(placed[row.id], image=row.image, view=row.view) for row in rows]
