"""What may be right in a source, but more often means a leak. Nothing is changed: it is counted, with a warning."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from recap.core.console import warn
from recap.core.errors import some_of
from recap.core.readers.records import Record


def _respelt_patients(records: Iterable[Record]) -> Iterator[str]:
    spellings = defaultdict(set)
    for record in records:
        spellings[record.patient.casefold().lstrip("0")].add(record.patient)
    return (" and ".join(sorted(names)) for names in spellings.values() if len(names) > 1)


def _images_in_two_splits(records: Iterable[Record]) -> Iterator[str]:
    splits: dict[str, str | None] = {}
    for record in records:
        if not record.prior_only and splits.setdefault(record.images[0].path, record.split) != record.split:
            yield record.id


def _priors_dated_later(records: Mapping[str, Record]) -> Iterator[str]:
    for record in records.values():
        if record.prior_id and record.time and (prior_time := records[record.prior_id].time):
            known = min(len(record.time), len(prior_time))  # Compared as precisely as both are given.
            if prior_time[:known] > record.time[:known]:
                yield record.id


def count_doubts(records: Mapping[str, Record]) -> dict[str, int]:
    doubts = (
        (
            "patient ids that differ only in case or leading zeros",
            _respelt_patients(records.values()),
            "They count as different patients. If they are one, spell the id one way.",
        ),
        (
            "studies whose image is also in another split",
            _images_in_two_splits(records.values()),
            "Their scores will flatter a model. Check the image paths and patient ids.",
        ),
        (
            "follow-ups whose prior has a later date",
            _priors_dated_later(records),
            "An order overrides dates. If the dates are right, remove or rename the column of the order.",
        ),
    )
    counts = {}
    for description, found, advice in doubts:
        if names := list(found):
            counts[description] = len(names)
            warn(f"{description}: {len(names):,} ({some_of(names, 3)}). {advice}")
    return counts
