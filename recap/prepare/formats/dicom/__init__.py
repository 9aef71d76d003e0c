"""A hospital's archive: a folder of DICOM files from a PACS, with reports from a RIS.

`report_table` and `report_files` read the reports' versions, `matching` gives them to the studies, `versions` picks
the text that counts, and `records` de-identifies it and hands each study to the builder.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from recap.core.console import warn
from recap.core.errors import RecapError
from recap.core.studies.corpus import Exclusion
from recap.dicom.files import files_under
from recap.dicom.header import Header
from recap.dicom.kinds import Kind
from recap.dicom.scanning import UnreadableFile, scan
from recap.dicom.studies import group_studies, without_copies
from recap.prepare.formats.dicom.matching import LOST_ZEROS, OTHER_PATIENT, Matches, match_reports
from recap.prepare.formats.dicom.records import make_records
from recap.prepare.formats.dicom.report_files import is_report_file, read_report_files
from recap.prepare.formats.dicom.report_table import read_report_table
from recap.prepare.formats.dicom.versions import Version
from recap.prepare.options import ReaderOptions
from recap.prepare.records import Record, Source

ACCEPTS = frozenset({"reports", "columns", "sections", "unit", "date_order"})

_HINTS = {
    LOST_ZEROS: "A spreadsheet may have dropped the zeros: export the table again with that column as text.",
    OTHER_PATIENT: "Check that the table and the images use the same ids, or rename the table's column PatientID.",
}


def read(source: Path, options: ReaderOptions) -> Source:
    folder, place = _check_places(source, options.reports)
    # The reports come first, so that a mistake in them does not wait for the images.
    files = scan(files_under(place), options.header_cache) if place.is_dir() else []
    report_files = [each for each in files if isinstance(each, Header) and is_report_file(each)]
    reports = list(read_report_files(report_files, options) if place.is_dir() else read_report_table(place, options))
    if not any(isinstance(each, Version) for each in reports):
        raise RecapError(f"{place} holds no report. Name a table, or a folder of tables, .txt, .rtf or DICOM SR files.")
    if not folder.is_relative_to(place):
        files += scan(files_under(folder), options.header_cache)
    taken = {str(place), *(header.path for header in report_files)}
    files = [each for name, each in {each.path: each for each in files}.items() if name not in taken]

    headers = [each for each in files if isinstance(each, Header) and each.is_dicom]
    radiographs = without_copies(header for header in headers if header.kind is Kind.RADIOGRAPH)
    excluded = list(_excluded_files(files, radiographs))
    if not radiographs:
        raise RecapError(f"{folder} holds no chest radiograph in DICOM ({_counted(excluded)}). Name the PACS's export.")
    studies = group_studies(radiographs)
    others = (header for header in headers if header.kind is not Kind.RADIOGRAPH)
    matches = match_reports(studies, (each for each in reports if isinstance(each, Version)), others)
    _check_matches(matches, len(studies), folder, place)
    records, notes = make_records(studies, matches, options)
    return Source(
        format="dicom",
        path=folder,
        image_folder=folder,
        records=[*excluded, *(each for each in reports if isinstance(each, Exclusion)), *matches.unmatched, *records],
        lost_visits=list(_lost_visits(files, radiographs)),
        sections="+".join(options.sections or ("findings",)),
        unit=options.unit or "study",
        priors="time",
        completes_splits=True,
        notes=matches.notes + notes,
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


def _excluded_files(files: Sequence[Header | UnreadableFile], radiographs: Sequence[Header]) -> Iterator[Exclusion]:
    kept = {header.path for header in radiographs}
    for entry in files:
        if isinstance(entry, UnreadableFile):
            yield Exclusion(entry.path, entry.reason, entry.error)
        elif not entry.is_dicom:
            yield Exclusion(entry.path, "file that is not DICOM")
        elif entry.kind is not Kind.RADIOGRAPH:
            yield Exclusion(entry.path, f"file that is {entry.kind}", entry.evidence)
        elif entry.path not in kept:
            yield Exclusion(entry.path, "file that repeats a SOPInstanceUID")


def _lost_visits(files: Sequence[Header | UnreadableFile], radiographs: Sequence[Header]) -> Iterator[Record]:
    """The studies that have only damaged images."""
    kept = {(header.study_uid, header.accession) for header in radiographs}
    for header in (entry.header for entry in files if isinstance(entry, UnreadableFile) and entry.header):
        if (header.study_uid, header.accession) not in kept:
            patient, time = header.patient.id, header.time or None
            yield Record(id=header.path, origin="", split=None, images=(), report="", patient_id=patient, time=time)


def _check_matches(matches: Matches, studies: int, folder: Path, reports: Path) -> None:
    reasons = Counter(exclusion.reason for exclusion in matches.unmatched)
    hints = [hint for reason, hint in _HINTS.items() if reasons[reason] > studies / 10]
    hint = " ".join(hints) or "Check that both cover the same period, and the column AccessionNumber."
    if not matches.versions:
        raise RecapError(
            f"No report in {reports} matches any of the {studies:,} studies in {folder} "
            f"({_counted(matches.unmatched)}). {hint}"
        )
    if 2 * len(matches.versions) < studies or hints:
        warn(f"Only {len(matches.versions):,} of {studies:,} studies have a report. {hint}")


def _counted(exclusions: Sequence[Exclusion]) -> str:
    counts = Counter(exclusion.reason for exclusion in exclusions)
    return "; ".join(f"{reason}: {count:,}" for reason, count in counts.items()) or "it is empty"
