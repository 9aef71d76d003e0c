"""One array per image, computed once and memory-mapped.

A cache is a folder of two files: `rows.bin`, and `keys.txt` with a line per row, which holds the digest of the image's
content and a checksum of the row. A row counts only if it matches its line. Both files grow, or are replaced whole by
`prune_caches`, so a row never changes under a process that is reading it.
"""

import mmap
import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
from filelock import BaseFileLock, FileLock
from xxhash import xxh3_64_hexdigest

from recap.core.console import note, progress
from recap.core.errors import RecapError
from recap.core.files import atomic_file, content_digests, digest, make_folder, remove
from recap.core.processes import is_main_process, map_batches, on_main_process, process_count, wait_for_everyone

FORMAT_VERSION = 2
_FOLDER = re.compile(r".+-v(?P<version>\d+)-[0-9a-f]{16}(?:-(?P<row_bytes>\d+))?")
_ROWS, _KEYS, _LOCK = "rows.bin", "keys.txt", "lock"
_KEY_LENGTH = 16
_BATCH_SIZE = 16


def _line(key: bytes, row: bytes) -> bytes:
    return b"%s %s\n" % (key, xxh3_64_hexdigest(row, seed=int(key, 16)).encode())


_LINE_LENGTH = len(_line(b"0" * _KEY_LENGTH, b""))


def _keys(root: Path, paths: Iterable[str | Path]) -> list[bytes]:
    """Empty for a file that cannot be read."""
    return [key.encode() for key in content_digests([Path(path) for path in paths], root)]


def _open_private(path: Path) -> BinaryIO:
    return open(path, "a+b", opener=lambda name, flags: os.open(name, flags, 0o600))


