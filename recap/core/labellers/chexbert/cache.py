"""Labels on disk, by the hash of the text. No report text is stored."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from recap.core.console import warn
from recap.core.studies.observations import Labels

FORMAT_VERSION = 1
_SECONDS_TO_WAIT_FOR_LOCK = 30


def _key(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()[:16]


class LabelCache:
    """`identity` names all else that the labels depend on. A cache that fails costs time, never a result."""

    def __init__(self, identity: str) -> None:
        root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        self._path = root / "recap" / f"{identity}-v{FORMAT_VERSION}.sqlite"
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

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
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
