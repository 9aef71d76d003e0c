"""Reads the header of every file under a folder, in several processes, and decodes no pixels."""

from dataclasses import dataclass
from pathlib import Path

from recap.core.console import note, progress
from recap.core.errors import RecapError
from recap.core.images.dicom import check_pixels
from recap.core.studies.corpus import Exclusion
from recap.dicom.files import files_under, is_dicom, open_to_pixels, stamp_of
from recap.dicom.header import Header, header_from
from recap.dicom.header_cache import open_cache
from recap.dicom.kinds import Kind
from recap.dicom.workers import parallel_map

_FILES_A_PROCESS = 500  # Fewer would not repay its start.
_FILES_A_TASK = 64


@dataclass(frozen=True, kw_only=True)
class LostRadiograph(Exclusion):
    """Its pixels are damaged, but its header still tells of a visit."""

    header: Header


def scan(folder: Path, cache: Path | None) -> list[Header | Exclusion]:
    """In order of name. A file that is not DICOM has a bare header; a radiograph's pixels are all there."""
    stamps = [stamp_of(path) for path in files_under(folder)]
    with open_cache(cache) as (known, remember):
        entries: dict[str, Header | Exclusion] = {stamp[0]: known[stamp] for stamp in stamps if stamp in known}
        if entries:
            note(f"The headers of {len(entries):,} of {len(stamps):,} files were read before.")
        unread = [stamp for stamp in stamps if stamp not in known]
        with (
            progress("Reading headers", len(stamps), done=len(entries)) as advance,
            parallel_map(processes=len(unread) // _FILES_A_PROCESS, calls_a_task=_FILES_A_TASK) as spread,
        ):
            for stamp, entry in zip(unread, spread(_read, [stamp[0] for stamp in unread]), strict=True):
                entries[stamp[0]] = entry
                if isinstance(entry, Header):  # A fault may pass, as a network's does.
                    remember(stamp, entry)
                advance()
    return [entries[stamp[0]] for stamp in stamps]


def _read(name: str) -> Header | Exclusion:
    path, reason = Path(name), "file empty or unreadable"
    radiograph: Header | None = None
    try:
        if not is_dicom(path):
            return Header(path=name)
        reason = "file with a damaged DICOM header"
        with open_to_pixels(path) as (dataset, stream):
            header = header_from(dataset, path)
            if header.kind is Kind.RADIOGRAPH:
                radiograph = header
                check_pixels(dataset, stream, path)
    except RecapError as error:
        if radiograph:
            return LostRadiograph(name, "radiograph cut short or unreadable", str(error), header=radiograph)
        return Exclusion(name, reason, str(error))
    return header
