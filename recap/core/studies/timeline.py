"""The order of a patient's studies, by which both a corpus and `recap report` find a study's prior.

A time is ISO 8601, as precise as its source. 2020 is neither before nor after 2020-03-04, and a blank time is neither
before nor after any, so studies are only partially ordered.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta
from typing import Any, Generic, TypeVar

Visit = TypeVar("Visit")
Time = Any  # An ISO string. Where a source numbers its studies instead, a tuple of that number.

_EXACT = len("2020-03-04T05:06:07")  # A time with seconds is an instant: ISO leaves out a fraction of zero.


def is_before(first: Time | None, second: Time | None) -> bool:
    """False where the order is unknown: without a date, or on one day without both times."""
    if not (first and second):
        return False
    shared = min(len(first), len(second))
    return first < second if shared >= _EXACT else first[:shared] < second[:shared]


def days_between(first: str, second: str) -> float | None:
    """As precisely as both are given. None unless `first` is before `second`."""
    if not is_before(first, second):
        return None
    earlier, later = datetime.fromisoformat(first[: len(second)]), datetime.fromisoformat(second[: len(first)])
    return (later - earlier) / timedelta(days=1)


class Timeline(Generic[Visit]):
    """One patient's visits, indexed by time. Those of one time keep the order in which they are given."""

    def __init__(self, visits: Iterable[Visit], time_of: Callable[[Visit], Time]) -> None:
        self._at: dict[Time, list[Visit]] = {}
        for visit in visits:
            self._at.setdefault(time_of(visit), []).append(visit)
        self._times = sorted(self._at)
        self._precisions = set(map(len, self._times))

    def before(self, time: Time) -> Iterator[Visit]:
        """The visits that are certainly earlier, the latest first. The first is the prior."""
        for position in reversed(range(bisect_left(self._times, time))):
            if is_before(self._times[position], time):
                yield from self._at[self._times[position]]

    def tied_with(self, time: Time) -> Iterator[Visit]:
        """The visits that are neither earlier nor later."""
        for length in self._precisions:
            if length < min(len(time), _EXACT):
                yield from self._at.get(time[:length], ())
        for position in range(bisect_left(self._times, time), len(self._times)):
            if is_before(time, self._times[position]):
                return
            yield from self._at[self._times[position]]
