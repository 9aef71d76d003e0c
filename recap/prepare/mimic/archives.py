"""Many small files, read alike from a zip archive or a folder. Nothing is unpacked to disk."""

import os
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from recap.core.errors import RecapError

MAX_MEMBERS = 1_000_000
MAX_FOLDER_DEPTH = 9

_STUDY_FOLDER = re.compile(r"s\d+")


class UnreadableMemberError(Exception):
    """One file is lost. The message says why."""


@dataclass(frozen=True)
class Archive:
    """An open zip archive or folder."""

    members: Mapping[str, str]  # Each wanted file's path, by the key in its name.
    max_member_bytes: int
    zipped: zipfile.ZipFile | None

    def read(self, key: str) -> bytes:
        name = self.members[key]
        try:
            with self.zipped.open(name) if self.zipped else open(name, "rb") as stream:  # noqa: PTH123 - a path costs more
                content = stream.read(self.max_member_bytes + 1)
        except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error):
            raise UnreadableMemberError(f"{name} is damaged, encrypted or not permitted") from None
        if len(content) > self.max_member_bytes:
            raise UnreadableMemberError(f"{name} is over {self.max_member_bytes:,} bytes")
        return content


@contextmanager
def open_archive(path: Path, name: re.Pattern[str], *, max_member_bytes: int, max_bytes: int) -> Iterator[Archive]:
    """The files, at any depth, whose names match `name`. Its first group is their key."""
    if path.is_dir():
        yield Archive(_by_key(_walk(path), name, path), max_member_bytes, None)
        return
    try:
        zipped = zipfile.ZipFile(path)
    except FileNotFoundError:
        raise RecapError(f"{path} does not exist. Check the path.") from None
    except (zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError):
        raise RecapError(f"{path} is not a zip archive, or is cut short. Download it again.") from None
    with zipped:
        if (size := sum(member.file_size for member in zipped.infolist())) > max_bytes:
            raise RecapError(
                f"{path} unpacks to {size:,} bytes; the limit is {max_bytes:,}. Check that it is the file."
            )
        yield Archive(_by_key(iter(zipped.namelist()), name, path), max_member_bytes, zipped)


def _walk(folder: Path) -> Iterator[str]:
    deepest = str(folder).count(os.sep) + MAX_FOLDER_DEPTH
    for parent, folders, files in os.walk(folder, followlinks=True):
        # A study's folder holds only images.
        folders[:] = sorted(each for each in folders if not _STUDY_FOLDER.fullmatch(each))
        if parent.count(os.sep) >= deepest:
            folders.clear()
        yield from (f"{parent}{os.sep}{file}" for file in sorted(files))


def _by_key(paths: Iterator[str], name: re.Pattern[str], source: Path) -> dict[str, str]:
    members: dict[str, str] = {}
    for count, path in enumerate(paths, 1):
        if count > MAX_MEMBERS:
            raise RecapError(f"{source} holds more than the limit of {MAX_MEMBERS:,} files. Name a narrower folder.")
        if match := name.fullmatch(path.replace("\\", "/").rpartition("/")[2]):
            members.setdefault(match[1], path)
    return members
