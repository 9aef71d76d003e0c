"""A corpus on disk."""

import os
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from recap.core.errors import RecapError
from recap.core.files import atomic_file, atomic_folder, damage_reported, read_versioned, remove, write_versioned
from recap.core.studies.corpus import Corpus, Exclusion, Provenance
from recap.core.studies.study import SPLITS

FORMAT_VERSION = 1

MANIFEST = "corpus.json"
STUDIES = "studies.parquet"
IMAGELESS_REPORTS = "imageless_reports.json"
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


def check_replaceable(folder: Path) -> None:
    """Raise unless `folder` is new, empty or a corpus."""
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return
    try:
        # A corpus.json alone may be a stranger's. Ours, even damaged, lies beside the studies or names its version.
        if not ((folder / MANIFEST).is_file() and (folder / STUDIES).is_file()):
            read_versioned(folder / MANIFEST, version=FORMAT_VERSION)
    except RecapError:
        raise RecapError(f"{folder} exists and is not a corpus. Name a new or empty folder.") from None


@contextmanager
def unpacking_place(folder: Path) -> Iterator[Path]:
    """Where images can wait, on the disk of the corpus `folder`, until `replace_corpus` moves them in."""
    folder = folder.resolve()
    waiting = folder.with_name(f".{folder.name}.{os.getpid()}.unpacked")
    try:
        yield waiting / UNPACKED_IMAGES
    finally:
        remove(waiting)


def replace_corpus(corpus: Corpus, folder: Path, *, unpacked: Path | None = None) -> None:
    """Like `save_corpus`, but all files change at once or not at all, and only a corpus is ever replaced.

    `unpacked` is an `unpacking_place`, used or not.
    """
    check_replaceable(folder)
    with atomic_folder(folder, marker=STUDIES if (folder / STUDIES).is_file() else MANIFEST) as scratch:
        if folder.exists():
            # Links carry the stages' caches over at no cost, and leave the old folder whole until the swap.
            shutil.copytree(folder, scratch, symlinks=True, copy_function=_link_or_copy, dirs_exist_ok=True)
        home = folder
        if unpacked is not None and unpacked.is_dir():
            remove(scratch / UNPACKED_IMAGES)
            unpacked.rename(scratch / UNPACKED_IMAGES)
            home = unpacked.parent
            faults = [replace(e, detail=e.detail.replace(f"{home}{os.sep}", "")) for e in corpus.exclusions]
            corpus = replace(corpus, exclusions=faults)
        _write(corpus, scratch, home=home)


def load_corpus(folder: Path) -> Corpus:
    from recap.core.studies.parquet import read_studies

    folder = Path(folder)
    _check_is_corpus(folder)
    manifest = read_versioned(folder / MANIFEST, version=FORMAT_VERSION)
    with damage_reported(folder / MANIFEST):
        provenance = Provenance(**{**manifest["provenance"], "findings": tuple(manifest["provenance"]["findings"])})
        exclusions = [Exclusion(**exclusion) for exclusion in manifest["exclusions"]]
        content_hash, entities = manifest["content_hash"], tuple(manifest.get("spatial_entities", ()))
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
    write_versioned(folder / IMAGELESS_REPORTS, {"reports": reports}, version=FORMAT_VERSION)
    write_versioned(folder / MANIFEST, manifest, version=FORMAT_VERSION)


def _link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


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
