"""Reads the headers of many files, in several processes, and decodes no pixels."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from recap.core.console import note, progress
from recap.core.errors import RecapError
from recap.core.images.dicom import check_pixels
from recap.core.images.loading import check_image
from recap.core.studies.views import view_in_name
from recap.dicom.files import is_dicom, open_to_pixels, stamp_of
from recap.dicom.header import Header, header_from
from recap.dicom.header_cache import open_cache
from recap.dicom.kinds import Kind
from recap.dicom.workers import parallel_map

_FILES_A_PROCESS = 500  # Fewer would not repay its start.
_FILES_A_TASK = 64


@dataclass(frozen=True, slots=True)
class UnreadableFile:
    """A file that is empty, damaged or unsupported."""

    path: str
    reason: str  # One of a few, for counting.
    error: str
    header: Header | None = None  # Of a radiograph whose pixels alone are at fault: it still tells of a visit.


def scan(files: Iterable[Path], cache: Path | None = None, *, pictures: bool = False) -> list[Header | UnreadableFile]:
    """An entry for each file. One that is not DICOM has a bare header; with `pictures`, it must be a PNG or JPEG."""
    stamps = list(map(stamp_of, files))
    with open_cache(cache) as (known, remember):
        entries: dict[str, Header | UnreadableFile] = {stamp[0]: known[stamp] for stamp in stamps if stamp in known}
        if entries:
            note(f"The headers of {len(entries):,} of {len(stamps):,} files were read before.")
        unread = [stamp for stamp in stamps if stamp not in known]
        with (
            progress("Reading headers", len(stamps), done=len(entries)) as advance,
            parallel_map(processes=len(unread) // _FILES_A_PROCESS, chunksize=_FILES_A_TASK) as map_,
        ):
            read = map_(partial(_read, pictures=pictures), [stamp[0] for stamp in unread])
            for stamp, entry in zip(unread, read, strict=True):
                entries[stamp[0]] = entry
                if isinstance(entry, Header):  # A fault may pass, as a network's does.
                    remember(stamp, entry)
                advance()
    return [entries[stamp[0]] for stamp in stamps]


def _read(name: str, *, pictures: bool) -> Header | UnreadableFile:
    path, reason, radiograph = Path(name), "file empty or unreadable", None
    try:
        if not is_dicom(path):
            if pictures:
                check_image(path)
            return Header(path=name, view=view_in_name(path))
        reason = "file with a damaged DICOM header"
        with open_to_pixels(path) as (dataset, stream):
            header = header_from(dataset, path)
            if header.kind is Kind.RADIOGRAPH:
                reason, radiograph = "radiograph cut short or unreadable", header
                check_pixels(dataset, stream, path)
    except RecapError as error:
        return UnreadableFile(name, reason, str(error), radiograph)
    return header
