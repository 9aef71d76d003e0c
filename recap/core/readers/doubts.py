"""What the user may have meant, but more often is a mistake. Nothing is changed: it is counted, with a warning."""

from collections.abc import Mapping, Sequence

from recap.core.console import warn
from recap.core.errors import some_of
from recap.core.labellers.rules import mentions
from recap.core.readers.dates import is_later
from recap.core.readers.records import Record

_FEWEST_TO_JUDGE = 5


def count_overruled_dates(records: Mapping[str, Record]) -> dict[str, int]:
    """Only an order or a file of priors that the user named can put a later date first."""
    origins = [r.origin for r in records.values() if r.prior_id and is_later(records[r.prior_id].time, r.time)]
    description = "follow-ups whose prior has a later date"
    if origins:
        warn(f"{description}: {len(origins):,} ({some_of(origins, 3)}). If the dates are right, name no order.")
    return {description: len(origins)}


def count_unrecognised(reports: Sequence[str]) -> dict[str, int]:
    """Text that names no finding and no organ is seldom a report of the chest."""
    count = sum(not mentions(report) for report in reports)
    if len(reports) < _FEWEST_TO_JUDGE or 2 * count <= len(reports):
        return {}
    warn(f"{count:,} of {len(reports):,} reports affirm or deny no finding. Check the column of the reports.")
    return {"reports that affirm or deny no finding": count}
