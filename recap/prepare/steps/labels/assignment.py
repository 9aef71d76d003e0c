"""Each record's labels: a table's where it has them, and the labeller's for the rest."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path

from recap.core.studies.corpus import Exclusion
from recap.core.studies.observations import FINDINGS, NO_FINDING, POSITIVE, UNCERTAIN
from recap.prepare.records import Record
from recap.prepare.steps.labels.findings import beyond_chexpert, chexpert_labels, is_disease, with_implied
from recap.prepare.steps.labels.matching import match_labels
from recap.prepare.steps.labels.table import read_label_table
from recap.reports.labellers import Labeller, label_distinct
from recap.reports.labellers.language import is_english

NOT_ENGLISH = "report not in English, which the labeller cannot read (translate it, or give --labels)"


def apply_label_file(
    records: Collection[Record], path: Path, sections: str
) -> tuple[str, tuple[str, ...], dict[str, int]]:
    """Replace the records' labels by the file's. Returns its name for signatures, its findings, and notes."""
    table = read_label_table(path)
    stated, other_section = match_labels(table, records, sections=sections)
    for record in records:
        record.finding_labels = stated.get(record.id, {})
        # A row of blanks is what `recap label` writes for a report that it cannot read.
        is_labelled = record.id in stated and (record.finding_labels or is_english(record.report))
        record.labels = chexpert_labels(record.finding_labels) if is_labelled else None
    name = f"file:{path.name}({other_section})" if other_section else f"file:{path.name}"
    return name, table.findings, table.notes


def unreadable_reports(records: Iterable[Record]) -> list[Exclusion]:
    """The labeller would call them normal, or take a denial for a finding."""
    readable = cache(is_english)
    return [Exclusion(r.id, NOT_ENGLISH, r.origin) for r in records if r.labels is None and not readable(r.report)]


def label_reports(
    records: Collection[Record], labeller: Labeller, *, given_by: str | None, given: Sequence[str]
) -> tuple[str, dict[str, int]]:
    """Label what the table `given_by` lacks: whole reports, or findings not `given`. Returns who did, and notes."""
    lacking = [finding for finding in FINDINGS if finding not in given]
    unlabelled = [record for record in records if record.labels is None]
    partial = [record for record in records if lacking and record.labels is not None]
    readable = [record for record in partial if lacking != [NO_FINDING] and is_english(record.report)]
    found = label_distinct(labeller, (record.report for record in unlabelled + readable))
    for record in unlabelled:
        record.labels = found[record.report]
    for record in partial:
        read = dict(zip(FINDINGS, found.get(record.report, ()), strict=False))
        labels = {finding: read.get(finding) for finding in lacking} | dict(record.finding_labels)
        if NO_FINDING in lacking:
            is_known = bool(read) or lacking == [NO_FINDING]
            labels[NO_FINDING] = POSITIVE if is_known and not _has_disease(labels) else None
        record.labels = tuple(map(labels.get, FINDINGS))
    for record in records:
        record.finding_labels = beyond_chexpert(record.finding_labels)
    if given_by is None:
        return labeller.name, {}
    names = ", ".join(lacking)
    return f"{given_by}+{labeller.name}" if readable else given_by, {
        f"reports without labels in {given_by}, labelled by {labeller.name}": len(unlabelled),
        f"reports labelled by {labeller.name} for what {given_by} lacks ({names})": len(readable),
        f"reports with no label of their own for what {given_by} lacks ({names})": len(partial) - len(readable),
    }


def _has_disease(labels: Mapping[str, int | None]) -> bool:
    return any(label in (POSITIVE, UNCERTAIN) for finding, label in labels.items() if is_disease(finding))


def complete_labels(records: Iterable[Record], findings: Sequence[str]) -> list[Exclusion]:
    """For a source without reports, add the labels that others imply. Returns the studies of which nothing is known."""
    unknown = []
    for record in records:
        record.labels = chexpert_labels(record.finding_labels)
        record.finding_labels = with_implied(record.finding_labels, findings)
        if not record.finding_labels:
            unknown.append(Exclusion(record.id, "no label", record.origin))
    return unknown
