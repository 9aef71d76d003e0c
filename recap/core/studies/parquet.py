"""studies.parquet: one row a study."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from recap.core.errors import RecapError
from recap.core.files import damage_reported
from recap.core.studies.observations import Labels, Progression
from recap.core.studies.study import Study, StudyImage, View

_ROWS_AT_ONCE = 10_000

_TEXT_MAP = pa.map_(pa.string(), pa.string())
_SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "patient_id": pa.string(),
        "split": pa.string(),
        "prior_id": pa.string(),
        "prior_only": pa.bool_(),
        "report": pa.string(),
        "time": pa.string(),
        "order": pa.float64(),
        "labels": pa.list_(pa.int8()),
        "progressions": pa.list_(pa.string()),
        "finding_progressions": _TEXT_MAP,
        "sections": _TEXT_MAP,
        "extra": _TEXT_MAP,
        "images": pa.list_(pa.struct({"path": pa.string(), "view": pa.string()})),
    }
)


def write_studies(studies: Sequence[Study], path: Path, *, home: Path) -> None:
    """Images inside `home` are stored relative to it, so that they move with it."""
    inside, resolved = f"{home.absolute()}{os.sep}", f"{home.resolve()}{os.sep}"

    def stored(image: StudyImage) -> dict[str, str]:
        prefix = resolved if image.path.startswith(resolved) else inside
        return {"path": image.path.removeprefix(prefix), "view": image.view}

    with pq.ParquetWriter(path, _SCHEMA, compression="zstd", write_page_checksum=True) as writer:
        for start in range(0, len(studies), _ROWS_AT_ONCE):
            batch = studies[start : start + _ROWS_AT_ONCE]
            columns = {name: [getattr(study, name) for study in batch] for name in _SCHEMA.names}
            columns["images"] = [[stored(image) for image in images] for images in columns["images"]]
            for name in ("finding_progressions", "sections", "extra"):
                columns[name] = [list(mapping.items()) for mapping in columns[name]]
            writer.write_table(pa.table(columns, schema=_SCHEMA))


def read_studies(path: Path, *, home: Path) -> list[Study]:
    root = str(home.resolve())
    shared_labels: dict[Labels, Labels] = {}

    def image(stored: dict[str, str]) -> StudyImage:
        # Joining strings is several times faster than joining paths.
        return StudyImage(os.path.join(root, stored["path"]), View(stored["view"]))  # noqa: PTH118

    def study(row: dict[str, Any]) -> Study:
        labels = tuple(row["labels"])
        row.update(
            labels=shared_labels.setdefault(labels, labels),
            images=tuple(map(image, row["images"])),
            progressions=tuple(map(Progression, row["progressions"])),
            finding_progressions={finding: Progression(value) for finding, value in row["finding_progressions"]},
            sections=dict(row["sections"]),
            extra=dict(row["extra"]),
        )
        return Study(**row)

    with path.open("rb") as stream, damage_reported(path):
        try:
            file = pq.ParquetFile(stream, page_checksum_verification=True)
            batches = file.iter_batches(_ROWS_AT_ONCE, columns=_SCHEMA.names, use_threads=False)
            return [study(row) for batch in batches for row in batch.to_pylist()]
        except (pa.ArrowException, OSError):
            raise RecapError(f"{path} is damaged or cut short. Copy it again, or rerun `recap prepare`.") from None
