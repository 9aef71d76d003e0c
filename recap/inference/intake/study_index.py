"""Sorts a user's files and folders into studies and histories, by their headers alone."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from recap.core.errors import RecapError
from recap.core.studies.study import View
from recap.core.studies.timeline import days_between
from recap.core.studies.views import without_view
from recap.dicom.files import files_under
from recap.dicom.header import Header
from recap.dicom.history import History, find_histories, group_patients
from recap.dicom.kinds import Kind
from recap.dicom.patients import Patient
from recap.dicom.scanning import UnreadableFile, scan
from recap.dicom.studies import DicomStudy, frontal_first, group_studies, without_copies
from recap.inference.intake.sources import refusal
from recap.inference.intake.unusable_files import UnusableFiles, may_be_radiograph

_MOST_PRIORS = 8  # More than any model reads.
# A sound export holds these, so they are counted and are not errors.
_AUXILIARY = (Kind.DICOMDIR, Kind.PRESENTATION_STATE, Kind.DOSE_REPORT, Kind.OWN_DRAFT)


@dataclass(frozen=True, kw_only=True)
class StudyIndex:
    """The studies among a user's files, each one's priors, and the files that cannot be used."""

    studies: list[DicomStudy]  # Those with images, by patient and time.
    histories: dict[DicomStudy, History]  # Also of studies that have only a report.
    faults: dict[Path, str]  # Files that cannot be used, and why.
    skipped: Counter[str]  # Harmless files, by what they are.
    inputs: list[Path]  # The images and reports.
    unusable: UnusableFiles

    def latest_of_one_patient(self) -> DicomStudy | None:
        """The study that comes after all others, if the headers show one."""
        if len(self.studies) < 2:
            return next(iter(self.studies), None)
        latest, groups = self.studies[-1], group_patients(self.studies)
        one_patient = len(groups) == 1 and len(groups[0][0]) == len(self.studies)
        return latest if one_patient and not self.histories[latest].ambiguity else None

    def fault_after(self, study: DicomStudy) -> str | None:
        """Why a file that may hold a later radiograph cannot be used: `study` may only seem to be the latest."""
        file = self.unusable.after(study.header)
        return None if file is None else self.faults[Path(file.path)]

    def awaiting_report(self) -> DicomStudy | None:
        """The one study that a folder is plainly about: its only one, or the unreported one after a reported prior."""
        latest = self.latest_of_one_patient()
        if latest is None or len(self.studies) == 1:
            return latest
        return (
            latest if not latest.reports and any(prior.reports for prior in self.histories[latest].priors[:1]) else None
        )

    def priors_of(self, study: DicomStudy, depth: int) -> tuple[tuple[DicomStudy, ...], str | None]:
        """Those that skip no study, and a warning if there may be others."""
        history = self.histories[study]
        if history.ambiguity:
            return (), f"No earlier study is taken as the prior: {history.ambiguity}."
        priors = history.priors[:depth]
        for position, prior in enumerate([*priors, None][:depth]):
            if self.unusable.between(prior.header if prior else None, study.header):
                return priors[:position], (
                    "A file that cannot be used may hold the prior study, so no older study is taken in its place. "
                    "Repair or remove that file (--format json lists it), or name the prior."
                )
        return priors, None


def index_studies(paths: Sequence[Path], *, leave_out: Iterable[Path] = ()) -> StudyIndex:
    """`leave_out` names files within the folders that have another role."""
    entries = scan(_list_files(paths, {path.resolve() for path in leave_out}), pictures=True)
    unreadable = [entry for entry in entries if isinstance(entry, UnreadableFile)]
    headers = [header for entry in entries if (header := entry if isinstance(entry, Header) else entry.header)]
    inputs = [Path(header.path) for header in headers if header.kind is not Kind.OWN_DRAFT]
    faults = {Path(file.path): file.error for file in unreadable if not file.header}
    unusable = [Header(path=str(path)) for path in faults if may_be_radiograph(path)]
    # A radiograph with damaged pixels stays its study's image, unless it would stand in for a complete copy.
    copies = Counter(header.instance_uid for header in headers if header.instance_uid)
    for file in unreadable:
        if file.header and copies[file.header.instance_uid] > 1:
            faults[Path(file.path)] = file.error
            unusable.append(file.header)
    headers = [header for header in headers if Path(header.path) not in faults]
    distinct = without_copies(headers)
    skipped = Counter({"a second copy": len(headers) - len(distinct)})
    for header in distinct:
        if header.kind in _AUXILIARY:
            skipped[header.kind] += 1
        elif header.kind not in (Kind.RADIOGRAPH, Kind.REPORT):
            faults[Path(header.path)] = str(refusal(header))
    unusable += [header for header in distinct if header.kind in (Kind.NO_IMAGE, Kind.FOR_PROCESSING)]
    studies = _join_laterals(_join_pictures(group_studies(distinct)))
    reports = sum(header.kind is Kind.REPORT for header in distinct)
    skipped["the report of another examination"] = reports - sum(len(study.reports) for study in studies)
    return StudyIndex(
        studies=sorted(
            (each for each in studies if each.images), key=lambda each: (each.header.patient.id, each.header.time)
        ),
        histories=find_histories(studies, depth=_MOST_PRIORS),
        faults=faults,
        skipped=+skipped,
        inputs=inputs,
        unusable=UnusableFiles(unusable, studies),
    )


def _join_pictures(studies: list[DicomStudy]) -> list[DicomStudy]:
    """A frontal and a lateral PNG or JPEG whose paths differ only in the view are one study."""
    alike: dict[tuple[Path, str], list[DicomStudy]] = defaultdict(list)
    for study in studies:
        if not study.header.is_dicom:
            alike[without_view(Path(study.header.path))].append(study)
    joined = set()
    for own in alike.values():
        if len(own) == 2 and sum(study.header.view is View.LATERAL for study in own) == 1:
            own[0].images = frontal_first(study.header for study in own)
            joined.add(own[1])
    return [study for study in studies if study not in joined]


def _join_laterals(studies: list[DicomStudy]) -> list[DicomStudy]:
    """Some sites order the lateral as a study of its own. It joins the patient's one frontal study of that hour."""
    visits: dict[tuple[Patient, str], list[DicomStudy]] = defaultdict(list)
    for study in studies:
        if study.images and study.header.patient.has_id and study.header.time:
            visits[study.header.patient, study.header.time[:10]].append(study)
    joined = set()
    for visit in visits.values():
        frontals = [study for study in visit if study.header.view is not View.LATERAL]
        for lateral in (study for study in visit if study not in frontals):
            apart = {study: days_between(*sorted((study.header.time, lateral.header.time))) for study in frontals}
            if len(near := [study for study, days in apart.items() if (days or 0) <= 1 / 24]) == 1:
                near[0].images += lateral.images
                near[0].reports += lateral.reports
                joined.add(lateral)
    return [study for study in studies if study not in joined]


def _list_files(paths: Sequence[Path], leave_out: set[Path]) -> list[Path]:
    files: dict[Path, Path] = {}
    for path in paths:
        if not path.exists():
            raise RecapError(f"{path} does not exist. Check the path.")
        for file in files_under(path) if path.is_dir() else [path]:
            if (place := file.resolve()) not in leave_out or file == path:
                files.setdefault(place, file)
    return list(files.values())
