"""File I/O: atomic writes that only the owner can read, text and versioned JSON, and content hashes."""

import hashlib
import json
import os
import platform
import re
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from recap.core.errors import RecapError

DIGESTS_FILE = "digests.json"
_HOST = hashlib.sha256(platform.node().encode()).hexdigest()[:6]
_SCRATCH = re.compile(
    r"\.(?P<name>.+)\.(?P<process>\d{1,7})(?:@(?P<host>[0-9a-f]{6}))?\.(?P<role>partial|replaced|unpacked)"
)
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_DAY = 24 * 60 * 60
_CLOCK_TICK_NS = 2 * 10**9  # The coarsest of the usual file systems.


def _scratch_for(path: Path) -> Path:
    return path.with_name(f".{path.name}.{os.getpid()}@{_HOST}.partial")


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def make_folder(folder: Path) -> None:
    """Make it and its missing parents, for their owner alone."""
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)


def files_under(folder: Path) -> dict[str, Path]:
    """Every file at any depth, by its relative name."""
    return {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*")) if path.is_file()}


def _finalise(path: Path) -> None:
    """Make a finished file private and durable, or a power cut could leave its new name without its content."""
    with suppress(PermissionError):  # Some mounts have no modes.
        path.chmod(0o700 if path.is_dir() else 0o600)
    if path.is_file():
        with path.open("r+b") as written:
            os.fsync(written.fileno())


def _is_running(process: int) -> bool:
    try:
        if os.name == "posix":
            os.kill(process, 0)  # Signal 0 only asks.
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return True


def _scratch_in(folder: Path) -> list[re.Match[str]]:
    return [match for name in os.listdir(folder) if (match := _SCRATCH.fullmatch(name))]  # noqa: PTH208


_scratch_at_first_write = lru_cache(maxsize=256)(_scratch_in)  # A batch must not list its folder for every file.


def _delete_abandoned(target: Path, found: Sequence[re.Match[str]]) -> None:
    """Delete what killed processes left beside `target`, which may hold reports."""
    for match in found:
        left, original = target.with_name(match.string), target.with_name(match["name"])
        with suppress(OSError):
            # Another machine's process cannot be asked whether it still runs.
            abandoned = match["host"] == _HOST or original == target or time.time() - left.stat().st_mtime > _DAY
            if not abandoned or (match["host"] in (_HOST, None) and _is_running(int(match["process"]))):
                continue
            if match["role"] == "replaced" and not original.exists():  # The first release was swapping two folders.
                left.rename(original)
            else:
                remove(left)


def require_file_name(path: Path) -> None:
    if path.is_dir():
        raise RecapError(f"{path} is a folder. Name a file to write.")
    if path.exists() and not path.is_file():
        raise RecapError(f"{path} is a pipe or a device, which writing would replace. Name a file.")


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only if the block completes.

    This is for files within a folder of recap's. A path that the user names goes through `outputs.Output`.
    """
    require_file_name(path)
    make_folder(path.parent)
    _delete_abandoned(path, _scratch_at_first_write(path.parent.absolute()))
    scratch = _scratch_for(path)
    try:
        scratch.unlink(missing_ok=True)
        scratch.touch(mode=0o600)
        yield scratch
        _finalise(scratch)
        scratch.replace(path)
    except OSError as error:
        if error.filename in (None, str(scratch)):
            error.filename = str(path)
        raise
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def scratch_folder(path: Path) -> Iterator[Path]:
    """Yield a private, empty folder beside `path`, and delete what remains of it afterwards."""
    make_folder(path.parent)
    _delete_abandoned(path, _scratch_in(path.parent))
    scratch = _scratch_for(path)
    remove(scratch)
    scratch.mkdir(mode=0o700)
    try:
        yield scratch
    finally:
        remove(scratch)


def seal_folder(folder: Path) -> None:
    for path in folder.rglob("*"):
        if not path.is_symlink():
            _finalise(path)


def write_text(path: Path, text: str) -> None:
    with atomic_file(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, content: object) -> None:
    write_text(path, json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def decode_text(raw: bytes) -> str:
    """Text as editors and spreadsheets save it. Valid Unicode is returned unchanged.

    Every detector takes UTF-8 with one stray byte for Windows-1252; ftfy restores what that would garble.
    """
    import chardet
    import ftfy

    encoding = chardet.detect(raw, include_encodings=_ENCODINGS, max_bytes=len(raw) + 1)["encoding"] or ""
    if encoding.lower().startswith("utf"):
        return raw.decode(encoding, errors="replace")
    text = raw.decode("sloppy-windows-1252").replace("\ufffd", "\x1a")  # ftfy's codec recodes DOS's end-of-file mark.
    return ftfy.fix_encoding(text, restore_byte_a0=False).removeprefix("\ufeff")


def _read_bytes(path: Path, max_bytes: int | None = None) -> bytes:
    try:
        if max_bytes is not None and path.stat().st_size > max_bytes:
            raise RecapError(f"{path} has {path.stat().st_size:,} bytes; the limit is {max_bytes:,}.")
        return path.read_bytes()
    except FileNotFoundError:
        raise RecapError(f"{path} does not exist. Check the path.") from None
    except OSError as error:
        raise RecapError(f"{path} cannot be read: {error.strerror}.") from None


def read_text(path: Path, *, max_bytes: int | None = None) -> str:
    return decode_text(_read_bytes(path, max_bytes))


def read_json(path: Path) -> Any:
    return _parse_json(read_text(path), path)


def _parse_json(content: str | bytes, path: Path) -> Any:
    try:
        return json.loads(content)
    except json.JSONDecodeError as error:
        raise RecapError(
            f"{path} is not valid JSON ({error.msg}, line {error.lineno}). It may be cut short: copy it again."
        ) from None
    except UnicodeDecodeError:
        raise RecapError(f"{path} is not valid JSON (not UTF-8). Copy it again, or save it as UTF-8.") from None
    except (RecursionError, ValueError):
        raise RecapError(f"{path} is nested too deeply, or has too long a number, to read. Check the path.") from None


def write_versioned(path: Path, content: Mapping[str, object], *, version: int) -> None:
    write_json(path, {"format_version": version, **content})


def read_versioned(path: Path, *, version: int) -> dict[str, Any]:
    """Read one of our JSON files, of any format version up to `version`."""
    content = _parse_json(_read_bytes(path), path)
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
    except (KeyError, TypeError, ValueError, AttributeError, IndexError, RecursionError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).splitlines()[0]
        raise RecapError(f"{path} is damaged ({cause}). Copy it again, or write it anew.") from None


def digest(content: object) -> str:
    """A short hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def digest_file(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:16]


def content_digests(paths: Sequence[Path], memo_folder: Path | None = None) -> list[str]:
    """The digest of each file's content, or "" for one that cannot be read.

    A file is read again only if its inode, size or times differ from those remembered in `memo_folder`. The change
    time is among them because no program can set it back. The memo holds no path.
    """
    memo: dict[str, str] = {}
    if memo_folder:
        with suppress(RecapError, KeyError, TypeError, ValueError):
            stored = read_versioned(memo_folder / DIGESTS_FILE, version=1)
            memo = dict(stored["digests"]) if stored["checksum"] == digest(stored["digests"]) else {}
    known, started = len(memo), time.time_ns()

    def digests_of(some: Sequence[Path]) -> list[str]:
        found = [""] * len(some)
        for index, path in enumerate(some):
            with suppress(OSError):
                status = path.stat()
                key = f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
                found[index] = memo.get(key) or (digest_file(path) if path.is_file() else "")
                if started - status.st_ctime_ns > _CLOCK_TICK_NS:  # Or it could change again within the same tick.
                    memo[key] = found[index]
        return found

    with ThreadPoolExecutor(8) as pool:
        chunks = pool.map(digests_of, (paths[start : start + 64] for start in range(0, len(paths), 64)))
        digests = [each for chunk in chunks for each in chunk]
    if memo_folder and len(memo) > known:
        with suppress(OSError):  # A read-only corpus is merely slower.
            write_versioned(memo_folder / DIGESTS_FILE, {"checksum": digest(memo), "digests": memo}, version=1)
    return digests


def user_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "recap"
