import time

import pytest

from recap.inference.server.session_store import KEPT_MINUTES, SessionExpiredError, SessionStore


def test_a_full_store_drops_what_was_used_longest_ago():
    store = SessionStore(max_bytes=10)
    first, second = store.put("first", 4), store.put("second", 4)
    store.get(first)
    third = store.put("third", 4)
    assert (store.get(first), store.get(third)) == ("first", "third")
    with pytest.raises(SessionExpiredError):
        store.get(second)


def test_an_owner_drops_only_its_own():
    store = SessionStore()
    mine, yours = store.put("mine", 1), store.put("yours", 1)
    store.keep_only("me", [mine])
    store.keep_only("you", [yours])
    store.keep_only("me", [])
    assert (len(store), store.get(yours)) == (1, "yours")


def test_what_is_unused_expires(monkeypatch):
    store = SessionStore()
    store.put("old", 1)
    later = time.monotonic() + 60 * KEPT_MINUTES + 1
    monkeypatch.setattr("recap.inference.server.session_store.time", type("Clock", (), {"monotonic": lambda: later}))
    new = store.put("new", 1)
    store.evict_expired()
    assert (len(store), store.get(new)) == (1, "new")
