"""Reads the header of every file under a folder, in several processes, and decodes no pixels."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Generator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path

from recap.core.console import note, progress
from recap.core.dicom.files import files_under, is_dicom, open_to_pixels
from recap.core.dicom.header import Header, header_from
from recap.core.dicom.kinds import Kind
from recap.core.errors import RecapError
from recap.core.images.dicom import check_pixels
from recap.core.readers.hospital.header_cache import open_cache, stamp_of
from recap.core.studies.corpus import Exclusion

_FILES_A_PROCESS = 500  # Fewer would not repay its start.
_MOST_PROCESSES = 8
_FILES_A_TASK = 64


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
            closing(_read_all([stamp[0] for stamp in unread])) as results,
        ):
            for stamp, entry in zip(unread, results, strict=True):
                entries[stamp[0]] = entry
                if isinstance(entry, Header):  # A fault may pass, as a network's does.
                    remember(stamp, entry)
                advance()
    return [entries[stamp[0]] for stamp in stamps]


def _read_all(paths: Sequence[str]) -> Generator[Header | Exclusion, None, None]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    processes = min(cores, _MOST_PROCESSES, len(paths) // _FILES_A_PROCESS)
    if processes < 2:
        yield from map(_read, paths)
        return
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), initializer=_follow_parent)
    try:
        yield from pool.map(_read, paths, chunksize=_FILES_A_TASK)
    finally:
        pool.shutdown(cancel_futures=True)


def _follow_parent() -> None:
    """The parent answers Ctrl-C. If it is killed, a worker would otherwise wait for tasks for ever."""

    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()


def _read(name: str) -> Header | Exclusion:
    path, reason = Path(name), "file empty or unreadable"
    try:
        if not is_dicom(path):
            return Header(path=name)
        reason = "file with a damaged DICOM header"
        with open_to_pixels(path) as (dataset, stream):
            header = header_from(dataset, path)
            if header.kind is Kind.RADIOGRAPH:
                reason = "radiograph cut short or unreadable"
                check_pixels(dataset, stream, path)
    except RecapError as error:
        return Exclusion(name, reason, str(error))
    return header
