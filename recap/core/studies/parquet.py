"""studies.parquet: one row a study."""

import gc
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from itertools import pairwise
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from recap.core.errors import RecapError
from recap.core.files import damage_reported
from recap.core.studies.observations import Labels, Progression
from recap.core.studies.study import Box, Study, StudyImage, View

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
        "finding_labels": pa.map_(pa.string(), pa.int8()),
        "boxes": pa.list_(
            pa.struct({"finding": pa.string(), **dict.fromkeys(("left", "top", "right", "bottom"), pa.float64())})
        ),
    }
)
_ADDED_IN_VERSION_2 = ("finding_labels", "boxes")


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
            columns["boxes"] = [list(map(asdict, boxes)) for boxes in columns["boxes"]]
            for name in ("finding_progressions", "sections", "extra", "finding_labels"):
                columns[name] = [list(mapping.items()) for mapping in columns[name]]
            writer.write_table(pa.table(columns, schema=_SCHEMA))


def read_studies(path: Path, *, home: Path) -> list[Study]:
    root = str(home.resolve())
    with path.open("rb") as stream, damage_reported(path), _collector_paused():
        try:
            file = pq.ParquetFile(stream, page_checksum_verification=True)
            batches = file.iter_batches(_ROWS_AT_ONCE, columns=_SCHEMA.names, use_threads=False)
            return [study for batch in batches for study in _studies(batch, root)]
        except (pa.ArrowException, OSError):
            raise RecapError(f"{path} is damaged or cut short. Copy it again, or rerun `recap prepare`.") from None


def _studies(batch: pa.RecordBatch, root: str) -> list[Study]:
    for name in _ADDED_IN_VERSION_2:
        if name not in batch.schema.names:
            batch = batch.append_column(name, pa.array([[]] * len(batch), _SCHEMA.field(name).type))
    shared: dict[Labels, Labels] = {}
    columns = {name: batch[name].to_pylist() for name in _SCHEMA.names if not pa.types.is_nested(batch[name].type)}
    columns["labels"] = [shared.setdefault(row, row) for row in map(tuple, batch["labels"].to_pylist())]
    columns["progressions"] = [tuple(map(Progression, row)) for row in batch["progressions"].to_pylist()]
    for name in ("sections", "extra", "finding_labels"):
        columns[name] = list(map(dict, _entries(batch[name])))
    columns["boxes"] = [tuple(Box(*box) for box in row) for row in _entries(batch["boxes"])]
    columns["finding_progressions"] = [
        {finding: Progression(value) for finding, value in row} for row in _entries(batch["finding_progressions"])
    ]
    # Joining strings is several times faster than joining paths.
    columns["images"] = [
        tuple(StudyImage(os.path.join(root, path), View(view)) for path, view in row)  # noqa: PTH118
        for row in _entries(batch["images"])
    ]
    return [Study(**dict(zip(columns, row, strict=True))) for row in zip(*columns.values(), strict=True)]


def _entries(column: pa.Array) -> Iterator[list[tuple[Any, ...]]]:
    """Each row of a map, or of a list of structs. Converting the flat fields at once is much the fastest."""
    entries = list(zip(*(field.to_pylist() for field in column.values.flatten()), strict=True))
    return (entries[start:end] for start, end in pairwise(column.offsets.to_pylist()))


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Studies form no cycles, so scanning millions of new objects for some is wasted time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
