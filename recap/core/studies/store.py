"""A corpus on disk."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from recap.core.errors import RecapError
from recap.core.files import atomic_file, damage_reported, read_versioned, scratch_folder, write_versioned
from recap.core.outputs import FOLDER_RECORD, Output
from recap.core.studies.corpus import Corpus, Exclusion, Provenance
from recap.core.studies.study import SPLITS

FORMAT_VERSION = 2  # Version 1 has no `finding_labels` or `boxes`.

MANIFEST = "corpus.json"
STUDIES = "studies.parquet"
IMAGELESS_REPORTS = "imageless_reports.json"
LEFT_OUT = "left_out.json"
UNPACKED_IMAGES = "unpacked_images"


def split_counts(corpus: Corpus) -> dict[str, dict[str, int]]:
    counts = {}
    for split in SPLITS:
        studies = corpus.split(split)
        counts[split] = {
            "studies": len(studies),
            "patients": len({study.patient_id for study in studies}),
            "follow_ups": sum(study.prior_id is not None for study in studies),
            "prior_only": sum(study.prior_only and study.split == split for study in corpus.studies),
        }
    return counts


def save_corpus(corpus: Corpus, folder: Path) -> None:
    """Write the corpus's files into `folder`, leaving its other files alone."""
    _write(corpus, Path(folder), home=Path(folder))


def check_replaceable(folder: Path, *, overwrite: bool = False) -> None:
    """Raise unless `folder` is new, empty or a corpus as recap wrote it."""
    _output(folder, overwrite=overwrite).check()


def check_same_source(folder: Path, format_name: str, source: Path, *, as_typed: bool = False) -> None:
    """Raise if `folder` is a corpus of another data set.

    `source` is a provenance's, or else `as_typed` by the user, who may name any folder above the data set.
    """
    stored = _stored_provenance(folder)
    if stored is None:
        return
    places = (Path(stored.get("source", "")).resolve(), source.resolve())
    outer, inner = sorted(places, key=lambda place: len(place.parts))
    same_place = inner.is_relative_to(outer) if as_typed else outer in (inner, inner.is_file() and inner.parent)
    if not (same_place and stored.get("format") == format_name):
        what = " ".join(filter(None, (stored.get("format"), stored.get("source"))))
        raise RecapError(f"{folder} is a corpus of something else ({what}). Name another path, or pass --overwrite.")


def _stored_provenance(folder: Path) -> dict[str, Any] | None:
    with suppress(RecapError, KeyError, TypeError, ValueError):
        return dict(read_versioned(folder / MANIFEST, version=FORMAT_VERSION)["provenance"])
    return None


def _is_unrecorded(folder: Path) -> bool:
    """`save_corpus` leaves the gate no record, and nor did the first release. There the manifest vouches for us."""
    return not (folder / FOLDER_RECORD).exists() and _stored_provenance(folder) is not None


def _output(folder: Path, *, overwrite: bool) -> Output:
    return Output(folder, "corpus", overwrite or _is_unrecorded(folder))


@contextmanager
def unpacking_place(folder: Path) -> Iterator[Path]:
    """Where images can wait, on the disk of the corpus `folder`, until `replace_corpus` moves them in."""
    with scratch_folder(Path(f"{folder.resolve()}.unpacked")) as waiting:
        yield waiting / UNPACKED_IMAGES


def replace_corpus(
    corpus: Corpus,
    folder: Path,
    *,
    unpacked: Path | None = None,
    documents: Mapping[str, Mapping[str, object]] | None = None,
    overwrite: bool = False,
) -> None:
    """Like `save_corpus`, but through the gate, so that only a corpus's own files are ever replaced.

    `unpacked` is an `unpacking_place`, used or not. `documents` are further JSON files, by name.
    """
    unrecorded = _is_unrecorded(folder)
    with _output(folder, overwrite=overwrite).folder() as scratch:
        home = folder
        if unpacked is not None and unpacked.is_dir():
            unpacked.rename(scratch / UNPACKED_IMAGES)
            home = unpacked.parent
            faults = [replace(e, detail=e.detail.replace(f"{home}{os.sep}", "")) for e in corpus.exclusions]
            corpus = replace(corpus, exclusions=faults)
        _write(corpus, scratch, home=home)
        for name, content in (documents or {}).items():
            write_versioned(scratch / name, content, version=FORMAT_VERSION)
    if unrecorded and LEFT_OUT not in (documents or {}):
        (folder / LEFT_OUT).unlink(missing_ok=True)


