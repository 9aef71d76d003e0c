"""From any format's records to a corpus. Every step is linear, and whatever it leaves out becomes an Exclusion."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import fields
from functools import cache
from pathlib import Path

from recap.core.console import progress
from recap.core.errors import RecapError, some_of
from recap.core.images.loading import MissingImageError, check_image
from recap.core.labellers import Labeller, load_labeller
from recap.core.labellers.comparisons import read_progressions
from recap.core.readers.label_file import read_label_file
from recap.core.readers.links import cut_dangling_links, cut_impossible_links, name_patients
from recap.core.readers.records import Record, Source
from recap.core.studies.corpus import Corpus, Exclusion, Provenance
from recap.core.studies.observations import Labels
from recap.core.studies.study import Study, StudyImage

MAX_REPORT_CHARACTERS = 20_000

_REPORTS_AT_ONCE = 512
_WORD = re.compile(r"[^\W_]")
_HALF_CHARACTER = re.compile(r"[\ud800-\udfff]")  # JSON can spell these; UTF-8 cannot.


def build_corpus(source: Source, *, labels: Path | None = None, labeller: str = "rules") -> Corpus:
    """`labels` is a label file. `labeller` labels the reports that neither it nor the source does."""
    reader = load_labeller(labeller)
    exclusions: list[Exclusion] = []
    records = _by_id(source.records, exclusions)
    # Before any study goes, so that one left out of the middle of a history does not split its patient in two.
    cut_links = list(cut_impossible_links(records))
    name_patients(records)

    _exclude(records, exclusions, filter(None, map(_report_fault, records.values())))
    if labels is not None:
        _exclude(records, exclusions, _take_labels(records, labels))
    imageless, lost_images = _check_images(records, source.image_folder)
    imageless_reports = {
        record.id: record.report
        for record in (records[exclusion.id] for exclusion in imageless)
        if record.split == "train" and not record.prior_only
    }
    _exclude(records, exclusions, imageless)
    if all(record.prior_only for record in records.values()):
        raise _nothing_usable(source, exclusions)
    cut_links += cut_dangling_links(records, {exclusion.id for exclusion in exclusions})
    exclusions += [exclusion for exclusion in lost_images + cut_links if exclusion.id in records]

    notes = {**source.notes, "patients in more than one split": _patients_across_splits(records.values())}
    unlabelled = [record for record in records.values() if record.labels is None]
    labelled_by = source.labels if labels is None else f"file:{labels.name}"
    if labelled_by:
        notes[f"reports without labels in {labelled_by}, labelled by {reader.name}"] = len(unlabelled)
    _label(unlabelled, reader)
    provenance = Provenance(
        format=source.format,
        source=str(source.path.absolute()),
        sections=source.sections,
        unit=source.unit,
        labels=labelled_by or reader.name,
        priors=source.priors,
        progressions=_fill_progressions(records.values(), given_by=source.progressions or source.priors),
        details={"notes": {description: count for description, count in notes.items() if count}},
    )
    names = [field.name for field in fields(Study)]
    return Corpus(
        studies=[Study(**{name: getattr(record, name) for name in names}) for record in records.values()],
        provenance=provenance,
        exclusions=exclusions,
        imageless_training_reports=imageless_reports,
    )


def _by_id(entries: Iterable[Record | Exclusion], exclusions: list[Exclusion]) -> dict[str, Record]:
    records: dict[str, Record] = {}
    for entry in entries:
        if isinstance(entry, Exclusion):
            exclusions.append(entry)
        elif _HALF_CHARACTER.search("".join((entry.id, entry.report, *entry.extra.values()))):
            exclusions.append(Exclusion(entry.origin, "bad row", "its text is not valid Unicode"))
        elif (first := records.setdefault(entry.id, entry)) is not entry:
            exclusions.append(Exclusion(entry.id, "duplicate id", f"{entry.origin}; kept {first.origin}"))
    return records


def _exclude(records: dict[str, Record], exclusions: list[Exclusion], faults: Iterable[Exclusion]) -> None:
    for fault in list(faults):
        del records[fault.id]
        exclusions.append(fault)


def _report_fault(record: Record) -> Exclusion | None:
    if len(record.report) > MAX_REPORT_CHARACTERS:
        return Exclusion(record.id, f"report over {MAX_REPORT_CHARACTERS:,} characters", record.origin)
    return None if _WORD.search(record.report) else Exclusion(record.id, "empty report", record.origin)


def _take_labels(records: Mapping[str, Record], path: Path) -> list[Exclusion]:
    """A study that the file lacks is excluded, so that all references have one labeller. A mere prior is not."""
    labels_by_id = read_label_file(path)
    if records and labels_by_id.keys().isdisjoint(records):
        raise RecapError(
            f"{path} labels none of the studies. Its ids: {some_of(labels_by_id, 2) or 'none'}. "
            f"The studies' ids: {some_of(records, 2)}. Name the labels of this data set, or leave --labels out."
        )
    for record in records.values():
        record.labels = labels_by_id.get(record.id)
    return [
        Exclusion(record.id, "not in the label file", path.name)
        for record in records.values()
        if record.labels is None and not record.prior_only
    ]


def _check_images(records: Mapping[str, Record], folder: Path) -> tuple[list[Exclusion], list[Exclusion]]:
    """The studies whose first image is unusable, and the later images that the others have lost."""
    imageless, lost = [], []
    with progress("Checking images", len(records)) as advance:
        for record in records.values():
            advance()
            if fault := _image_fault(record.images[0]) if record.images else ("image missing", record.origin):
                imageless.append(Exclusion(record.id, *fault))
                continue
            faults = {image: fault for image in record.images[1:] if (fault := _image_fault(image))}
            lost += [Exclusion(record.id, f"later {reason} (study kept)", why) for reason, why in faults.values()]
            record.images = tuple(image for image in record.images if image not in faults)
    if records and len(imageless) == len(records):
        raise RecapError(
            f"None of the {len(records):,} studies has a readable image in {folder}. The first: {imageless[0].reason}: "
            f"{imageless[0].detail.removesuffix('.')}. Name the folder that image paths start from with --images."
        )
    return imageless, lost


def _image_fault(image: StudyImage) -> tuple[str, str] | None:
    try:
        check_image(image.path)
    except MissingImageError:
        return "image missing", image.path
    except RecapError as error:
        return "image unreadable", str(error)
    return None


def _nothing_usable(source: Source, exclusions: list[Exclusion]) -> RecapError:
    if not exclusions:
        return RecapError(f"{source.path} lists no studies. Check the file.")
    counts = ", ".join(f"{reason}: {count:,}" for reason, count in Counter(e.reason for e in exclusions).items())
    first = exclusions[0]
    return RecapError(f"{source.path} has no usable study ({counts}). Start with {first.id} ({first.detail}).")


def _patients_across_splits(records: Iterable[Record]) -> int:
    splits = Counter(patient for patient, _ in {(record.patient_id, record.split) for record in records})
    return sum(count > 1 for count in splits.values())


def _label(records: list[Record], labeller: Labeller) -> None:
    reports = list(dict.fromkeys(record.report for record in records))
    labels: dict[str, Labels] = {}
    with progress("Labelling reports", len(reports)) as advance:
        for start in range(0, len(reports), _REPORTS_AT_ONCE):
            batch = reports[start : start + _REPORTS_AT_ONCE]
            labels.update(zip(batch, labeller.label(batch), strict=True))
            advance(len(batch))
    for record in records:
        record.labels = labels[record.report]


def _fill_progressions(records: Iterable[Record], *, given_by: str) -> str:
    """Read from the report what the source does not state. Returns where the progressions came from."""
    comparisons_of = cache(read_progressions)
    origins = set()
    for record in records:
        if record.prior_id is None:
            record.progressions, record.finding_progressions = (), {}
        elif record.progressions is None:
            comparisons = comparisons_of(record.report)
            record.progressions, record.finding_progressions = comparisons.overall, comparisons.by_finding
            origins.add("reports")
        else:
            origins.add(given_by)
    return "+".join(sorted(origins)) or "none"
