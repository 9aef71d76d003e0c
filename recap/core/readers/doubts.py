"""What may be right in a source, but more often means a mistake. Nothing is changed: it is counted, with a warning."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from recap.core.console import warn
from recap.core.errors import some_of
from recap.core.labellers.rules import mentions
from recap.core.readers.personal.words import WORD, is_ordinary
from recap.core.readers.records import Record

_Case = tuple[str, str]  # By its ids, and by its origins.

_FEWEST_TO_JUDGE = 5
_LEAST_KNOWN_WORDS = 1 / 3  # Of a report. Other languages share "pneumothorax" and "edema", but not "no".


def _respelt_patients(records: Iterable[Record]) -> Iterator[_Case]:
    spellings: dict[str, dict[str, str]] = defaultdict(dict)
    for record in records:
        spellings[record.patient.casefold().lstrip("0")].setdefault(record.patient, record.origin)
    return ((" and ".join(sorted(own)), " and ".join(own.values())) for own in spellings.values() if len(own) > 1)


def _images_in_two_splits(records: Iterable[Record]) -> Iterator[_Case]:
    splits: dict[str, str | None] = {}
    for record in records:
        if not record.prior_only and splits.setdefault(record.images[0].path, record.split) != record.split:
            yield record.id, record.origin


def _priors_dated_later(records: Mapping[str, Record]) -> Iterator[_Case]:
    for record in records.values():
        if record.prior_id and record.time and (prior_time := records[record.prior_id].time):
            known = min(len(record.time), len(prior_time))  # Compared as precisely as both are given.
            if prior_time[:known] > record.time[:known]:
                yield record.id, record.origin


def count_doubts(records: Mapping[str, Record], *, named_by: str = "id") -> dict[str, int]:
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
        if names := [by_id if named_by == "id" else by_origin for by_id, by_origin in found]:
            counts[description] = len(names)
            examples = "" if named_by == "nothing" else f" ({some_of(names, 3)})"
            warn(f"{description}: {len(names):,}{examples}. {advice}")
    return counts


def count_unrecognised(reports: Sequence[str]) -> dict[str, int]:
    """A report in which nothing is recognised gets No Finding, so a corpus in another language would look healthy."""
    count = sum(not _is_recognised(report) for report in reports)
    if len(reports) < _FEWEST_TO_JUDGE or 2 * count <= len(reports):
        return {}
    warn(
        f"The built-in labeller recognises nothing, or hardly a word, in {count:,} of {len(reports):,} reports. It "
        "reads English only, so its labels and progressions will be wrong for another language. Check the column of "
        "the reports, translate them, or give --labels."
    )
    return {"reports that the built-in labeller does not recognise": count}


def _is_recognised(report: str) -> bool:
    words = [word for word in WORD.findall(report) if len(word) > 1]
    return bool(mentions(report)) and sum(map(is_ordinary, words)) >= _LEAST_KNOWN_WORDS * len(words)
