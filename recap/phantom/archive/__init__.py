"""The cohort as a hospital would export it, among distractors: files and reports that `prepare` must leave out."""

import csv
import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from enum import StrEnum
from pathlib import Path

import numpy as np

from recap.core.files import write_versioned
from recap.core.outputs import Output
from recap.phantom.archive import pacs, ris
from recap.phantom.archive.orders import NAME_WORDS, Order, order_of, uid_of
from recap.phantom.archive.paraphrase import in_another_language, paraphrase_report
from recap.phantom.cohort import FORMAT, Visit

FORMAT_VERSION = 1
IMAGES, REPORTS, PLANTED = "images", "reports.csv", "planted.json"

_CYCLE = 48  # Each kind of distractor comes once in so many visits.
_PARAPHRASE_STREAM = 1


class Flaw(StrEnum):
    """What spoils a whole archive."""

    BLANK_ID = "blank-id"
    CONSTANT_ID = "constant-id"
    CONSTANT_DATE = "constant-date"
    LANGUAGE = "language"


_FLAWED_HEADERS: dict[Flaw | None, pacs.Attributes] = {
    Flaw.BLANK_ID: {"PatientID": ""},
    Flaw.CONSTANT_ID: {"PatientID": "123456"},
    Flaw.CONSTANT_DATE: {"StudyDate": "20000101"},
}


def write_archive(
    folder: Path,
    visits: Sequence[Visit],
    *,
    seed: int,
    flaw: Flaw | None = None,
    draw: Callable[[Visit], np.ndarray] = lambda visit: np.asarray(visit.draw()),
    overwrite: bool = False,
) -> Counter[str]:
    """Returns what `recap prepare dicom` must leave out, counted by reason."""
    with Output(folder, "phantom archive", overwrite).folder() as scratch:
        with (scratch / REPORTS).open("w", encoding="utf-8-sig", newline="") as stream:
            table = csv.writer(stream)
            table.writerow(ris.COLUMNS)
            export = _Export(scratch / IMAGES, table.writerows, flaw)
            for number, visit in enumerate(visits):
                patient, position = map(int, visit.id[1:].split("-"))
                rng = np.random.default_rng([seed, patient, position, _PARAPHRASE_STREAM])
                text = in_another_language(rng) if flaw is Flaw.LANGUAGE else paraphrase_report(visit, rng)
                export.add_visit(order_of(visit, number, seed=seed), draw(visit), text)
        export.add_non_images()
        planted = {"synthetic": FORMAT, "seed": seed, "left_out": export.planted, "names": NAME_WORDS}
        write_versioned(scratch / PLANTED, planted, version=FORMAT_VERSION)
    return export.planted


class _Export:
    """Writes the files and rows of each visit, and counts the distractors among them by reason."""

    def __init__(self, root: Path, write_rows: Callable[[list[list[str]]], object], flaw: Flaw | None) -> None:
        self._root, self._write_rows, self._flaw = root, write_rows, flaw
        self.planted: Counter[str] = Counter()

    def add_visit(self, order: Order, pixels: np.ndarray, text: str) -> None:
        turn, accessions = order.number % _CYCLE, [order.accession]
        path = self._image(order, 1, pixels, pacs.RADIOGRAPHS[order.number % len(pacs.RADIOGRAPHS)])
        if order.number % 3 == 2:
            self._image(order, 0, pixels.T, pacs.LATERAL)  # Its file comes first.
        if turn < len(pacs.DISTRACTORS):
            reason, (changes, has_pixels) = list(pacs.DISTRACTORS.items())[turn]
            self._image(order, 2, pixels[::-1] if has_pixels else None, changes)
            self.planted[reason] += 1
        elif turn == 5:
            shutil.copy(path, path.with_name(f"{path.stem}_copy"))
            self.planted["file that repeats a SOPInstanceUID"] += 1
        elif turn == 6:
            path.with_name("IM0000_partial").write_bytes(path.read_bytes()[: -pixels.size // 2])
            self.planted["radiograph cut short or unreadable"] += 1
        elif turn in (7, 10):  # One report for the chest and the knee.
            self._image(knee := _another(order), 1, pixels[::-1], pacs.KNEE)
            accessions.append(knee.accession)
            self.planted["file that is of another body part"] += 1
        elif turn in (9, 12) and self._flaw not in _FLAWED_HEADERS:  # One for two views that were ordered apart.
            self._image(lateral := _another(order), 1, pixels.T, pacs.LATERAL)
            accessions.append(lateral.accession)
        elif 13 <= turn <= 17:
            self._add_unmatched(turn - 13, _another(order, patient_id=f"x{order.accession}"), pixels, text)
        if turn == 7:  # The knee's accession has rows of its own.
            self.planted["report whose files were all excluded"] += 1
        self._report(order, text, accessions)

    def add_non_images(self) -> None:
        pacs.write_dicomdir(self._root)
        (self._root / "README.dcm").write_text("Synthetic data. This file only has the name of a DICOM file.\n")
        self.planted.update(("file that is a DICOMDIR index", "file that is not DICOM"))

    def _add_unmatched(self, kind: int, order: Order, pixels: np.ndarray, text: str) -> None:
        """For a patient outside the cohort."""
        if kind != 0:
            self._image(order, 1, pixels, {})
        if kind == 0:
            self._report(order, text, [order.accession])
            self.planted["report without images"] += 1
        elif kind == 1:
            self.planted["study without a report"] += 1
        elif kind == 2:
            self._report(order, text, [order.accession], status="P")
            self.planted["study with only a preliminary report"] += 1
        elif kind == 3 and self._flaw not in (Flaw.BLANK_ID, Flaw.CONSTANT_ID):
            self._report(replace(order, patient_id="someone-else"), text, [order.accession])
            self.planted.update(("report whose PatientID differs from its images'", "study without a report"))
        else:
            self._report(replace(order, number=0), text, [order.accession.lstrip("0")])
            self.planted.update(("report whose accession matches only without leading zeros", "study without a report"))

    def _image(self, order: Order, number: int, pixels: np.ndarray | None, changes: pacs.Attributes) -> Path:
        return pacs.write_instance(
            self._root, order, number, pixels, {**changes, **_FLAWED_HEADERS.get(self._flaw, {})}
        )

    def _report(self, order: Order, text: str, accessions: list[str], status: str | None = None) -> None:
        if patient_id := _FLAWED_HEADERS.get(self._flaw, {}).get("PatientID"):
            order = replace(order, patient_id=str(patient_id))
        self._write_rows(ris.report_rows(order, text, accessions=accessions, status=status))


def _another(order: Order, *, patient_id: str | None = None) -> Order:
    """A second examination at the same time."""
    accession, study_uid = f"{order.accession}99", uid_of(order.study_uid, "another")
    return replace(order, accession=accession, study_uid=study_uid, patient_id=patient_id or order.patient_id)
