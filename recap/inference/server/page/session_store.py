"""The session store: patients' data in memory, with a time to live."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from recap.core.errors import RecapError

KEPT_MINUTES = 30
_MAX_BYTES = 1 << 30

Item = TypeVar("Item")


class SessionExpiredError(RecapError):
    """The key is unknown, or its item was deleted."""


@dataclass
class _Entry(Generic[Item]):
    item: Item
    size: int
    last_used: float


class SessionStore(Generic[Item]):
    """A thread-safe LRU store of limited size."""

    def __init__(self, max_bytes: int = _MAX_BYTES) -> None:
        self._max_bytes = max_bytes
        self._entries: dict[str, _Entry[Item]] = {}
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._entries)

    def put(self, key: str, item: Item, size: int) -> None:
        """Makes room by deleting what was used longest ago."""
        with self._lock:
            self._entries.pop(key, None)
            while self._entries and size + sum(entry.size for entry in self._entries.values()) > self._max_bytes:
                del self._entries[min(self._entries, key=lambda old: self._entries[old].last_used)]
            self._entries[key] = _Entry(item, size, time.monotonic())

    def get(self, key: str) -> Item:
        with self._lock:
            if (entry := self._entries.get(key)) is None:
                raise SessionExpiredError("The server no longer holds this file. Choose it again.")
            entry.last_used = time.monotonic()
            return entry.item

    def discard(self, is_unwanted: Callable[[Item], bool]) -> None:
        with self._lock:
            self._entries = {key: entry for key, entry in self._entries.items() if not is_unwanted(entry.item)}

    def evict_expired(self) -> None:
        oldest = time.monotonic() - 60 * KEPT_MINUTES
        with self._lock:
            self._entries = {key: entry for key, entry in self._entries.items() if entry.last_used > oldest}
