"""From any format's records to a corpus. Whatever a step leaves out becomes an Exclusion."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import fields, replace
from functools import cache
from pathlib import Path

from recap.core.errors import RecapError
from recap.core.studies.corpus import Corpus, Exclusion, Provenance
from recap.core.studies.observations import FINDINGS, in_order
from recap.core.studies.study import Study, View
from recap.prepare.findings import changes_between
from recap.prepare.history import link_priors
from recap.prepare.kept_columns import drop_identifying_columns
from recap.prepare.labelling import label_reports, settle_labels_alone, take_label_file, unreadable_reports
from recap.prepare.leaks import find_copies, find_leaks, linked_patients, may_be_held_out, patient_key
from recap.prepare.links import cut_copied_priors, cut_dangling_links, cut_impossible_links, name_patients
from recap.prepare.records import Record, Source
from recap.prepare.screening import check_images, records_by_id, report_fault, text_as_prior
from recap.prepare.source_warnings import check_reports_describe, count_overruled_dates
from recap.prepare.splitting import draw_together, stated_splits
from recap.reports.labellers import load_labeller
from recap.reports.labellers.comparisons import read_progressions
from recap.reports.labellers.language import is_english


class _Roster:
    """The records that are still in, and why the others are not."""

    def __init__(self, entries: Iterable[Record | Exclusion]) -> None:
        self.exclusions: list[Exclusion] = []
        self.records = records_by_id(entries, self.exclusions)
        self.removed: dict[str, Record] = {}
        self._reserves: dict[str, int] = {}  # No targets, but perhaps priors. The value is the exclusion's index.

    def targets(self) -> list[Record]:
        return [record for record in self.records.values() if not record.prior_only]

    def remove(self, faults: Iterable[Exclusion]) -> None:
        for fault in list(faults):
            self.removed[fault.id] = self.records.pop(fault.id)
            if self._reserves.pop(fault.id, None) is None:  # One reason a study.
                self.exclusions.append(fault)

    def demote(self, faults: Iterable[Exclusion]) -> None:
        """These are never trained on or scored. Those with some text wait to see if they are someone's prior."""
        for fault in list(faults):
            record = self.records[fault.id]
            if text := text_as_prior(record):
                record.report, record.prior_only, record.prior_id = text, True, None
                self._reserves[fault.id] = len(self.exclusions)
                self.exclusions.append(fault)
            else:
                self.remove([fault])

    def dismiss_unneeded_priors(self) -> int:
        """Returns how many of them the source offered as history only. The others are exclusions already."""
        needed = {record.prior_id for record in self.records.values()}
        unneeded = [record.id for record in self.records.values() if record.prior_only and record.id not in needed]
        for study_id in unneeded:
            del self.records[study_id]
        for study_id, index in self._reserves.items():
            if study_id in needed:
                fault = self.exclusions[index]
                self.exclusions[index] = replace(fault, reason=f"{fault.reason} (study kept as a prior only)")
        return sum(study_id not in self._reserves for study_id in unneeded)


