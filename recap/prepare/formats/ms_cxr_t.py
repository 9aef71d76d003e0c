"""MS-CXR-T: pairs of MIMIC-CXR's images, with radiologists' judgements of how five findings changed."""

from pathlib import Path

from recap.core.errors import RecapError
from recap.core.studies.corpus import Exclusion
from recap.core.studies.observations import Progression, in_order
from recap.core.tabular.cells import name_key
from recap.core.tabular.reading import Row, read_table
from recap.prepare.mimic.discovery import find_files
from recap.prepare.mimic.release import release_near
from recap.prepare.mimic.reports import find_reports, read_reports
from recap.prepare.mimic.samples import pair_fault, record_of
from recap.prepare.options import ReaderOptions
from recap.prepare.records import Record, Source
from recap.prepare.rows import ragged_rows

ACCEPTS = frozenset({"images", "reports", "sections"})

_PATTERN = "MS_CXR_T_temporal_image_classification*.csv*"
_COLUMNS = {
    f"{finding.lower().replace(' ', '_')}_progression": finding
    for finding in ("Edema", "Consolidation", "Pneumonia", "Pneumothorax", "Pleural Effusion")
}
_PROGRESSIONS = {"improving": Progression.BETTER, "worsening": Progression.WORSE, "stable": Progression.STABLE}


def read(source: Path, options: ReaderOptions) -> Source:
    if not (found := find_files(source, _PATTERN)):
        raise RecapError(
            f"There is no MS_CXR_T_temporal_image_classification_v1.0.0.csv at {source}. "
            "It is in the PhysioNet project MS-CXR-T (physionet.org/content/ms-cxr-t)."
        )
    path, sections = found[0], options.sections or ("findings", "impression")
    table = read_table(path, required=("dicom_id", "previous_dicom_id", *_COLUMNS), skip_ragged=True)
    release = release_near(path, options.images, needs_tables=False)
    reports_path = find_reports(options.reports, release.folder, path.parent)
    pairs = [(release.image_id(row["dicom_id"]), release.image_id(row["previous_dicom_id"])) for row in table.rows]
    study_ids = {release.by_image[image].id: None for pair in pairs for image in pair if image}
    reports = read_reports(reports_path, study_ids, sections, release.notes)

    entries: list[Record | Exclusion] = [*ragged_rows(table)]
    priors: dict[str, Record] = {}
    for row, (image, prior_image) in zip(table.rows, pairs, strict=True):
        origin = table.origin(row.line)
        if image is None or prior_image is None:
            entries.append(Exclusion(origin, "image not in the release", origin))
            continue
        # A patient, and even an image, can be in several pairs.
        pair_id, exam, prior = f"{image}_{prior_image}", release.by_image[image], release.by_image[prior_image]
        progressions = _progressions(row)
        if fault := pair_fault(exam, prior):
            entries.append(Exclusion(pair_id, fault, origin))
        elif no_text := reports[exam.id].fault or reports[prior.id].fault:
            entries.append(Exclusion(pair_id, *no_text))
        elif progressions is None:
            entries.append(Exclusion(pair_id, "bad row", f"{origin}: use {', '.join(_PROGRESSIONS)} or a blank"))
        else:
            record = record_of(exam, reports[exam.id], image)
            record.id, record.origin, record.prior_id = pair_id, origin, prior_image
            record.progressions, record.finding_progressions = in_order(progressions.values()), progressions
            record.extra = {**record.extra, **table.other_cells(row)}
            priors[prior_image] = record_of(prior, reports[prior.id], prior_image, prior_only=True)
            # The data set has no split of its own, and the official one gives val and test under 2% of the patients.
            record.split = priors[prior_image].split = None
            entries.append(record)
    if not release.has_tables:
        release.notes["pairs whose order is unchecked, since the release's tables were not found"] = len(pairs)
    return Source(
        format="ms-cxr-t",
        path=path,
        image_folder=release.image_folder,
        records=sorted([*entries, *priors.values()], key=lambda entry: entry.id),
        sections="+".join(sections),
        unit="image",
        priors="ms-cxr-t",
        notes=release.notes,
    )


def _progressions(row: Row) -> dict[str, Progression] | None:
    """None if a value is unknown."""
    stated = {finding: name_key(row[column]) for column, finding in _COLUMNS.items() if row[column]}
    if not set(stated.values()) <= _PROGRESSIONS.keys():
        return None
    return {finding: _PROGRESSIONS[value] for finding, value in stated.items()}
