"""MIMIC-CXR-JPG's tables: which images form a study, whose it is, when it was taken, and its split."""

import re
import sys
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from recap.core.errors import RecapError
from recap.core.studies.corpus import Exclusion
from recap.core.studies.study import StudyImage, View
from recap.core.studies.views import parse_view, view_rank
from recap.core.tabular.cells import parse_split
from recap.core.tabular.reading import Row, Table, read_table
from recap.prepare.mimic.discovery import folders_around, folders_below, holds_patients
from recap.prepare.mimic.times import study_time
from recap.prepare.rows import ragged_rows

_PROJECT = "the PhysioNet project MIMIC-CXR-JPG (physionet.org/content/mimic-cxr-jpg)"
_IMAGE_PATH = re.compile(r"(?:.*/)?p(\d+)/s(\d+)/([\w-]+)(?:\.\w+)?")


@dataclass(slots=True)
class Exam:
    """A study of the release."""

    id: str
    patient_id: str
    origin: str
    split: str | None = None
    time: str | None = None
    images: dict[str, StudyImage] = field(default_factory=dict)  # By DICOM id, frontal views first.
    columns: dict[str, Mapping[str, str]] = field(default_factory=dict)  # Each image's other cells.


@dataclass
class Release:
    """A download of MIMIC-CXR-JPG: its studies, and the rows of its tables that were left out."""

    folder: Path
    image_folder: Path
    has_tables: bool = True
    exams: dict[str, Exam] = field(default_factory=dict)
    by_image: dict[str, Exam] = field(default_factory=dict)
    exclusions: list[Exclusion] = field(default_factory=list)
    notes: Counter[str] = field(default_factory=Counter)

    def add(self, exam: Exam, dicom_id: str, view: View = View.UNKNOWN) -> None:
        patient = exam.patient_id
        exam.images[dicom_id] = StudyImage(
            f"{self.image_folder}/p{patient[:2]}/p{patient}/s{exam.id}/{dicom_id}.jpg", view
        )
        self.by_image[dicom_id] = self.exams[exam.id] = exam

    def image_id(self, name: str) -> str | None:
        """The DICOM id in an image's id or path, if the release has it. Without tables, the path says whose it is."""
        name = name.strip().replace("\\", "/")
        dicom_id = name.rpartition("/")[2].partition(".")[0]
        if not self.has_tables and (parts := _IMAGE_PATH.fullmatch(name)):
            self.add(self.exams.get(parts[2]) or Exam(parts[2], parts[1], name), dicom_id)
        return dicom_id if dicom_id in self.by_image else None


def find_table(folders: Iterable[Path], kind: str) -> Path | None:
    for folder in folders:
        for suffix in ("csv.gz", "csv"):
            if found := max(folder.glob(f"mimic-cxr-*{kind}.{suffix}"), default=None):
                return found
    return None


def find_tables(source: Path) -> tuple[Path, Path]:
    """The metadata and split tables in or below `source`, which may also be one of them."""
    if not source.exists():
        raise RecapError(f"{source} does not exist. Name your download of {_PROJECT}.")
    folder = source if source.is_dir() else source.parent
    metadata, splits = (find_table(folders_below(folder), kind) for kind in ("metadata", "split"))
    if metadata is None or splits is None:
        missing = (kind for kind, found in (("metadata", metadata), ("split", splits)) if found is None)
        names = " or ".join(f"mimic-cxr-2.0.0-{kind}.csv.gz" for kind in missing)
        raise RecapError(f"{folder} has no {names}. Download the tables from {_PROJECT}, and put them beside files/.")
    return metadata, splits


def find_images(folder: Path) -> Path:
    """The root of p10/, p11/ and so on."""
    for each in folders_below(folder.resolve()):
        if holds_patients(each, "s*/*.jpg"):
            return each
    raise RecapError(
        f"{folder} has no images laid out as files/p10/p10000000/s50000000/ID.jpg. They are in {_PROJECT}. "
        "If they lie elsewhere, name that folder with --images."
    )


def release_near(source: Path, images: Path | None, *, needs_tables: bool) -> Release:
    """The release that a derived data set's file `source` points into: at `images`, or else beside the file."""
    if images is not None and not images.is_dir():
        raise RecapError(f"--images {images} is not a folder. Name your download of {_PROJECT}.")
    places = [folder for folder in (images, source.parent) if folder is not None]
    if metadata := find_table((each for folder in places for each in folders_around(folder)), "metadata"):
        return read_release(metadata, images)
    if needs_tables:
        raise RecapError(
            f"{source} needs the dates and splits of {_PROJECT}, and no mimic-cxr-2.0.0-metadata.csv.gz lies in or "
            f"beside {places[0]}. Name that download with --images."
        )
    return Release(places[0], find_images(places[0]), has_tables=False)


def read_release(source: Path, images: Path | None = None) -> Release:
    metadata, split_table = find_tables(source)
    release = Release(metadata.parent, find_images(images or (source if source.is_dir() else metadata.parent)))
    splits = {
        row["dicom_id"]: parse_split(row["split"]) for row in _read(split_table, release, "dicom_id", "split").rows
    }
    table = _read(metadata, release, "dicom_id", "subject_id", "study_id", "StudyDate", "StudyTime", "ViewPosition")
    # Sorted, so that neither the corpus's order nor a study's first image depends on the order of the rows.
    for row in sorted(table.rows, key=lambda row: (row["subject_id"], row["study_id"], row["dicom_id"])):
        if fault := _add_row(release, table, row, splits.get(row["dicom_id"])):
            origin = table.origin(row.line)
            release.exclusions.append(Exclusion(row["dicom_id"] or origin, fault, origin))
    for exam in release.exams.values():
        if len(exam.images) > 1:
            exam.images = dict(sorted(exam.images.items(), key=lambda item: view_rank(item[1])))
    release.notes[f"images of {split_table.name} that {metadata.name} lacks"] = len(
        splits.keys() - {row["dicom_id"] for row in table.rows}
    )
    return release


def _read(path: Path, release: Release, *fields: str) -> Table:
    table = read_table(path, required=fields, skip_ragged=True)
    release.exclusions += ragged_rows(table)
    return table


def _add_row(release: Release, table: Table, row: Row, split: str | None) -> str | None:
    """Returns the reason if the row is left out."""
    dicom_id, patient_id, study_id = row["dicom_id"], row["subject_id"].lstrip("p"), row["study_id"].lstrip("s")
    if not (dicom_id.replace("-", "").isalnum() and patient_id.isdigit() and study_id.isdigit()):
        return "bad id"
    if dicom_id in release.by_image:
        return "duplicate id"
    if split is None:
        return "no split"
    try:
        time = study_time(row["StudyDate"], row["StudyTime"])
    except ValueError:
        return "bad date or time"
    exam = release.exams.get(study_id) or Exam(study_id, patient_id, table.origin(row.line), split, time)
    if (exam.patient_id, exam.split) != (patient_id, split):
        return "patient or split differs within the study"
    exam.time = min(filter(None, (exam.time, time)), default=None)
    release.add(exam, dicom_id, parse_view(row["ViewPosition"]))
    exam.columns[dicom_id] = {name: sys.intern(cell) for name, cell in table.other_cells(row).items() if cell}
    return None