def load_corpus(folder: Path) -> Corpus:
    from recap.core.studies.parquet import read_studies

    folder = Path(folder)
    _check_is_corpus(folder)
    manifest = read_versioned(folder / MANIFEST, version=FORMAT_VERSION)
    with damage_reported(folder / MANIFEST):
        provenance = Provenance(**{**manifest["provenance"], "findings": tuple(manifest["provenance"]["findings"])})
        exclusions = [Exclusion(**exclusion) for exclusion in manifest["exclusions"]]
        content_hash, entities = manifest["content_hash"], tuple(manifest["spatial_entities"])
    for name in (STUDIES, IMAGELESS_REPORTS):
        if not (folder / name).is_file():
            raise RecapError(f"{folder} has no {name}. Copy the whole corpus again, or rerun `recap prepare`.")
    with damage_reported(folder / IMAGELESS_REPORTS):
        imageless = dict(read_versioned(folder / IMAGELESS_REPORTS, version=FORMAT_VERSION)["reports"])
    studies = read_studies(folder / STUDIES, home=folder)
    corpus = Corpus(
        studies=studies,
        provenance=provenance,
        exclusions=exclusions,
        imageless_training_reports=imageless,
        spatial_entities=entities,
    )
    if corpus.content_hash != content_hash:
        raise RecapError(
            f"{folder} is damaged or was edited: its studies do not match the content hash in {MANIFEST}. "
            "Copy it again, or rerun `recap prepare`."
        )
    return corpus


def _write(corpus: Corpus, folder: Path, *, home: Path) -> None:
    """Images under `home` will lie in the corpus."""
    from recap.core.studies.parquet import write_studies

    manifest: dict[str, Any] = {
        "content_hash": corpus.content_hash,
        "provenance": asdict(corpus.provenance),
        "counts": split_counts(corpus),
        "exclusion_counts": dict(Counter(exclusion.reason for exclusion in corpus.exclusions)),
        "exclusions": [asdict(exclusion) for exclusion in corpus.exclusions],
        "spatial_entities": corpus.spatial_entities,
    }
    with atomic_file(folder / STUDIES) as scratch:
        write_studies(corpus.studies, scratch, home=home)
    reports = dict(corpus.imageless_training_reports)
    # The lowest version that holds the corpus, so that every release that can read it does.
    version = FORMAT_VERSION if any(study.finding_labels or study.boxes for study in corpus.studies) else 1
    write_versioned(folder / IMAGELESS_REPORTS, {"reports": reports}, version=version)
    write_versioned(folder / MANIFEST, manifest, version=version)


def _check_is_corpus(folder: Path) -> None:
    if (folder / MANIFEST).is_file():
        return
    if not folder.exists():
        raise RecapError(f"{folder} does not exist. Check the path, or make a corpus with `recap prepare`.")
    if not folder.is_dir():
        raise RecapError(f"{folder} is a file, and a corpus is a folder. Name the folder that `recap prepare` wrote.")
    if (folder / "corpus" / MANIFEST).is_file():
        cure = f"Did you mean {folder / 'corpus'}?"
    elif (folder / "annotation.json").is_file():
        cure = f"It looks like a raw data set: run `recap prepare r2gen {folder} --out CORPUS` first."
    elif any((folder / name).is_dir() for name in ("model", "stage1", "stage2")):
        cure = "It looks like a run: name the corpus that it was trained on."
    else:
        cure = "Name a folder that `recap prepare` wrote."
    raise RecapError(f"{folder} is not a corpus (it has no {MANIFEST}). {cure}")


def cache_folder(corpus: Path) -> Path | None:
    """Where runs share their image caches. None if the corpus is read-only."""
    return corpus / "cache" if os.access(corpus, os.W_OK) else None