def build_corpus(
    source: Source,
    *,
    labels: Path | None = None,
    labeller: str = "rules",
    seed: int = 0,
    keep_columns: Sequence[str] = (),
) -> Corpus:
    """`labels` is a label file. `labeller` labels the reports that neither it nor the source does."""
    reader = load_labeller(labeller)
    roster = _Roster(source.records)
    records, notes = roster.records, dict(source.notes)
    # Before any study goes, so that one left out of the middle of a history does not split its patient in two.
    cut_links = list(cut_impossible_links(records))
    anonymous = {record.id for record in records.values() if source.users_own and not record.patient_id}
    name_patients(records)

    labelled_by, findings = source.labels, source.findings
    if source.has_reports:
        roster.demote(filter(None, map(report_fault, records.values())))
    if labels is not None:
        labelled_by, findings, unused = take_label_file(records.values(), labels, source.sections)
        notes |= unused
        # So that all references have one labeller. A mere prior is none.
        roster.demote(Exclusion(r.id, "not in the label file", labels.name) for r in roster.targets() if not r.labels)
    if source.has_reports:
        roster.remove(unreadable_reports(records.values()))
    else:
        roster.remove(settle_labels_alone(records.values(), findings))
    imageless, lost_images = ([], []) if source.images_checked else check_images(records, source.image_folder)
    roster.remove(imageless)
    if not roster.targets():
        raise _nothing_usable(source, roster.exclusions)

    copies = find_copies(records.values())
    published = {} if source.users_own else {record.id: record.split for record in records.values()}
    notes |= _settle_splits(roster, copies, anonymous, seed=seed, from_training=source.completes_splits)
    published_leaks = _stop_leaks(roster, copies, published)
    if anonymous and not {"val", "test"} <= {record.split for record in roster.targets()}:
        raise RecapError(
            f"{source.path}: the patient of {len(anonymous):,} studies is unknown, so they cannot be held out, and "
            "too few others remain to fill val and test. Export the images with true or pseudonymous patient ids."
        )
    if source.priors in ("time", "order"):
        linkable = (record for record in records.values() if record.has_history)
        # A report compares with the latest study, whether we have it or not. Published sets keep their authors' rule.
        older_serves = not (source.users_own and source.has_reports)
        lost = [*roster.removed.values(), *source.lost_visits]
        notes |= link_priors(linkable, lost, by=source.priors, older_serves=older_serves)
    cut_links += cut_dangling_links(records, {exclusion.id for exclusion in roster.exclusions})
    if not source.has_reports:
        cut_links += cut_copied_priors(records, copies)
    notes["studies offered as history only that are nobody's prior"] = roster.dismiss_unneeded_priors()
    notes |= _count_views(roster.targets()) | count_overruled_dates(records)
    notes |= drop_identifying_columns(records.values(), keep_columns)
    if source.has_reports:
        if source.users_own:
            notes |= check_reports_describe([r.report for r in roster.targets() if r.labels is None], source.path)
        labelled_by, completed = label_reports(records.values(), reader, given_by=labelled_by, given=findings)
        notes |= completed
    provenance = Provenance(
        format=source.format,
        source=str(source.path.absolute()),
        sections=source.sections,
        unit=source.unit,
        labels=labelled_by or "none",
        priors=source.priors,
        progressions=_fill_progressions(records, given_by=source.progressions or source.priors),
        findings=FINDINGS if source.has_reports else findings,
        details={
            "notes": {description: count for description, count in notes.items() if count},
            "published_leaks": published_leaks,
        },
    )
    names = [field.name for field in fields(Study)]
    return Corpus(
        studies=[Study(**{name: getattr(record, name) for name in names}) for record in records.values()],
        provenance=provenance,
        exclusions=roster.exclusions + [fault for fault in lost_images + cut_links if fault.id in records],
        imageless_training_reports={
            record.id: record.report
            for record in (roster.removed[fault.id] for fault in imageless)
            if record.split == "train" and not record.prior_only
        },
    )


