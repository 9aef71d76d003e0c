"""Finds files, tells DICOM by content, and reads attributes without pixels."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import BinaryIO

from pydicom import Dataset
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.multival import MultiValue
from pydicom.tag import BaseTag, Tag

from recap.core.images.dicom import dicom_damage_reported, read_to_pixels
from recap.core.images.loading import open_file, starts_as_dicom

Stamp = tuple[str, int, int]  # A file's path, size and time of change.

_IGNORED = frozenset({".ds_store", "thumbs.db", "desktop.ini", "__macosx", ".git"})
_IGNORED_PREFIXES = ("._", ".recap-")  # macOS's resource forks, and our own records.
_TEXT_TYPES = frozenset({"AS", "CS", "DA", "LO", "PN", "SH", "TM", "UI"})
_ONE_ASCII_VALUE = re.compile(rb"[ -<>-\[\]-~]*\0?")  # Without a backslash or a name's `=`.


def files_under(folder: Path) -> Iterator[Path]:
    """In order of name, through links. A folder that cannot be listed is yielded itself, for its reader to report."""
    pending, seen = [(folder, str(folder.resolve()))], set()
    while pending:
        current, place = pending.pop()
        if place in seen:
            continue
        seen.add(place)
        try:
            with os.scandir(current) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError:
            yield current
            continue
        folders = []
        for entry in entries:
            if entry.name.lower() in _IGNORED or entry.name.startswith(_IGNORED_PREFIXES):
                continue
            path, linked = current / entry.name, entry.is_symlink()
            if path.is_dir() if linked else entry.is_dir():
                folders.append((path, str(path.resolve()) if linked else f"{place}{os.sep}{entry.name}"))
            else:
                yield path
        pending += reversed(folders)


def stamp_of(path: Path) -> Stamp:
    try:
        status = path.stat()
    except OSError:
        return str(path), -1, -1  # Its reader will say why.
    return str(path), status.st_size, status.st_mtime_ns


def is_dicom(path: Path) -> bool:
    """Raises RecapError for a file that is missing, empty or unreadable."""
    with open_file(path) as stream:
        return starts_as_dicom(stream)


@contextmanager
def open_dataset(path: Path) -> Iterator[Dataset]:
    """pydicom parses an attribute when it is first used: within the block, it does so silently or with RecapError."""
    with open_to_pixels(path) as (dataset, _):
        yield dataset


@contextmanager
def open_to_pixels(path: Path) -> Iterator[tuple[Dataset, BinaryIO]]:
    """As `open_dataset`, with the file, which stands where the pixels begin."""
    with open_file(path) as stream, dicom_damage_reported(path):
        yield read_to_pixels(stream, path), stream


def text_of(dataset: Dataset, keyword: str) -> str:
    """Blank if absent. Several values are joined by backslashes, as in the file."""
    tag, is_text = _attribute(keyword)
    element = dataset.get_item(tag)
    if element is None:
        return ""
    # pydicom's conversion would take as long as reading the header did.
    if is_text and isinstance(element, RawDataElement) and _ONE_ASCII_VALUE.fullmatch(element.value or b""):
        return (element.value or b"").decode("ascii").strip(" \0")
    value = dataset[tag].value
    if isinstance(value, MultiValue):
        value = "\\".join(map(str, value))
    return "" if value is None else str(value).strip(" \0")


@cache
def _attribute(keyword: str) -> tuple[BaseTag, bool]:
    return Tag(keyword), dictionary_VR(keyword) in _TEXT_TYPES


def code_of(dataset: Dataset, keyword: str) -> tuple[str, str]:
    """The value and the meaning of a code sequence's first item."""
    items = dataset.get(keyword)
    return (text_of(items[0], "CodeValue"), text_of(items[0], "CodeMeaning")) if items else ("", "")
