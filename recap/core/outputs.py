"""The gate through which every command writes: it replaces only what recap wrote for the same thing.

What recap wrote is known by hashes, in a hidden ledger beside a file or in a hidden record within a folder. Either is
written before the content, so a process that is killed between the two leaves nothing unaccounted for.
"""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path

from recap.core.errors import RecapError, some_of
from recap.core.files import (
    atomic_file,
    digest,
    digest_file,
    files_under,
    make_folder,
    read_versioned,
    require_file_name,
    scratch_folder,
    seal_folder,
    write_versioned,
)

LEDGER = ".recap-outputs"
FOLDER_RECORD = ".recap-folder.json"
FORMAT_VERSION = 1
_CURE = "Name another path, or pass --overwrite."


class Output:
    """A file or folder that a command is to write.

    Args:
        path: Where.
        subject: What the output is of, such as "labels of reports.csv". Only its hash is stored.
        overwrite: Replace what is in the way, whoever wrote it. Other files in a folder are kept even so.
    """

    def __init__(self, path: Path, subject: str, overwrite: bool = False) -> None:
        self.path = path
        self.overwrite = overwrite
        self._subject = digest(subject)
        self._appended: hashlib._Hash | None = None

    def check(self) -> None:
        """Refuse, before any work, unless the path is free or holds unchanged what recap wrote for this subject."""
        if not self.path.is_dir():
            require_file_name(self.path)
        if not self.overwrite and (obstacle := self._folder_obstacle() if self.path.is_dir() else self._obstacle()):
            raise RecapError(f"{obstacle} {_CURE}")

    def is_written(self) -> bool:
        """Whether the path holds, whole and unchanged, what recap wrote for this subject."""
        if self.path.is_dir():
            record = self._record()
            whole = all(len(digests) == 1 and self._holds(name, digests) for name, digests in record.files.items())
            return record.subject == self._subject and record.finished and whole
        return self.path.is_file() and (self._subject, digest_file(self.path)) in _entries(self.path)

    def write_text(self, text: str) -> None:
        self.write_bytes(text.encode())

    def write_bytes(self, content: bytes) -> None:
        with self.file() as scratch:
            scratch.write_bytes(content)

    @contextmanager
    def file(self) -> Iterator[Path]:
        """Yield a scratch path that becomes the file only if the block completes."""
        require_file_name(self.path)
        self.check()
        with atomic_file(self.path) as scratch:
            yield scratch
            self.check()  # The block may have taken hours.
            self._enter(digest_file(scratch))
        self._appended = None

    def adopt(self, names: Iterable[str] = ()) -> None:
        """Enter as recap's own a file, or these files of a folder, of which an older record shows that they are."""
        if self.path.is_file():
            self._enter(digest_file(self.path))
        elif self.path.is_dir() and self._record().subject is None:
            _FolderRecord(self._subject, {name: [digest_file(self.path / name)] for name in names}).save(self.path)

    def discard(self) -> None:
        """Delete the file if it is recap's own and unchanged."""
        if self.is_written():
            self.path.unlink()

    def lines(self) -> list[str]:
        """The whole lines that recap wrote for this subject; none if the file is anything else."""
        return self._own_lines().decode().split("\n")[:-1]

    def append_line(self, line: str) -> None:
        """Add a line to `lines()`, durably. To start afresh, first write the empty text."""
        if self._appended is None:
            self.write_bytes(kept := self._own_lines())
            self._appended = hashlib.sha256(kept)
        content = line.removesuffix("\n").encode() + b"\n"
        self._appended.update(content)
        self._enter(self._appended.hexdigest()[:16])
        _append(self.path, content)

    @contextmanager
    def folder(self) -> Iterator[Path]:
        """Yield a scratch folder whose files replace recap's own only if the block completes.

        The user's files are never moved, so no crash can lose them.
        """
        if self.path.exists() and not self.path.is_dir():
            raise RecapError(f"{self.path} is a file. Name a new or empty folder.")
        self.check()
        with scratch_folder(self.path.resolve()) as scratch:
            yield scratch
            (scratch / FOLDER_RECORD).unlink(missing_ok=True)
            seal_folder(scratch)
            new = {name: [digest_file(path)] for name, path in files_under(scratch).items()}
            if self.path.exists():
                self._merge(scratch, new)
            else:
                _FolderRecord(self._subject, new).save(scratch)
                scratch.rename(self.path.resolve())

    def _merge(self, scratch: Path, new: dict[str, list[str]]) -> None:
        self.check()
        old = {name: digests for name, digests in self._record().files.items() if self._holds(name, digests)}
        in_the_way = [self.path / name for name in new if name not in old and os.path.lexists(self.path / name)]
        if in_the_way and not self.overwrite:
            raise RecapError(f"{some_of(in_the_way)} would be replaced, and recap did not write it. {_CURE}")
        both = {name: old.get(name, []) + new.get(name, []) for name in old | new}
        _FolderRecord(self._subject, both, finished=False).save(self.path)
        for name in old.keys() - new.keys():
            (self.path / name).unlink()
            for parent in Path(name).parents[:-1]:
                with suppress(OSError):  # Not empty.
                    (self.path / parent).rmdir()
        for path in sorted(scratch.rglob("*")):
            if path.is_dir():
                make_folder(self.path / path.relative_to(scratch))
            else:
                path.replace(self.path / path.relative_to(scratch))
        _FolderRecord(self._subject, new).save(self.path)

    def _obstacle(self) -> str | None:
        if not os.path.lexists(self.path) or self.is_written():
            return None
        if self.path.is_file() and (self.path.stat().st_size == 0 or self._is_torn()):
            return None
        if not (entries := _entries(self.path)):
            return f"{self.path} exists, and recap has no record of writing it."
        if any(subject == self._subject for subject, _ in entries):
            return f"{self.path} has changed since recap wrote it."
        return f"{self.path} holds what recap wrote for something else."

    def _folder_obstacle(self) -> str | None:
        record = self._record()
        if record.subject is None:
            found = sorted(path.name for path in self.path.iterdir())
            return f"{self.path} holds {some_of(found)}, which recap has no record of writing." if found else None
        if record.subject != self._subject:
            return f"{self.path} holds what recap wrote for something else."
        present = {name: digests for name, digests in record.files.items() if (self.path / name).exists()}
        edited = [self.path / name for name, digests in present.items() if not self._holds(name, digests)]
        return f"{some_of(edited)} has changed since recap wrote it." if edited else None

    def _record(self) -> "_FolderRecord":
        return _FolderRecord.load(self.path)

    def _holds(self, name: str, digests: Iterable[str]) -> bool:
        return (self.path / name).is_file() and digest_file(self.path / name) in digests

    def _own_lines(self) -> bytes:
        content = self.path.read_bytes() if self.is_written() or self._is_torn() else b""
        return content[: content.rfind(b"\n") + 1]

    def _is_torn(self) -> bool:
        """Whether the file is ours up to its last line, which was entered in the ledger and then cut short."""
        entries = _entries(self.path)
        if len(entries) < 2 or not self.path.is_file():
            return False
        content = self.path.read_bytes()
        whole = hashlib.sha256(content[: content.rfind(b"\n") + 1]).hexdigest()[:16]
        return entries[-2] == (self._subject, whole) != entries[-1] and entries[-1][0] == self._subject

    def _enter(self, content: str) -> None:
        # The line break comes first, so that it also ends an entry that a crash cut short.
        _append(self.path.with_name(LEDGER), f"\n{digest(self.path.name)} {self._subject} {content}".encode())


