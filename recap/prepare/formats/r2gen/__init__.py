"""R2Gen's layout, which RECAP shares: annotation.json beside images/."""

import os
from collections.abc import Iterator
from pathlib import Path

from recap.core.errors import RecapError, some_of
from recap.core.files import read_json
from recap.core.studies.corpus import Exclusion
from recap.core.studies.study import SPLITS, StudyImage
from recap.core.tabular.cells import json_fields, json_id, name_key, parse_split
from recap.prepare.formats.r2gen.priors import read_prior_file
from recap.prepare.options import ReaderOptions
from recap.prepare.records import Record, Source

ACCEPTS = frozenset({"images", "priors"})

_SHAPE = '{"train": [{"id": "ID", "report": "TEXT", "image_path": ["FILE"]}], "val": [...], "test": [...]}'
_OWN_FIELDS = frozenset({"id", "report", "imagepath", "subjectid", "split"})


def read(source: Path, options: ReaderOptions) -> Source:
    """`source` is the annotation file or its folder."""
    annotation, priors = _find_annotation(source), options.priors
    image_folder = (options.images or annotation.parent / "images").resolve()
    entries = list(_read_annotation(annotation, image_folder))
    records = [entry for entry in entries if isinstance(entry, Record)]
    notes = {}
    if priors is not None:
        links = read_prior_file(priors)
        listed = {entry.id for entry in entries}
        if links and records and listed.isdisjoint(links):
            raise RecapError(
                f"No id in {priors} ({some_of(links, 2)}) is in {annotation}. Name the priors of this data set."
            )
        notes[f"entries of {priors.name} for studies that are not in {annotation.name}"] = len(links.keys() - listed)
        for record in records:
            record.prior_id, record.progressions = links.get(record.id, (None, None))
        entries += _reference_priors(annotation.with_name("ref_annotation.json"), image_folder, records, listed)
    study_ids = [record.extra["study_id"] for record in records if record.extra.get("study_id")]
    return Source(
        format="r2gen",
        path=annotation,
        image_folder=image_folder,
        records=entries,
        unit="image" if len(set(study_ids)) < len(study_ids) else "study",
        priors="none" if priors is None else f"file:{priors.name}",
        notes=notes,
    )


def _find_annotation(source: Path) -> Path:
    if not source.is_dir():
        return source
    if (source / "annotation.json").exists():
        return source / "annotation.json"
    nested = sorted(path.parent for path in source.glob("*/annotation.json"))
    cure = f"Did you mean {some_of(nested)}?" if nested else "Name the folder that holds it, or the file itself."
    raise RecapError(f"{source} has no annotation.json. {cure}")


def _read_annotation(path: Path, image_folder: Path) -> Iterator[Record | Exclusion]:
    content = read_json(path)
    if not isinstance(content, dict) or not any(map(parse_split, content)):
        raise RecapError(f"{path} is not an R2Gen annotation file. It should look like {_SHAPE}.")
    # A JSON object's order means nothing, so it must not change the corpus.
    for name, rows in sorted(content.items(), key=lambda item: (*SPLITS, None).index(parse_split(item[0]))):
        split = parse_split(name)
        if split is None and isinstance(rows, list):
            raise RecapError(
                f"{path} has a list {name!r}, which is not one of {', '.join(SPLITS)}. Rename or remove it."
            )
        if split is None:
            continue  # A version or a comment.
        if not isinstance(rows, list):
            raise RecapError(f"{path}: {name!r} is not a list. The file should look like {_SHAPE}.")
        for number, row in enumerate(rows, 1):
            yield _record(row, split, image_folder, origin=f"{path.name}, {name} row {number}")
        rows.clear()  # Frees the parsed JSON as we go.


def _record(row: object, split: str, image_folder: Path, *, origin: str) -> Record | Exclusion:
    fields = json_fields(row)
    study_id, report, paths = json_id(fields.get("id")), fields.get("report"), fields.get("imagepath")
    if not isinstance(row, dict) or not study_id:
        return Exclusion(origin, "bad row", "it has no id")
    if "report" not in fields or not isinstance(report, str | None):
        return Exclusion(study_id, "bad row", f"{origin}: report is missing or is not text")
    paths = [paths] if isinstance(paths, str) else paths
    if not isinstance(paths, list) or not all(isinstance(path, str) and path.strip() for path in paths):
        return Exclusion(study_id, "bad row", f"{origin}: image_path is missing or is not a list of files")
    # Joining strings is several times faster than joining paths.
    files = (os.path.join(image_folder, path.strip().replace("\\", "/")) for path in paths)  # noqa: PTH118
    others = {name: value for name, value in row.items() if name_key(name) not in _OWN_FIELDS and value is not None}
    return Record(
        id=study_id,
        origin=origin,
        split=split,
        images=tuple(map(StudyImage, files)),
        report=report or "",
        patient_id=json_id(fields.get("subjectid")) or None,
        extra={name: str(value) for name, value in others.items()},
    )


def _reference_priors(
    path: Path, image_folder: Path, records: list[Record], listed: set[str]
) -> list[Record | Exclusion]:
    """The priors that only ref_annotation.json lists, each in the split of the first study that needs it."""
    needed = {record.prior_id: record.split for record in reversed(records) if record.prior_id not in listed}
    needed.pop(None, None)
    if not needed or not path.is_file():
        return []
    found = [entry for entry in _read_annotation(path, image_folder) if entry.id in needed]
    for entry in found:
        if isinstance(entry, Record):
            entry.split, entry.prior_only = needed[entry.id], True
    return found
