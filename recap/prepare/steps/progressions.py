"""Each follow-up's progression labels: better, worse or stable against its prior."""

from collections.abc import Mapping
from functools import cache

from recap.core.studies.observations import NEGATIVE, POSITIVE, Progression, in_order
from recap.prepare.records import Record
from recap.prepare.steps.labels.findings import is_disease
from recap.reports.labellers.comparisons import read_progressions
from recap.reports.labellers.language import is_english

_CHANGES = {
    (NEGATIVE, POSITIVE): Progression.WORSE,
    (POSITIVE, NEGATIVE): Progression.BETTER,
    (POSITIVE, POSITIVE): Progression.STABLE,
}


def fill_progressions(records: Mapping[str, Record], *, given_by: str) -> str:
    """Read from the report what the source does not state. Returns where the progressions came from."""
    comparisons_of = cache(lambda report: read_progressions(report if is_english(report) else ""))
    origins = set()
    for record in records.values():
        if record.prior_id is None:
            record.progressions, record.finding_progressions = (), {}
        elif not record.report:
            changes = _changes_between(records[record.prior_id].finding_labels, record.finding_labels)
            record.progressions, record.finding_progressions = in_order(changes.values()), changes
            origins.add("labels")
        elif record.progressions is None:
            comparisons = comparisons_of(record.report)
            record.progressions, record.finding_progressions = comparisons.overall, comparisons.by_finding
            origins.add("reports")
        else:
            origins.add(given_by)
    return "+".join(sorted(origins)) or "none"


def _changes_between(prior: Mapping[str, int], current: Mapping[str, int]) -> dict[str, Progression]:
    """Appeared, went or stayed. Nothing is said of a finding that is unknown or uncertain in either study."""
    pairs = ((finding, (prior.get(finding), label)) for finding, label in current.items() if is_disease(finding))
    return {finding: _CHANGES[pair] for finding, pair in pairs if pair in _CHANGES}