def _append(path: Path, content: bytes) -> None:
    with open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as stream:
        stream.write(content)
        stream.flush()
        os.fsync(stream.fileno())


class _Ledger:
    """Each name's entries, oldest first. Only what is new is read, so a file costs the same in a batch of any size."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._forget()

    def _forget(self) -> None:
        self._entries: dict[str, list[tuple[str, str]]] = defaultdict(list)
        self._offset, self._last = 0, b""

    def entries(self, name: str) -> list[tuple[str, str]]:
        if not self._path.is_file():
            return []
        with self._path.open("rb") as stream:
            stream.seek(self._offset - len(self._last))
            if stream.read(len(self._last)) != self._last:  # Deleted and begun again.
                self._forget()
                stream.seek(0)
            if added := stream.read():
                self._offset, self._last = stream.tell(), added[-64:]
        for line in added.decode(errors="replace").splitlines():
            if len(fields := line.split()) == 3:
                self._entries[fields[0]].append((fields[1], fields[2]))
        return self._entries.get(digest(name), [])


_ledger = lru_cache(maxsize=16)(_Ledger)


def _entries(path: Path) -> list[tuple[str, str]]:
    return _ledger(path.absolute().with_name(LEDGER)).entries(path.name)


@dataclass(frozen=True)
class _FolderRecord:
    """While a folder is being replaced, each of its files may have the old digest or the new."""

    subject: str | None
    files: dict[str, list[str]]
    finished: bool = True

    def save(self, folder: Path) -> None:
        write_versioned(folder / FOLDER_RECORD, asdict(self), version=FORMAT_VERSION)

    @classmethod
    def load(cls, folder: Path) -> "_FolderRecord":
        try:
            stored = read_versioned(folder / FOLDER_RECORD, version=FORMAT_VERSION)
            # A folder may come from anyone, and what its record names gets deleted.
            inside = {
                name: list(digests)
                for name, digests in stored["files"].items()
                if (folder / name).resolve().is_relative_to(folder.resolve())
            }
            return cls(stored["subject"], inside, stored["finished"])
        except (RecapError, KeyError, TypeError, AttributeError):
            return cls(None, {})
