import time

import pytest

from recap.inference.server.page.session_store import KEPT_MINUTES, SessionExpiredError, SessionStore


def test_a_full_store_drops_what_was_used_longest_ago():
    store = SessionStore(max_bytes=10)
    for key in ("first", "second", "second"):
        store.put(key, key.upper(), 4)
    store.get("first")
    store.put("third", "THIRD", 4)
    assert (store.get("first"), store.get("third")) == ("FIRST", "THIRD")
    with pytest.raises(SessionExpiredError):
        store.get("second")


def test_what_is_unused_expires(monkeypatch):
    store = SessionStore()
    store.put("old", "OLD", 1)
    clock = type("Clock", (), {"monotonic": lambda: time.monotonic() + 60 * KEPT_MINUTES + 1})
    monkeypatch.setattr("recap.inference.server.page.session_store.time", clock)
    store.put("new", "NEW", 1)
    store.evict_expired()
    assert (len(store), store.get("new")) == (1, "NEW")
