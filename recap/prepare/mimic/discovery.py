"""Finding a download's parts, wherever wget, the browser or unzip left them, without walking its images."""

import os
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

MAX_DEPTH = 5  # wget leaves a release at physionet.org/files/mimic-cxr-jpg/2.1.0.

_PATIENT_GROUP = re.compile(r"p\d\d")
_RELATED = re.compile(r"mimic.?cxr|physionet\.org$|reports?$|jpg$", re.IGNORECASE)


def subfolders(folder: Path) -> list[Path]:
    try:
        with os.scandir(folder) as entries:
            return sorted(Path(each) for each in entries if each.is_dir() and not each.name.startswith((".", "__")))
    except OSError:
        return []


def folders_below(folder: Path) -> Iterator[Path]:
    """`folder` and those in it, nearest first, down to but not into the patients' folders."""
    level = [folder]
    for _ in range(MAX_DEPTH + 1):
        yield from level
        level = [each for parent in level for each in subfolders(parent) if not _PATIENT_GROUP.fullmatch(each.name)]


def folders_around(folder: Path) -> Iterator[Path]:
    """Those below `folder`, then its two parents and those of their folders that are named after MIMIC-CXR."""
    folder = folder.resolve()
    yield from folders_below(folder)
    for inner, parent in zip((folder, *folder.parents), folder.parents[:2], strict=False):
        yield parent
        related = (each for each in subfolders(parent) if each != inner and _RELATED.match(each.name))
        yield from chain.from_iterable(map(folders_below, related))


def holds_patients(folder: Path, pattern: str) -> bool:
    """Whether `folder` is the root of p10/p10000032/`pattern`, judging by each group's first patients."""
    groups = (each for each in subfolders(folder) if _PATIENT_GROUP.fullmatch(each.name))
    return any(any(patient.glob(pattern)) for group in groups for patient in subfolders(group)[:3])


def find_files(source: Path, pattern: str) -> list[Path]:
    """`source` itself if it is a file, else the files that match in the nearest folder below it that has any."""
    if source.is_file():
        return [source]
    return next(filter(None, (sorted(folder.glob(pattern)) for folder in folders_below(source))), [])
