"""Finds files, tells DICOM by content, and reads attributes without pixels."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydicom import Dataset, dcmread
from pydicom.multival import MultiValue

from recap.core.errors import RecapError
from recap.core.images.dicom import dicom_damage_reported
from recap.core.images.limits import MAX_DICOM_BYTES
from recap.core.images.loading import open_file, starts_as_dicom

_LITTER = frozenset({".ds_store", "thumbs.db", "desktop.ini", "__macosx", ".git"})


def files_under(folder: Path) -> Iterator[Path]:
    """In order of name, through links. A folder that cannot be listed is yielded itself, for its reader to report."""
    pending, seen = [folder], set()
    while pending:
        current = pending.pop()
        if (place := current.resolve()) in seen:
            continue
        seen.add(place)
        try:
            with os.scandir(current) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError:
            yield current
            continue
        kept = [Path(entry) for entry in entries if entry.name.lower() not in _LITTER and entry.name[:2] != "._"]
        folders = {path for path in kept if path.is_dir()}
        yield from (path for path in kept if path not in folders)
        pending += sorted(folders, reverse=True)


def is_dicom(path: Path) -> bool:
    """Raises RecapError for a file that is missing, empty or unreadable."""
    with open_file(path) as stream:
        return starts_as_dicom(stream)


@contextmanager
def open_dataset(path: Path) -> Iterator[Dataset]:
    """pydicom parses an attribute when it is first used: within the block, it does so silently or with RecapError."""
    with open_file(path) as stream, dicom_damage_reported(path):
        if (size := path.stat().st_size) > MAX_DICOM_BYTES:
            raise RecapError(f"{path} has {size:,} bytes; the limit is {MAX_DICOM_BYTES:,}. Export a single image.")
        yield dcmread(stream, stop_before_pixels=True, force=True)


def text_of(dataset: Dataset, keyword: str) -> str:
    """Blank if absent. Several values are joined by backslashes, as in the file."""
    value = dataset.get(keyword)
    if isinstance(value, MultiValue):
        value = "\\".join(map(str, value))
    return "" if value is None else str(value).strip(" \0")


def code_of(dataset: Dataset, keyword: str) -> tuple[str, str]:
    """The value and the meaning of a code sequence's first item."""
    items = dataset.get(keyword)
    return (text_of(items[0], "CodeValue"), text_of(items[0], "CodeMeaning")) if items else ("", "")
