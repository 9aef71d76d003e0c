"""A folder of DICOM files from a PACS, with reports from a RIS."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from recap.core.console import warn
from recap.core.errors import RecapError
from recap.core.studies.corpus import Exclusion
from recap.dicom.header import Header
from recap.dicom.kinds import Kind
from recap.dicom.scanning import LostRadiograph, scan
from recap.dicom.studies import group_studies, without_copies
from recap.prepare.formats.dicom.matching import LOST_ZEROS, OTHER_PATIENT, Join, join_reports
from recap.prepare.formats.dicom.records import assemble
from recap.prepare.formats.dicom.report_files import is_report_file, read_report_files
from recap.prepare.formats.dicom.report_table import read_report_table
from recap.prepare.formats.dicom.versions import Version
from recap.prepare.options import ReaderOptions
from recap.prepare.records import Record, Source

ACCEPTS = frozenset({"reports", "columns", "sections", "unit", "date_order"})

_CURES = {
    LOST_ZEROS: "A spreadsheet may have dropped the zeros: export the table again with that column as text.",
    OTHER_PATIENT: "Check that the table and the images use the same ids, or rename the table's column PatientID.",
}


def read(source: Path, options: ReaderOptions) -> Source:
    folder, place = _check_places(source, options.reports)
    # The reports come first, so that a mistake in them does not wait for the images.
    files = scan(place, options.header_cache) if place.is_dir() else []
    report_files = [each for each in files if isinstance(each, Header) and is_report_file(each)]
    reports = list(read_report_files(report_files, options) if place.is_dir() else read_report_table(place, options))
    if not any(isinstance(each, Version) for each in reports):
        raise RecapError(f"{place} holds no report. Name a table, or a folder of tables, .txt, .rtf or DICOM SR files.")
    if not folder.is_relative_to(place):
        files += scan(folder, options.header_cache)
    taken = {str(place), *(header.path for header in report_files)}
    files = [each for name, each in {_path(each): each for each in files}.items() if name not in taken]

    headers = [each for each in files if isinstance(each, Header) and each.is_dicom]
    radiographs = without_copies(header for header in headers if header.kind is Kind.RADIOGRAPH)
    strays = list(_strays(files, radiographs))
    if not radiographs:
        raise RecapError(f"{folder} holds no chest radiograph in DICOM ({_counted(strays)}). Name the PACS's export.")
    studies = group_studies(radiographs)
    others = (header for header in headers if header.kind is not Kind.RADIOGRAPH)
    join = join_reports(studies, (each for each in reports if isinstance(each, Version)), others)
    _check_join(join, len(studies), folder, place)
    records, notes = assemble(studies, join, options)
    return Source(
        format="dicom",
        path=folder,
        image_folder=folder,
        records=[*strays, *(each for each in reports if isinstance(each, Exclusion)), *join.unmatched, *records],
        lost_visits=list(_lost_visits(files, radiographs)),
        sections="+".join(options.sections or ("findings",)),
        unit=options.unit or "study",
        priors="time",
        completes_splits=True,
        notes=join.notes + notes,
        images_checked=True,
        users_own=True,
        named_by="nothing",
    )


def _check_places(source: Path, reports: Path | None) -> tuple[Path, Path]:
    if not source.is_dir():
        cause = "is not a folder" if source.exists() else "does not exist"
        raise RecapError(f"{source} {cause}. Name the folder that holds the DICOM files.")
    if reports is None:
        raise RecapError(
            f"The format dicom needs --reports: a table or a folder. "
            f"If {source} holds structured reports, name it again."
        )
    if not reports.exists():
        raise RecapError(f"{reports} does not exist. Check the path.")
    return source.resolve(), reports.resolve()


def _path(entry: Header | Exclusion) -> str:
    return entry.path if isinstance(entry, Header) else entry.id


def _strays(files: Sequence[Header | Exclusion], radiographs: Sequence[Header]) -> Iterator[Exclusion]:
    kept = {header.path for header in radiographs}
    for entry in files:
        if isinstance(entry, Exclusion):
            yield Exclusion(entry.id, entry.reason, entry.detail)  # Without a lost radiograph's header.
        elif not entry.is_dicom:
            yield Exclusion(entry.path, "file that is not DICOM")
        elif entry.kind is not Kind.RADIOGRAPH:
            yield Exclusion(entry.path, f"file that is {entry.kind}", entry.evidence)
        elif entry.path not in kept:
            yield Exclusion(entry.path, "file that repeats a SOPInstanceUID")


def _lost_visits(files: Sequence[Header | Exclusion], radiographs: Sequence[Header]) -> Iterator[Record]:
    """The studies that have only damaged images."""
    kept = {(header.study_uid, header.accession) for header in radiographs}
    for header in (entry.header for entry in files if isinstance(entry, LostRadiograph)):
        if (header.study_uid, header.accession) not in kept:
            patient, time = header.patient.id, header.time or None
            yield Record(id=header.path, origin="", split=None, images=(), report="", patient_id=patient, time=time)


def _check_join(join: Join, studies: int, folder: Path, reports: Path) -> None:
    reasons = Counter(exclusion.reason for exclusion in join.unmatched)
    cures = [cure for reason, cure in _CURES.items() if reasons[reason] > studies / 10]
    cure = " ".join(cures) or "Check that both cover the same period, and the column AccessionNumber."
    if not join.versions:
        raise RecapError(
            f"No report in {reports} matches any of the {studies:,} studies in {folder} ({_counted(join.unmatched)}). "
            f"{cure}"
        )
    if 2 * len(join.versions) < studies or cures:
        warn(f"Only {len(join.versions):,} of {studies:,} studies have a report. {cure}")


def _counted(exclusions: Sequence[Exclusion]) -> str:
    counts = Counter(exclusion.reason for exclusion in exclusions)
    return "; ".join(f"{reason}: {count:,}" for reason, count in counts.items()) or "it is empty"
