"""CheXpert: train.csv and valid.csv, with a row an image and the 14 labels, but no reports."""

import re
from collections.abc import Iterator
from pathlib import Path

from recap.core.studies.corpus import Exclusion
from recap.core.studies.observations import FINDINGS
from recap.core.studies.study import StudyImage
from recap.core.studies.views import first_known_view
from recap.core.tabular.reading import read_table
from recap.prepare.options import ReaderOptions
from recap.prepare.records import Record, Source
from recap.prepare.rows import find_table, image_path, merge_rows, ragged_rows
from recap.prepare.steps.labels.findings import labels_in

ACCEPTS = frozenset({"images", "unit"})

# The tables begin each path with the download's own folder, which users rename.
_PATH = re.compile(r"[^/]+/(?P<patient>patient\d+)/(?P<study>study(?P<number>\d+))/[^/]+$")


def read(source: Path, options: ReaderOptions) -> Source:
    train = find_table(source, "train")
    folder = (options.images or train.parent).resolve()
    # No test split comes with the download, so the validation patients take its place, and the builder draws val.
    tables = {train: "train"} | dict.fromkeys(train.parent.glob("valid.csv*"), "test")
    rows = (entry for path, split in tables.items() for entry in _entries(path, split, folder))
    return Source(
        format="chexpert",
        path=train,
        image_folder=folder,
        records=merge_rows(rows, options.unit),
        sections="none",
        unit=options.unit or "study",
        labels=f"file:{'+'.join(path.name for path in tables)}",
        findings=FINDINGS,
        priors="order",
        completes_splits=True,
    )


def _entries(path: Path, split: str, folder: Path) -> Iterator[Record | Exclusion]:
    table = read_table(path, required=("Path", *FINDINGS), optional=("AP/PA", "Frontal/Lateral"), skip_ragged=True)
    positions = {finding: table.positions[finding] for finding in FINDINGS}
    yield from ragged_rows(table)
    for row in table.rows:
        origin, named = table.origin(row.line), _PATH.search(row["Path"].replace("\\", "/"))
        try:
            labels = labels_in(row.cells, positions)
            if named is None:
                raise ValueError("the path names no patient and study")
        except ValueError as error:
            yield Exclusion(origin, "bad row", str(error))
            continue
        view = first_known_view(row.get("AP/PA"), row.get("Frontal/Lateral"))
        yield Record(
            id=f"{named['patient']}_{named['study']}",
            origin=origin,
            patient_id=named["patient"],
            split=split,
            images=(StudyImage(image_path(folder, named[0]), view),),
            report="",
            order=float(named["number"]),
            finding_labels=labels,
            extra=table.other_cells(row),
        )
