"""From a table with one row an image to one record a study, or one an image."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path

from recap.core.errors import RecapError, some_of
from recap.core.studies.corpus import Exclusion
from recap.core.studies.study import View
from recap.core.studies.views import frontal_first
from recap.core.tabular.reading import TABLE_NAME, Table
from recap.prepare.options import Unit
from recap.prepare.records import Record

_SHARED_FIELDS = ("patient_id", "report", "split", "order", "finding_labels")
UNTOLD_VIEWS = "several images, and nothing tells which is frontal (add a column view)"


def find_table(source: Path, pattern: str) -> Path:
    """`source` itself, or the one table in it whose name, without its ending, matches in any case."""
    if not source.is_dir():
        return source
    tables = {path: named for path in source.iterdir() if (named := TABLE_NAME.fullmatch(path.name))}
    found = sorted(path for path, named in tables.items() if fnmatch(named["stem"].lower(), pattern))
    if len(texts := [path for path in found if path.suffix.lower() != ".xlsx"]) == 1 and pattern != "*":
        return texts[0]  # A published table, beside the user's own copy.
    if len(found) != 1:
        cause = f"several tables ({some_of(path.name for path in found)})" if found else f"no {pattern}.csv"
        raise RecapError(f"{source} has {cause}. Name the file itself.")
    return found[0]


def image_path(folder: Path, cell: str) -> str:
    # Joining strings is several times faster than joining paths.
    return os.path.normpath(os.path.join(folder, cell.replace("\\", "/")))  # noqa: PTH118


def ragged_rows(table: Table) -> list[Exclusion]:
    detail = f"it does not have the header's {len(table.headers)} cells"
    return [Exclusion(table.origin(line), "bad row", detail) for line in table.ragged_lines]


def merge_rows(rows: Iterable[Record | Exclusion], unit: Unit | None) -> Iterator[Record | Exclusion]:
    """Rows with one id are a study's images. Studies come in the order of their ids, so sorting a table is harmless."""
    studies = defaultdict(list)
    for row in rows:
        if isinstance(row, Exclusion):
            yield row
        else:
            studies[row.id].append(row)
    for study_id in sorted(studies):
        yield from _merge(studies.pop(study_id), unit)


def samples_of(study: Record, unit: Unit | None) -> list[Record]:
    """The study, or its images as ID_1, ID_2 and so on."""
    if unit != "image" or not study.images:
        return [study]
    return [
        replace(study, id=f"{study.id}_{number}", study_id=study.id, images=(image,))
        for number, image in enumerate(study.images, 1)
    ]


def _merge(rows: list[Record], unit: Unit | None) -> Iterator[Record | Exclusion]:
    listed = frontal_first(image for row in rows for image in row.images)
    distinct = list({image.path: image for image in reversed(listed)}.values())
    if len(distinct) > 1 and any(image.view is View.UNKNOWN for image in distinct):
        from recap.dicom.header import with_views_found  # It loads pydicom.

        distinct = with_views_found(distinct)
    images = frontal_first(distinct)
    study = next(row for row in rows if not images or (row.images and row.images[0].path == images[0].path))
    for name in _SHARED_FIELDS if len(rows) > 1 else ():
        values = [value for row in rows if (value := getattr(row, name)) not in (None, "", {})]
        if any(value != values[0] for value in values):
            origins = "; ".join(row.origin for row in rows[:5])
            yield Exclusion(study.id, f"rows of one study differ in {name.removeprefix('finding_')}", origins)
            return
        if values:  # Merged cells leave all but one row blank.
            setattr(study, name, values.pop())
    if not study.patient_id:
        yield Exclusion(study.id, "bad row", f"{study.origin}: it has no patient id")
        return
    if unit != "image" and len(images) > 1 and images[0].view is images[1].view is View.UNKNOWN:
        yield Exclusion(study.id, UNTOLD_VIEWS, study.origin)
        return
    study.sections = study.sections or next((row.sections for row in rows if row.sections), {})
    study.time = min((row.time for row in rows if row.time), default=None)
    study.images = images
    if len(images) < len(listed):
        yield Exclusion(study.id, "image listed twice (study kept)", study.origin)
    yield from samples_of(study, unit)
