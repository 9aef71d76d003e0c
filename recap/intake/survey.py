"""Sorts a user's files and folders into studies and histories, by their headers alone."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from recap.core.console import progress
from recap.core.dicom.files import files_under
from recap.core.dicom.header import Header
from recap.core.dicom.history import History, find_histories
from recap.core.dicom.kinds import Kind
from recap.core.dicom.studies import DicomStudy, group_studies, without_copies
from recap.core.dicom.times import is_before
from recap.core.errors import RecapError
from recap.core.images.loading import check_image
from recap.intake.sources import header_of, refusal

_MOST_PRIORS = 8  # More than any model reads.
# A sound export holds these, so they are counted and are not errors.
_COMPANIONS = (Kind.DICOMDIR, Kind.PRESENTATION_STATE, Kind.DOSE_REPORT, Kind.OWN_DRAFT)


@dataclass(frozen=True, kw_only=True)
class Survey:
    studies: list[DicomStudy]  # Those with images, by patient and time. A PNG or JPEG is a study of its own.
    histories: dict[DicomStudy, History]  # Also of studies that have only a report.
    faults: dict[Path, str]  # Files that cannot be used, and why.
    passed_over: Counter[str]  # Harmless files, by what they are.
    inputs: list[Path]  # The images and reports.
    unusable: list[Header]  # Radiographs that are cut short or raw.

    def latest_of_one_patient(self) -> DicomStudy | None:
        """The study that comes after all others, if the headers show one."""
        if not self.studies or (self.histories[latest := self.studies[-1]].doubt and len(self.studies) > 1):
            return None
        patient = latest.header.patient
        others = [study.header.patient for study in self.studies[:-1]]
        return (
            latest
            if all(one.has_id and (one.id, one.issuer) == (patient.id, patient.issuer) for one in others)
            else None
        )

    def fault_after(self, study: DicomStudy) -> str | None:
        """Why the patient's later radiograph cannot be used, if there is one: `study` only seems to be the latest."""
        own = study.header
        for header in self.unusable:
            same_study = header.study_uid == own.study_uid != ""
            if not (same_study or header.patient.difference(own.patient)) and is_before(own.time, header.time):
                return self.faults[Path(header.path)]
        return None

    def awaiting_report(self) -> DicomStudy | None:
        """The one study that a folder is plainly about: its only one, or the unreported one after a reported prior."""
        latest = self.latest_of_one_patient()
        if latest is None or self.fault_after(latest):
            return None
        if len(self.studies) == 1:
            return latest
        return (
            latest if not latest.reports and any(prior.reports for prior in self.histories[latest].priors[:1]) else None
        )


def survey_files(paths: Sequence[Path], *, leave_out: Iterable[Path] = ()) -> Survey:
    """`leave_out` names files within the folders that have another role."""
    files = _list_files(paths, {path.resolve() for path in leave_out})
    headers: list[Header] = []
    faults, passed_over = {}, Counter[str]()
    with progress("Reading headers", len(files)) as advance:
        for path in files:
            try:
                header = header_of(path)
                if not header.is_dicom:
                    check_image(path)
                headers.append(header)
            except RecapError as error:
                faults[path] = str(error)
            advance()
    inputs = [Path(header.path) for header in headers if header.kind is not Kind.OWN_DRAFT]
    faults |= _damaged_copies(headers)
    damaged = [header for header in headers if Path(header.path) in faults]
    headers = [header for header in headers if Path(header.path) not in faults]
    distinct = without_copies(headers)
    passed_over["a second copy"] = len(headers) - len(distinct)
    for header in distinct:
        if header.kind in _COMPANIONS:
            passed_over[header.kind] += 1
        elif header.kind not in (Kind.RADIOGRAPH, Kind.REPORT):
            faults[Path(header.path)] = str(refusal(header))
    studies = group_studies(distinct)
    reports = sum(header.kind is Kind.REPORT for header in distinct)
    passed_over["the report of another examination"] = reports - sum(len(study.reports) for study in studies)
    return Survey(
        studies=sorted(
            (each for each in studies if each.images), key=lambda each: (each.header.patient.id, each.header.time)
        ),
        histories=find_histories(studies, depth=_MOST_PRIORS),
        faults=faults,
        passed_over=+passed_over,
        inputs=inputs,
        unusable=damaged + [header for header in distinct if header.kind in (Kind.NO_IMAGE, Kind.FOR_PROCESSING)],
    )


def _damaged_copies(headers: Sequence[Header]) -> dict[Path, str]:
    """So that an interrupted transfer does not stand in for the complete one."""
    counts = Counter(header.instance_uid for header in headers if header.instance_uid)
    faults = {}
    for header in headers:
        if header.kind is Kind.RADIOGRAPH and counts[header.instance_uid] > 1:
            try:
                check_image(header.path)
            except RecapError as error:
                faults[Path(header.path)] = str(error)
    return faults


def _list_files(paths: Sequence[Path], leave_out: set[Path]) -> list[Path]:
    files: dict[Path, Path] = {}
    for path in paths:
        if not path.exists():
            raise RecapError(f"{path} does not exist. Check the path.")
        for file in files_under(path) if path.is_dir() else [path]:
            if (place := file.resolve()) not in leave_out or file == path:
                files.setdefault(place, file)
    return list(files.values())
