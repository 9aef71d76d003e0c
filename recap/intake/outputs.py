"""Where drafts are written: under safe names, and never over an input."""

import re
from collections.abc import Iterable, Mapping
from itertools import count
from pathlib import Path

from recap.core.dicom.header import Header
from recap.core.errors import RecapError
from recap.core.files import atomic_file


class Outputs:
    def __init__(self, inputs: Iterable[Path]) -> None:
        self._inputs = {_identity(path) for path in inputs if path.exists()}
        self._stems: set[str] = set()

    def check(self, path: Path) -> None:
        if path.exists() and _identity(path) in self._inputs:
            raise RecapError(f"{path} is one of the inputs. Give --out another name.")
        if path.exists() and not (path.is_file() or path.is_dir()):  # It would be replaced, not written to.
            raise RecapError(f"{path} is a device or a pipe. Omit --out, and redirect the output.")

    def write(self, out: Path, contents: Mapping[str, bytes]) -> list[Path]:
        """`contents` is by suffix. The first goes to `out`, and its companions beside it."""
        paths = [out, *(out.with_name(out.stem + suffix) for suffix in list(contents)[1:])]
        for path in paths:
            self.check(path)
        for path, content in reversed(list(zip(paths, contents.values(), strict=True))):  # What is referred to, first.
            with atomic_file(path) as scratch:
                scratch.write_bytes(content)
        return paths

    def write_in(self, folder: Path, study: Header, contents: Mapping[str, bytes]) -> list[Path]:
        """Named after the study's UID, or without one after its file."""
        name = re.sub(r"[^A-Za-z0-9._-]+", "_", study.study_uid or Path(study.path).stem).strip("._-")[:80] or "study"
        stems = (name if number == 1 else f"{name}-{number}" for number in count(1))
        stem = next(stem for stem in stems if stem.lower() not in self._stems)
        self._stems.add(stem.lower())
        return self.write(folder / f"{stem}.draft{next(iter(contents))}", contents)


def earlier_drafts(out: Path) -> list[Path]:
    """What the same command left there before."""
    return list(out.glob("*.draft.*")) if out.is_dir() else [out] if out.suffix == ".jsonl" else []


def _identity(path: Path) -> tuple[int, int]:
    """The same through links, and in any letter case."""
    status = path.stat()
    return status.st_dev, status.st_ino
