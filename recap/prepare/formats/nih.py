"""NIH ChestX-ray14: frontal radiographs with 14 findings, follow-up numbers and some boxes, but no reports."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePath

from recap.core.files import read_text
from recap.core.studies.corpus import Exclusion
from recap.core.studies.observations import NEGATIVE, POSITIVE
from recap.core.studies.study import Box, StudyImage
from recap.core.studies.views import parse_view
from recap.core.tabular.cells import is_blank, name_key, parse_number
from recap.core.tabular.reading import Row, read_table
from recap.dicom.files import files_under
from recap.prepare.options import ReaderOptions
from recap.prepare.records import Record, Source
from recap.prepare.rows import find_table, image_path, ragged_rows
from recap.prepare.steps.labels.findings import finding_named

ACCEPTS = frozenset({"images"})

_FINDINGS = (
    *("Atelectasis", "Cardiomegaly", "Consolidation", "Edema", "Emphysema", "Fibrosis", "Hernia", "Infiltration"),
    *("Mass", "Nodule", "Pleural Effusion", "Pleural Thickening", "Pneumonia", "Pneumothorax", "No Finding"),
)
_FINDING_OF = {name_key(finding): finding for finding in _FINDINGS}
_REQUIRED = ("Image Index", "Finding Labels", "Follow-up #", "Patient ID")
_BOX = ("Bbox [x", "y", "w", "h]")  # The file leaves the commas of this header unquoted.
_BOX_PIXELS = 1024  # Whatever size the images are stored in.
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg")


def read(source: Path, options: ReaderOptions) -> Source:
    path = find_table(source, "data_entry_2017*")
    table = read_table(path, required=_REQUIRED, optional=("View Position",), skip_ragged=True)
    folder = (options.images or path.parent).resolve()
    files = {file.stem: str(file) for file in files_under(folder) if file.suffix.lower() in _IMAGE_SUFFIXES}
    test_list = _beside(path, "test_list.txt")
    held_out = set(map(_stem, read_text(test_list).split())) if test_list else None
    boxes, bad_boxes = _read_boxes(_beside(path, "bbox_list_2017*.csv"))

    def entries(row: Row) -> Iterator[Record | Exclusion]:
        origin, stem = table.origin(row.line), _stem(row["Image Index"])
        present = set(map(_finding, row["Finding Labels"].split("|")))
        if not stem or is_blank(row["Patient ID"]) or None in present:
            cause = "it needs an image, a patient, and labels among ChestX-ray14's"
            yield Exclusion(stem or origin, "bad row", f"{origin}: {cause}")
            return
        file = files.get(stem) or image_path(folder, row["Image Index"])
        yield Record(
            id=stem,
            origin=origin,
            patient_id=row["Patient ID"].partition(".")[0],
            split=None if held_out is None else "test" if stem in held_out else "train",
            images=(StudyImage(file, parse_view(row.get("View Position"))),),
            report="",
            order=parse_number(row["Follow-up #"]),  # The number in the file's name is another.
            finding_labels={finding: POSITIVE if finding in present else NEGATIVE for finding in _FINDINGS},
            boxes=tuple(boxes.get(stem, ())),
            extra={name: cell for name, cell in table.other_cells(row).items() if name_key(name).startswith("patient")},
        )

    records = sorted((entry for row in table.rows for entry in entries(row)), key=lambda entry: entry.id)
    return Source(
        format="nih",
        path=path,
        image_folder=folder,
        records=[*ragged_rows(table), *bad_boxes, *records],
        sections="none",
        labels=f"file:{path.name}",
        findings=_FINDINGS,
        priors="order",
        completes_splits=True,
        notes={f"images with boxes that {path.name} lacks": len(boxes.keys() - {record.id for record in records})},
    )


def _stem(name: str) -> str:
    return PurePath(name.replace("\\", "/")).stem


def _finding(name: str) -> str | None:
    return _FINDING_OF.get(name_key(finding_named(name)))


def _beside(table: Path, pattern: str) -> Path | None:
    return next((path for path in sorted(table.parent.iterdir()) if PurePath(path.name.lower()).match(pattern)), None)


def _read_boxes(path: Path | None) -> tuple[Mapping[str, list[Box]], list[Exclusion]]:
    if path is None:
        return {}, []
    table = read_table(path, required=("Image Index", "Finding Label", *_BOX), skip_ragged=True)
    boxes, faults = defaultdict(list), ragged_rows(table)
    for row in table.rows:
        if box := _box(row):
            boxes[_stem(row["Image Index"])].append(box)
        else:
            faults.append(Exclusion(table.origin(row.line), "bad box (study kept without it)"))
    return boxes, faults


def _box(row: Row) -> Box | None:
    finding = _finding(row["Finding Label"])
    shares = [pixels / _BOX_PIXELS for field in _BOX if (pixels := parse_number(row[field])) is not None]
    if finding is None or len(shares) < len(_BOX):
        return None
    left, top, width, height = shares
    box = Box(finding, max(left, 0), max(top, 0), min(left + width, 1), min(top + height, 1))
    return box if box.left < box.right and box.top < box.bottom else None
