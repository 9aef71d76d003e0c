"""CheXbert's labels on disk, by the hash of the text. No report text is stored."""

import hashlib
import json
import sqlite3
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from recap.core.console import warn
from recap.core.files import user_cache
from recap.core.studies.observations import Labels

FORMAT_VERSION = 1
_SUFFIX = f"-v{FORMAT_VERSION}.sqlite"
_SECONDS_TO_WAIT_FOR_LOCK = 30


def plain_text(report: str) -> str:
    """What is labelled. The tokenizer takes only valid Unicode, and JSON can spell half a character."""
    return " ".join(report.encode(errors="ignore").decode().split())


def _key(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()[:16]


def cache_files() -> list[Path]:
    """One for each checkpoint that has labelled something."""
    return sorted(user_cache().glob(f"*{_SUFFIX}"))


def evict_reports(reports: Collection[str]) -> None:
    for path in cache_files() if reports else ():
        LabelCache(path.name.removesuffix(_SUFFIX)).erase([plain_text(report) for report in reports])


class LabelCache:
    """An SQLite file for each `identity` (weights and vocabulary). A cache that fails costs time, never a result."""

    def __init__(self, identity: str) -> None:
        self._path = user_cache() / f"{identity}{_SUFFIX}"
        self._works = True

    def read(self, texts: Collection[str]) -> dict[str, Labels]:
        found = {}
        if self._works:
            with self._failure_reported(), self._transaction() as database:
                for text in texts:
                    if row := database.execute("SELECT labels FROM labels WHERE key = ?", (_key(text),)).fetchone():
                        found[text] = tuple(json.loads(row[0]))
        return found

    def write(self, labels: Mapping[str, Labels]) -> None:
        if self._works:
            rows = [(_key(text), json.dumps(values, separators=(",", ":"))) for text, values in labels.items()]
            with self._failure_reported(), self._transaction() as database:
                database.executemany("INSERT OR REPLACE INTO labels VALUES (?, ?)", rows)

    def erase(self, texts: Collection[str]) -> None:
        with self._failure_reported(), self._transaction() as database:
            database.executemany("DELETE FROM labels WHERE key = ?", [(_key(text),) for text in texts])
            database.commit()
            database.execute("VACUUM")  # Or the rows would stay in the file's free pages.

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._path.touch(mode=0o600)
        with closing(sqlite3.connect(self._path, timeout=_SECONDS_TO_WAIT_FOR_LOCK)) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS labels (key BLOB PRIMARY KEY, labels TEXT) WITHOUT ROWID")
            yield database

    @contextmanager
    def _failure_reported(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error, json.JSONDecodeError) as error:
            self._works = False
            warn(f"Labelling without the cache {self._path} ({error}). Delete it, or set XDG_CACHE_HOME.")
