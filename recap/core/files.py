"""Atomic writes, versioned JSON and content hashes."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from recap.core.errors import RecapError


def _sibling(path: Path, role: str) -> Path:
    return path.with_name(f".{path.name}.{os.getpid()}.{role}")


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only if the block completes."""
    if path.is_dir():
        raise RecapError(f"{path} is a folder. Name a file to write.")
    if path.exists() and not path.is_file():
        raise RecapError(f"{path} is a pipe or a device, which writing would replace. Name a file.")
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = _sibling(path, "partial")
    try:
        yield scratch
        with scratch.open("r+b") as written:
            os.fsync(written.fileno())  # Or a power cut could leave the new name on a file without its content.
        scratch.replace(path)
    except OSError as error:
        if error.filename in (None, str(scratch)):
            error.filename = str(path)
        raise
    finally:
        scratch.unlink(missing_ok=True)


def _is_ours(marker: Path) -> bool:
    """Other programs write a settings.json too, but not with our first key."""
    if not marker.is_file():
        return False
    with marker.open("rb") as file:
        return marker.suffix != ".json" or b'"format_version"' in file.read(100)


@contextmanager
def atomic_folder(path: Path, *, marker: str) -> Iterator[Path]:
    """Yield a scratch folder that replaces `path` only if the block completes.

    A folder that has contents is replaced only if it holds the file `marker`, which shows that we wrote it.
    """
    path = path.resolve()
    if path.exists() and not (path.is_dir() and (_is_ours(path / marker) or not any(path.iterdir()))):
        raise RecapError(
            f"{path} exists and is not one of recap's (it has no {marker} of ours). Name a new or empty folder."
        )
    scratch, replaced = _sibling(path, "partial"), _sibling(path, "replaced")
    scratch.mkdir(parents=True)
    try:
        yield scratch
        if path.exists():
            path.rename(replaced)
        scratch.rename(path)
    finally:
        if replaced.exists() and not path.exists():
            replaced.rename(path)
        remove(scratch)
        remove(replaced)


def write_text(path: Path, text: str) -> None:
    with atomic_file(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, content: object) -> None:
    write_text(path, json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def decode_text(raw: bytes) -> str:
    """Text as editors and spreadsheets save it: UTF-8 or UTF-16, with or without a mark, else Windows-1252."""
    if raw.startswith((b"\xff\xfe\0\0", b"\0\0\xfe\xff")):
        return raw.decode("utf-32", errors="replace")
    if raw.startswith((b"\xff\xfe", b"\xfe\xff")):
        return raw.decode("utf-16", errors="replace")
    head = raw[:400]
    for encoding, high_bytes in (("utf-16-le", head[1::2]), ("utf-16-be", head[::2])):
        if high_bytes.count(0) > 0.8 * len(high_bytes) > 0:
            return raw.decode(encoding, errors="replace")
    try:
        return raw.decode("utf-8-sig")
    except UnicodeDecodeError:
        return raw.decode("cp1252", errors="replace")


def read_text(path: Path, *, max_bytes: int | None = None) -> str:
    try:
        if max_bytes is not None and path.stat().st_size > max_bytes:
            raise RecapError(f"{path} has {path.stat().st_size:,} bytes; the limit is {max_bytes:,}.")
        return decode_text(path.read_bytes())
    except FileNotFoundError:
        raise RecapError(f"{path} does not exist. Check the path.") from None
    except OSError as error:
        raise RecapError(f"{path} cannot be read: {error.strerror}.") from None


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise RecapError(
            f"{path} is not valid JSON ({error.msg}, line {error.lineno}). It may be cut short: copy it again."
        ) from None


def write_versioned(path: Path, content: Mapping[str, object], *, version: int) -> None:
    write_json(path, {"format_version": version, **content})


def read_versioned(path: Path, *, version: int) -> dict[str, Any]:
    """Read one of our JSON files, of any format version up to `version`."""
    content = read_json(path)
    found = content.get("format_version") if isinstance(content, dict) else None
    if not isinstance(found, int):
        raise RecapError(f"{path} has no format_version, so recap did not write it. Check the path.")
    if found > version:
        raise RecapError(
            f"{path} has format version {found}, newer than the {version} that this recap reads. Upgrade recap."
        )
    return content


@contextmanager
def damage_reported(path: Path) -> Iterator[None]:
    """Turn the failure to interpret one of our own files into a message."""
    try:
        yield
    except (KeyError, TypeError, ValueError, AttributeError, IndexError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).splitlines()[0]
        raise RecapError(f"{path} is damaged ({cause}). Copy it again, or write it anew.") from None


def digest(content: object) -> str:
    """A short hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def digest_file(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:16]