def _settle_splits(
    roster: _Roster, copies: Mapping[str, str], anonymous: Set[str], *, seed: int, from_training: bool
) -> dict[str, int]:
    """Put all of each patient's records, removed ones too, in one split. Returns notes.

    An `anonymous` study may be anyone's, so it is never held out, nor trained on if it may be of someone who is.
    """
    held_out = [r for r in roster.records.values() if r.id in anonymous and r.split in ("val", "test")]
    roster.remove(Exclusion(r.id, f"in {r.split}, but its patient is unknown", r.origin) for r in held_out)
    targets = [record for record in roster.targets() if record.id not in anonymous]
    stated = stated_splits((record.patient, record.split) for record in targets)
    strays = [
        (record, stated[record.patient]) for record in targets if record.split not in (None, stated[record.patient])
    ]
    leaders = linked_patients(roster.records.values(), copies)
    roster.demote(Exclusion(r.id, f"in {r.split}, but its patient is in {split}", r.origin) for r, split in strays)
    drawn = draw_together(stated, leaders, seed=seed, from_training=from_training)
    splits = stated | drawn
    for record in roster.records.values():
        record.split = splits.get(record.patient) or record.split or "train"
    doubtful = may_be_held_out((r for r in roster.records.values() if r.id in anonymous), roster.records.values())
    roster.remove(Exclusion(r.id, "its patient is unknown, and may be in val or test", r.origin) for r in doubtful)
    by_key = stated_splits((patient_key(patient), split) for patient, split in splits.items())
    for record in roster.removed.values():
        if record.split in (None, "train"):  # Its report may count towards the vocabulary.
            record.split = by_key.get(patient_key(record.patient), record.split)
    notes = {"patients whom the source puts in more than one split": len({record.patient for record, _ in strays})}
    notes["patients who share an image, or an id spelt otherwise, with another (they share no history)"] = sum(
        size for size in Counter(leaders.values()).values() if size > 1
    )
    notes["studies of an unknown patient (kept to train)"] = len(anonymous & roster.records.keys())
    moves = Counter(
        f"training patients moved to {split}, which the source lacks (seed {seed})"
        if stated[patient]
        else f"patients whose split was drawn (seed {seed})"
        for patient, split in drawn.items()
    )
    return notes | moves


def _stop_leaks(
    roster: _Roster, copies: Mapping[str, str], published: Mapping[str, str | None]
) -> dict[str, list[str]]:
    """Remove the studies that leak, even as priors. Returns, by reason, those that a published split keeps."""
    removed, kept = [], defaultdict(list)
    for record, shared, other in find_leaks(roster.records.values(), copies):
        reason = f"in {record.split}, but its {shared} is in {other.split}"
        if all(published.get(each.id) == each.split for each in (record, other)):
            kept[reason].append(f"{record.id} with {other.id}")
        else:
            removed.append(Exclusion(record.id, reason, f"{record.origin}; {other.origin}"))
    roster.remove(removed)
    return dict(kept)


def _count_views(targets: Iterable[Record]) -> dict[str, int]:
    views, several = Counter[View](), 0
    for record in targets:
        views[record.images[0].view] += 1
        several += len(record.images) > 1
    return {
        "studies with several images (the model reads the first)": several,
        "samples read from a lateral view": views[View.LATERAL],
        "samples read from an image of unknown view": views[View.UNKNOWN],
    }


def _nothing_usable(source: Source, exclusions: list[Exclusion]) -> RecapError:
    if not exclusions:
        return RecapError(f"{source.path} lists no studies. Check the file.")
    counts = ", ".join(f"{reason}: {count:,}" for reason, count in Counter(e.reason for e in exclusions).items())
    first = exclusions[0]
    cure = "Check the reports." if source.named_by == "nothing" else f"Start with {first.id} ({first.detail})."
    return RecapError(f"{source.path} has no usable study ({counts}). {cure}")


def _fill_progressions(records: Mapping[str, Record], *, given_by: str) -> str:
    """Read from the report what the source does not state. Returns where the progressions came from."""
    comparisons_of = cache(lambda report: read_progressions(report if is_english(report) else ""))
    origins = set()
    for record in records.values():
        if record.prior_id is None:
            record.progressions, record.finding_progressions = (), {}
        elif not record.report:
            changes = changes_between(records[record.prior_id].finding_labels, record.finding_labels)
            record.progressions, record.finding_progressions = in_order(changes.values()), changes
            origins.add("labels")
        elif record.progressions is None:
            comparisons = comparisons_of(record.report)
            record.progressions, record.finding_progressions = comparisons.overall, comparisons.by_finding
            origins.add("reports")
        else:
            origins.add(given_by)
    return "+".join(sorted(origins)) or "none"
