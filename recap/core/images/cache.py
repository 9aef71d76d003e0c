"""One array per image file, computed once and memory-mapped.

A cache is a folder of two files that only grow: `rows.bin`, and `keys.txt` with a line per row. A row counts only once
its key is written, so an interrupted fill keeps what it finished. A key covers the file's path, size and time of
change, so a changed file gets a new row.
"""

import hashlib
import mmap
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
from filelock import FileLock

from recap.core.console import progress
from recap.core.errors import RecapError
from recap.core.files import digest

FORMAT_VERSION = 1
_KEY_LENGTH = 32
_BATCH_SIZE = 16


def _key(path: str) -> str:
    try:
        status = Path(path).stat()
    except OSError as error:
        raise RecapError(f"{path}: {error.strerror}. Restore the image, or run `recap prepare` again.") from None
    identity = f"{path}\0{status.st_size}\0{status.st_mtime_ns}".encode(errors="surrogateescape")
    return hashlib.sha256(identity).hexdigest()[:_KEY_LENGTH]


class ImageCache:
    """`compute` gives a row of `shape` for each path. `recipe` holds all else that the rows depend on."""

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
        folder = root / f"{kind}-v{FORMAT_VERSION}-{digest([recipe, shape])}"
        folder.mkdir(parents=True, exist_ok=True)
        row_bytes = int(np.prod(shape)) * np.dtype(dtype).itemsize
        wanted = {path: _key(path) for path in paths}
        rows_path, keys_path = folder / "rows.bin", folder / "keys.txt"
        with FileLock(folder / "lock"), rows_path.open("ab") as rows, keys_path.open("ab") as keys:
            count = min(rows.tell() // row_bytes, keys.tell() // (_KEY_LENGTH + 1))
            rows.truncate(count * row_bytes)
            keys.truncate(count * (_KEY_LENGTH + 1))
            row_of = {key: row for row, key in enumerate(keys_path.read_text().split())}
            missing = [path for path, key in wanted.items() if key not in row_of]
            with progress(f"Image {kind}", len(missing)) as advance:
                for start in range(0, len(missing), _BATCH_SIZE):
                    batch = missing[start : start + _BATCH_SIZE]
                    rows.write(compute(batch).astype(dtype, copy=False).tobytes())
                    rows.flush()
                    keys.write("".join(f"{wanted[path]}\n" for path in batch).encode())
                    keys.flush()
                    row_of.update({wanted[path]: count + offset for offset, path in enumerate(batch)})
                    count += len(batch)
                    advance(len(batch))
        self._row_of = {path: row_of[key] for path, key in wanted.items()}
        self._rows, self._mapping = np.empty((0, *shape), dtype), None
        if count:
            with rows_path.open("rb") as stored:
                self._mapping = mmap.mmap(stored.fileno(), count * row_bytes, access=mmap.ACCESS_READ)
            self._rows = np.frombuffer(self._mapping, dtype).reshape(count, *shape)

    def read(self, paths: Iterable[str]) -> np.ndarray:
        copied = self._rows[[self._row_of[path] for path in paths]]
        if self._mapping is not None and hasattr(mmap, "MADV_DONTNEED"):
            # The pages stay in the system's file cache, but no longer count as this process's memory.
            self._mapping.madvise(mmap.MADV_DONTNEED)
        return copied
