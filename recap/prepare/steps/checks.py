"""Sanity checks on what the user may have meant, but more often is a mistake."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from recap.core.console import warn
from recap.core.errors import RecapError, some_of
from recap.core.studies.study import View
from recap.core.studies.timeline import is_before
from recap.prepare.records import Record
from recap.reports.labellers.rules import mentions

_FEWEST_TO_JUDGE = 5
# How a radiologist sums up a film without naming one of the 14 findings.
_VERDICT = re.compile(
    r"\b(?:normal|unremarkable|clear|negative|nad|wnl|unchanged|stable|(?:nil|nothing) (?:acute|abnormal|focal)"
    r"|(?:no|without)\b[^.]*\b(?:acute|active|abnormalit\w+|disease|process|findings?|changes?|pathology))\b",
    re.IGNORECASE,
)


def count_overruled_dates(records: Mapping[str, Record]) -> dict[str, int]:
    """Only an order or a file of priors that the user named can put a later date first."""
    origins = [r.origin for r in records.values() if r.prior_id and is_before(r.time, records[r.prior_id].time)]
    description = "follow-ups whose prior has a later date"
    if origins:
        warn(f"{description}: {len(origins):,} ({some_of(origins, 3)}). If the dates are right, name no order.")
    return {description: len(origins)}


def check_reports_describe(reports: Sequence[str], source: Path) -> dict[str, int]:
    """The labeller calls any text without a finding normal, be it the indication. Returns notes."""
    count = sum(not (_VERDICT.search(report) or mentions(report)) for report in reports)
    if len(reports) >= _FEWEST_TO_JUDGE and 2 * count > len(reports):
        raise RecapError(
            f"{source}: {count:,} of {len(reports):,} reports neither name a finding nor call the chest normal, and "
            "would be labelled No Finding. Name the column of the reports with --column report=HEADER. "
            "If these are the reports, give their labels with --labels."
        )
    return {"reports that neither name a finding nor call the chest normal": count}


def count_views(targets: Iterable[Record]) -> dict[str, int]:
    views, several = Counter[View](), 0
    for record in targets:
        views[record.images[0].view] += 1
        several += len(record.images) > 1
    return {
        "studies with several images (the model reads the first)": several,
        "samples read from a lateral view": views[View.LATERAL],
        "samples read from an image of unknown view": views[View.UNKNOWN],
    }
