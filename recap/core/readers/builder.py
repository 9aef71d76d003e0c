"""From any format's records to a corpus. Whatever a step leaves out becomes an Exclusion."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from functools import cache
from pathlib import Path

from recap.core.errors import RecapError
from recap.core.labellers import label_distinct, load_labeller
from recap.core.labellers.comparisons import read_progressions
from recap.core.readers.doubts import count_doubts, count_unrecognised
from recap.core.readers.findings import changes_between
from recap.core.readers.history import link_priors
from recap.core.readers.label_file import match_labels
from recap.core.readers.links import cut_dangling_links, cut_impossible_links, name_patients
from recap.core.readers.records import Record, Source
from recap.core.readers.screening import check_images, records_by_id, report_fault, text_as_prior
from recap.core.readers.splitting import draw_splits, stated_splits
from recap.core.studies.corpus import Corpus, Exclusion, Provenance
from recap.core.studies.observations import FINDINGS, in_order
from recap.core.studies.study import Study, View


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


def build_corpus(source: Source, *, labels: Path | None = None, labeller: str = "rules", seed: int = 0) -> Corpus:
    """`labels` is a label file. `labeller` labels the reports that neither it nor the source does."""
    reader = load_labeller(labeller)
    roster = _Roster(source.records)
    records = roster.records
    # Before any study goes, so that one left out of the middle of a history does not split its patient in two.
    cut_links = list(cut_impossible_links(records))
    name_patients(records)

    if source.has_reports:
        roster.demote(filter(None, map(report_fault, records.values())))
    else:
        for record in records.values():
            record.labels = tuple(map(record.finding_labels.get, FINDINGS))
    if labels is not None:
        roster.demote(_take_labels(records, labels, source.sections))
    imageless, lost_images = ([], []) if source.images_checked else check_images(records, source.image_folder)
    roster.remove(imageless)
    if not roster.targets():
        raise _nothing_usable(source, roster.exclusions)

    notes = {**source.notes, **_settle_splits(roster, seed=seed, from_training=source.completes_splits)}
    if source.priors in ("time", "order"):
        linkable = (record for record in records.values() if record.has_history)
        notes |= link_priors(linkable, roster.removed.values(), by=source.priors)
    cut_links += cut_dangling_links(records, {exclusion.id for exclusion in roster.exclusions})
    notes["studies offered as history only that are nobody's prior"] = roster.dismiss_unneeded_priors()
    notes |= _count_views(roster.targets()) | count_doubts(records, named_by=source.named_by)
    if source.users_own:
        notes |= count_unrecognised([record.report for record in roster.targets()])

    unlabelled = [record for record in records.values() if record.labels is None]
    labelled_by = source.labels if labels is None else f"file:{labels.name}"
    if labelled_by:
        notes[f"reports without labels in {labelled_by}, labelled by {reader.name}"] = len(unlabelled)
    found = label_distinct(reader, (record.report for record in unlabelled))
    for record in unlabelled:
        record.labels = found[record.report]
    provenance = Provenance(
        format=source.format,
        source=str(source.path.absolute()),
        sections=source.sections,
        unit=source.unit,
        labels=labelled_by or reader.name,
        priors=source.priors,
        progressions=_fill_progressions(records, given_by=source.progressions or source.priors),
        findings=FINDINGS if source.has_reports else source.findings,
        details={"notes": {description: count for description, count in notes.items() if count}},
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


def _settle_splits(roster: _Roster, *, seed: int, from_training: bool) -> dict[str, int]:
    """Put all of each patient's records, removed ones too, in one split. Returns notes."""
    targets = roster.targets()
    stated = stated_splits(targets)
    strays = [
        (record, stated[record.patient]) for record in targets if record.split not in (None, stated[record.patient])
    ]
    roster.demote(Exclusion(r.id, f"in {r.split}, but its patient is in {split}", r.origin) for r, split in strays)
    drawn = draw_splits(stated, seed=seed, from_training=from_training)
    splits = stated | drawn
    for record in roster.records.values():
        record.split = splits.get(record.patient) or record.split or "train"
    for record in roster.removed.values():
        if record.split in (None, "train"):  # Its report may count towards the vocabulary.
            record.split = splits.get(record.patient, record.split)
    notes = {"patients whom the source puts in more than one split": len({record.patient for record, _ in strays})}
    moves = Counter(
        f"training patients moved to {split}, which the source lacks (seed {seed})"
        if stated[patient]
        else f"patients whose split was drawn (seed {seed})"
        for patient, split in drawn.items()
    )
    return notes | moves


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


def _take_labels(records: Mapping[str, Record], path: Path, sections: str) -> list[Exclusion]:
    """A study that the file lacks is excluded, so that all references have one labeller. A mere prior is not."""
    labels_by_id = match_labels(path, records.values(), sections=sections)
    for record in records.values():
        record.labels = labels_by_id.get(record.id)
    return [
        Exclusion(record.id, "not in the label file", path.name)
        for record in records.values()
        if record.labels is None and not record.prior_only
    ]


def _nothing_usable(source: Source, exclusions: list[Exclusion]) -> RecapError:
    if not exclusions:
        return RecapError(f"{source.path} lists no studies. Check the file.")
    counts = ", ".join(f"{reason}: {count:,}" for reason, count in Counter(e.reason for e in exclusions).items())
    first = exclusions[0]
    cure = "Check the reports." if source.named_by == "nothing" else f"Start with {first.id} ({first.detail})."
    return RecapError(f"{source.path} has no usable study ({counts}). {cure}")


def _fill_progressions(records: Mapping[str, Record], *, given_by: str) -> str:
    """Read from the report what the source does not state. Returns where the progressions came from."""
    comparisons_of = cache(read_progressions)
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
