"""The corpus builder: a format's reader, then the steps that all formats share."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path

from recap.core.errors import RecapError
from recap.core.studies.corpus import Corpus, Exclusion, Provenance
from recap.core.studies.observations import FINDINGS
from recap.core.studies.study import Study
from recap.prepare.formats import read_source
from recap.prepare.mimic.radgraph import read_spatial_entities
from recap.prepare.options import ReaderOptions
from recap.prepare.records import Source
from recap.prepare.steps.checks import check_reports_describe, count_overruled_dates, count_views
from recap.prepare.steps.cohort import Cohort
from recap.prepare.steps.columns import drop_identifying_columns
from recap.prepare.steps.history import link_priors
from recap.prepare.steps.labels.assignment import apply_label_file, complete_labels, label_reports, unreadable_reports
from recap.prepare.steps.leaks import find_copies, remove_leaks
from recap.prepare.steps.links import cut_copied_priors, cut_dangling_links, cut_impossible_links, name_patients
from recap.prepare.steps.progressions import fill_progressions
from recap.prepare.steps.screening import check_images, report_fault
from recap.prepare.steps.splits import assign_splits
from recap.reports.labellers import load_labeller


def prepare_corpus(
    format_name: str,
    source: Path,
    options: ReaderOptions,
    *,
    labels: Path | None = None,
    labeller: str = "rules",
    radgraph: Path | None = None,
) -> Corpus:
    """`labels` is a label file. `labeller` labels the reports that neither it nor the source does."""
    for path in (labels, radgraph):  # These are read last, minutes from now.
        if path is not None and not path.exists():
            raise RecapError(f"{path} does not exist. Check the path.")
    corpus = build_corpus(read_source(format_name, source, options), labels, labeller, options.keep_columns)
    if radgraph is None:
        return corpus
    entities = read_spatial_entities(radgraph, corpus.split("train"))
    return replace(corpus, spatial_entities=entities, provenance=replace(corpus.provenance, entities="radgraph"))


def build_corpus(source: Source, labels: Path | None, labeller_name: str, keep_columns: Sequence[str]) -> Corpus:
    """Whatever a step leaves out becomes an `Exclusion`, and whatever it only counts becomes a note."""
    labeller = load_labeller(labeller_name)
    cohort = Cohort(source.records)
    records, notes = cohort.records, dict(source.notes)

    # 1. Patients. Before any study goes, so that a gap in a history does not split its patient in two.
    cut_links = list(cut_impossible_links(records))
    anonymous = {record.id for record in records.values() if source.users_own and not record.patient_id}
    name_patients(records)

    # 2. Screening of reports, labels and images.
    labelled_by, findings = source.labels, source.findings
    if source.has_reports:
        cohort.demote(filter(None, map(report_fault, records.values())))
    if labels is not None:
        labelled_by, findings, file_notes = apply_label_file(records.values(), labels, source.sections)
        notes |= file_notes
        # So that all references have one labeller. A mere prior is none.
        cohort.demote(Exclusion(r.id, "not in the label file", labels.name) for r in cohort.targets() if not r.labels)
    if source.has_reports:
        cohort.remove(unreadable_reports(records.values()))
    else:
        cohort.remove(complete_labels(records.values(), findings))
    imageless, lost_images = ([], []) if source.images_checked else check_images(records, source.image_folder)
    cohort.remove(imageless)
    if not cohort.targets():
        raise _nothing_usable(source, cohort.exclusions)

    # 3. Splits, without leakage.
    copies = find_copies(records.values())
    published = {} if source.users_own else {record.id: record.split for record in records.values()}
    notes |= assign_splits(cohort, copies, anonymous, from_training=source.completes_splits)
    published_leaks = remove_leaks(cohort, copies, published)
    if anonymous and not {"val", "test"} <= {record.split for record in cohort.targets()}:
        raise RecapError(
            f"{source.path}: the patient of {len(anonymous):,} studies is unknown, so they cannot be held out, and "
            "too few others remain to fill val and test. Export the images with true or pseudonymous patient ids."
        )

    # 4. Priors.
    if source.priors in ("time", "order"):
        linkable = (record for record in records.values() if record.has_history)
        # A report compares with the latest study, whether we have it or not. Published sets keep their authors' rule.
        older_serves = not (source.users_own and source.has_reports)
        lost = [*cohort.removed.values(), *source.lost_visits]
        notes |= link_priors(linkable, lost, by=source.priors, older_serves=older_serves)
    cut_links += cut_dangling_links(records, {exclusion.id for exclusion in cohort.exclusions})
    if not source.has_reports:
        cut_links += cut_copied_priors(records, copies)
    notes["studies offered as history only that are nobody's prior"] = cohort.drop_unused_priors()
    notes |= count_views(cohort.targets()) | count_overruled_dates(records)

    # 5. The source's other columns, then labels and progressions.
    notes |= drop_identifying_columns(records.values(), keep_columns)
    if source.has_reports:
        if source.users_own:
            notes |= check_reports_describe([r.report for r in cohort.targets() if r.labels is None], source.path)
        labelled_by, label_notes = label_reports(records.values(), labeller, given_by=labelled_by, given=findings)
        notes |= label_notes
    progressions = fill_progressions(records, given_by=source.priors)

    provenance = Provenance(
        format=source.format,
        source=str(source.path.absolute()),
        sections=source.sections,
        unit=source.unit,
        labels=labelled_by or "none",
        priors=source.priors,
        progressions=progressions,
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
        exclusions=cohort.exclusions + [fault for fault in lost_images + cut_links if fault.id in records],
        imageless_training_reports={
            record.id: record.report
            for record in (cohort.removed[fault.id] for fault in imageless)
            if record.split == "train" and not record.prior_only
        },
    )


def _nothing_usable(source: Source, exclusions: list[Exclusion]) -> RecapError:
    if not exclusions:
        return RecapError(f"{source.path} lists no studies. Check the file.")
    counts = ", ".join(f"{reason}: {count:,}" for reason, count in Counter(e.reason for e in exclusions).items())
    first = exclusions[0]
    cure = "Check the reports." if source.named_by == "nothing" else f"Start with {first.id} ({first.detail})."
    return RecapError(f"{source.path} has no usable study ({counts}). {cure}")
