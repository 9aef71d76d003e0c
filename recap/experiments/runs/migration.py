"""Migrates the step records of a run of the first release, which knew images by their sizes and outputs not at all."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from recap.core.files import digest
from recap.core.studies.corpus import Corpus
from recap.experiments.runs.folder import StepRecord


def is_legacy(record: StepRecord | None) -> bool:
    return record is not None and "images" in record.inputs


def _sizes(paths: list[str | None]) -> str:
    sizes = (Path(path).stat().st_size if path and Path(path).is_file() else 0 for path in paths)
    return hashlib.sha256(b"".join(size.to_bytes(8) for size in sizes)).hexdigest()[:16]


def has_newer_images(corpus: Corpus, record_file: Path) -> bool:
    """Than the record. They were then changed, or merely copied."""
    recorded = record_file.stat().st_mtime
    paths = (Path(image.path) for study in corpus.studies for image in study.images)
    return any(path.is_file() and path.stat().st_mtime > recorded for path in paths)


def migrated(record: StepRecord, corpus: Corpus, contents: Mapping[str, Any]) -> StepRecord | None:
    """The record with today's `contents`, if all that it knew of the corpus still holds."""
    then = {
        "corpus": corpus.content_hash,
        "images": _sizes([study.image for study in corpus.studies]),
        "lateral images": _sizes([study.lateral for study in corpus.studies]),
        "study times": digest([study.time for study in corpus.studies]),
    }
    if any(record.inputs.get(key, value) != value for key, value in then.items()):
        return None
    return replace(record, inputs={**contents, **{k: v for k, v in record.inputs.items() if k not in then}})