class _Store:
    """One cache's files. Hold its `lock` while using it."""

    def __init__(self, folder: Path, row_bytes: int) -> None:
        self.folder, self.row_bytes = folder, row_bytes
        self.rows, self.keys = folder / _ROWS, folder / _KEYS
        self.lock: BaseFileLock = FileLock(folder / _LOCK, mode=0o600)

    def lines(self) -> list[bytes]:
        """One for each row, once both files are cut to what they both hold whole."""
        with _open_private(self.rows) as rows, _open_private(self.keys) as keys:
            count = min(rows.tell() // self.row_bytes, keys.tell() // _LINE_LENGTH)
            rows.truncate(count * self.row_bytes)
            keys.truncate(count * _LINE_LENGTH)
            keys.seek(0)
            return [keys.read(_LINE_LENGTH) for _ in range(count)]

    def intact_rows(self, lines: Sequence[bytes], wanted: set[bytes]) -> dict[bytes, int]:
        """Where the rows of these keys lie, as far as they match their checksums."""
        found = {}
        with self.rows.open("rb") as rows:
            for position, line in enumerate(lines):
                if (key := line[:_KEY_LENGTH]) in wanted:
                    rows.seek(position * self.row_bytes)
                    if _line(key, rows.read(self.row_bytes)) == line:
                        found[key] = position
        return found

    def append(self, new: Iterable[tuple[bytes, bytes]]) -> None:
        """Each key with its row. An interruption keeps those that were finished."""
        with _open_private(self.keys) as keys, _open_private(self.rows) as rows:
            for key, row in new:
                rows.write(row)
                keys.write(_line(key, row))
                rows.flush()
                keys.flush()
            os.fsync(rows.fileno())
            os.fsync(keys.fileno())

    def keep_only(self, wanted: set[bytes]) -> None:
        for scratch in self.folder.glob(".*.partial"):  # Of a pruning that was killed.
            remove(scratch)
        lines = self.lines()
        keys = {line[:_KEY_LENGTH] for line in lines}
        if keys <= wanted and len(keys) == len(lines):
            return
        kept = sorted(self.intact_rows(lines, wanted).values())
        # The rows are replaced first: until the keys follow, they show that there is still something to prune.
        with atomic_file(self.rows) as scratch, scratch.open("wb") as pruned, self.rows.open("rb") as rows:
            for position in kept:
                rows.seek(position * self.row_bytes)
                pruned.write(rows.read(self.row_bytes))
        with atomic_file(self.keys) as scratch:
            scratch.write_bytes(b"".join(lines[position] for position in kept))


def _usable_stores(root: Path) -> list[_Store]:
    """Deletes the caches of other formats, of which nobody could tell whose images they hold."""
    stores = []
    for folder in root.glob("*/"):
        if name := _FOLDER.fullmatch(folder.name):
            if int(name["version"]) == FORMAT_VERSION and name["row_bytes"]:
                stores.append(_Store(folder, int(name["row_bytes"])))
            else:
                with suppress(FileNotFoundError):  # Another process may be deleting it too.
                    remove(folder)
    return stores


def prune_caches(cache_folder: Path, keep_paths: Iterable[str | Path]) -> None:
    """Erase from every cache in the folder all that does not come from these files as they are now."""
    if stores := _usable_stores(cache_folder):
        wanted = set(_keys(cache_folder, keep_paths))
        for store in stores:
            with store.lock:
                store.keep_only(wanted)


def _fill(
    store: _Store, keys: Sequence[bytes], rows_of: Callable[[Sequence[bytes]], list[tuple[bytes, bytes]]], title: str
) -> tuple[dict[bytes, int], int]:
    """Compute the rows that the store lacks. Returns where each key's row lies, and how many rows there are."""

    def survey() -> tuple[dict[bytes, int], int]:
        lines = store.lines()
        intact = store.intact_rows(lines, set(keys))
        if damaged := {line[:_KEY_LENGTH] for line in lines}.intersection(keys) - intact.keys():
            note(f"{store.rows} is damaged: computing {len(damaged):,} of its rows again.")
        return intact, len(lines)

    def computed() -> Iterator[tuple[bytes, bytes]]:
        span = _BATCH_SIZE * process_count()
        with progress(title, len(missing)) as advance:
            for start in range(0, len(missing), span):
                for batch in map_batches(rows_of, missing[start : start + span], _BATCH_SIZE):
                    yield from batch
                    advance(len(batch))

    row_of, count = on_main_process(survey)
    missing = [key for key in keys if key not in row_of]
    if is_main_process():
        store.append(computed())
    else:
        deque(computed(), maxlen=0)
    wait_for_everyone()
    return row_of | {key: position for position, key in enumerate(missing, count)}, count + len(missing)


class ImageCache:
    """An on-disk cache of pixels or features, keyed by each image's content.

    `compute` gives a row of `shape` for each path. `recipe` holds all else that the rows depend on.
    Several processes open a cache together: they share the computing, and the first writes what one alone would.
    """

    def __init__(
        self,
        root: Path,
        paths: Iterable[str],
        *,
        kind: str,
        recipe: object,
        shape: tuple[int, ...],
        dtype: type[np.generic],
        compute: Callable[[Sequence[str]], np.ndarray],
    ) -> None:
        paths = list(paths)
        key_of = dict(zip(paths, on_main_process(lambda: _keys(root, paths)), strict=True))
        path_of = {key: path for path, key in key_of.items()}
        if b"" in path_of:
            raise RecapError(
                f"{path_of[b'']} is missing or cannot be read. Restore the image, or run `recap prepare` again."
            )

        row_bytes = int(np.prod(shape)) * np.dtype(dtype).itemsize
        identity = digest([recipe, shape, np.dtype(dtype).str])
        store = _Store(root / f"{kind}-v{FORMAT_VERSION}-{identity}-{row_bytes}", row_bytes)

        def rows_of(keys: Sequence[bytes]) -> list[tuple[bytes, bytes]]:
            rows = compute([path_of[key] for key in keys]).astype(dtype, copy=False).reshape(len(keys), *shape)
            return [(key, row.tobytes()) for key, row in zip(keys, rows, strict=True)]

        self._rows, self._mapping = np.empty((0, *shape), dtype), None
        with ExitStack() as held:
            if is_main_process():
                _usable_stores(root)
                make_folder(store.folder)
                held.enter_context(store.lock)
            row_of, count = _fill(store, list(path_of), rows_of, f"Image {kind}")
            if count:
                with store.rows.open("rb") as stored:
                    self._mapping = mmap.mmap(stored.fileno(), count * row_bytes, access=mmap.ACCESS_READ)
                self._rows = np.frombuffer(self._mapping, dtype).reshape(count, *shape)
            wait_for_everyone()  # No pruning may replace the file before all have mapped it.
        self._row_of = {path: row_of[key] for path, key in key_of.items()}

    def read(self, paths: Iterable[str]) -> np.ndarray:
        copied = self._rows[[self._row_of[path] for path in paths]]
        if self._mapping is not None and hasattr(mmap, "MADV_DONTNEED"):
            # The pages stay in the system's file cache, but no longer count as this process's memory.
            self._mapping.madvise(mmap.MADV_DONTNEED)
        return copied
