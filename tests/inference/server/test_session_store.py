import time

import pytest

from recap.inference.server.session_store import KEPT_MINUTES, GoneError, SessionStore


def test_a_full_shelf_drops_what_was_used_longest_ago():
    shelf = SessionStore(max_bytes=10)
    first, second = shelf.put("first", 4), shelf.put("second", 4)
    shelf.get(first)
    third = shelf.put("third", 4)
    assert (shelf.get(first), shelf.get(third)) == ("first", "third")
    with pytest.raises(GoneError):
        shelf.get(second)


def test_an_owner_drops_only_its_own():
    shelf = SessionStore()
    mine, yours = shelf.put("mine", 1), shelf.put("yours", 1)
    shelf.keep_only("me", [mine])
    shelf.keep_only("you", [yours])
    shelf.keep_only("me", [])
    assert (len(shelf), shelf.get(yours)) == (1, "yours")


def test_what_is_unused_expires(monkeypatch):
    shelf = SessionStore()
    shelf.put("old", 1)
    later = time.monotonic() + 60 * KEPT_MINUTES + 1
    monkeypatch.setattr("recap.inference.server.session_store.time", type("Clock", (), {"monotonic": lambda: later}))
    new = shelf.put("new", 1)
    shelf.sweep()
    assert (len(shelf), shelf.get(new)) == (1, "new")
