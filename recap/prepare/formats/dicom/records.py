"""From studies and their reports' versions to the builder's records."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_

from recap.core.console import warn
from recap.core.studies.corpus import Exclusion
from recap.core.studies.study import SPLITS, StudyImage, View
from recap.dicom.header import Header
from recap.dicom.history import BLANK_ID, MAX_STUDIES_OF_A_LONE_ID, MAX_STUDIES_OF_AN_ID, group_patients
from recap.dicom.patients import is_placeholder
from recap.dicom.studies import DicomStudy, frontal_first
from recap.dicom.workers import parallel_map
from recap.prepare.formats.dicom.matching import Matches
from recap.prepare.formats.dicom.screening import text_fault
from recap.prepare.formats.dicom.versions import Version, final_text
from recap.prepare.options import ReaderOptions
from recap.prepare.records import Person, Record
from recap.prepare.rows import samples_of
from recap.reports.deidentification.identifiers import Identifiers
from recap.reports.deidentification.scrubbing import SCRUBBED, scrub_reports
from recap.reports.sections import parse_sections, target_of

_REPORTS_A_PROCESS = 1500  # Fewer would not repay its start.
_REPORTS_A_TASK = 256
_JOINED_LATERALS = "lateral views under an accession of their own, joined to the study that shares their report"
_CONSTANT_ID = "its PatientID is a constant, as after anonymising"
_SHARING = "studies that share a report with another (neither is the other's prior)"


@dataclass(eq=False, slots=True)
class _ReportedStudy:
    id: str
    images: list[Header]
    patient_id: str | None  # None if the header's id tells nobody apart.
    ambiguity: str | None  # Why the study can have no prior, and be none.
    versions: Sequence[Version]
    text: str
    fault: str | None
    shared: bool  # With an examination that is no chest radiograph.
    visit: str | None = None  # Shared by the studies of one report.


def make_records(
    studies: Sequence[DicomStudy], matches: Matches, options: ReaderOptions
) -> tuple[list[Record | Exclusion], Counter[str]]:
    """The records in order of id, and counts of oddities."""
    patients, notes, cases = _patients(studies), Counter[str](), []
    for study, name in zip(studies, _ids(studies), strict=True):
        versions = matches.versions.get(study, [])
        text, fault = final_text(versions) if versions else ("", "study without a report")
        cases.append(
            _ReportedStudy(name, study.images, *patients[study], versions, text, fault, study in matches.shared)
        )
    cases = _settle_shared_reports(sorted(cases, key=lambda case: case.id), notes)
    with parallel_map(processes=len(cases) // _REPORTS_A_PROCESS, chunksize=_REPORTS_A_TASK) as spread:
        texts = scrub_reports({case: (case.text, _identifiers(case)) for case in cases}, spread=spread)
    notes[SCRUBBED] = sum(texts[case] != case.text for case in cases)
    for ambiguity, count in Counter(case.ambiguity for case in cases if case.ambiguity).items():
        warn(
            f"Studies refused a prior, each because {ambiguity}: {count:,}. Export true or pseudonymous ids and dates."
        )
    return [entry for case in cases for entry in _entries(case, texts[case], options)], notes


def _patients(studies: Sequence[DicomStudy]) -> dict[DicomStudy, tuple[str | None, str | None]]:
    """Each study's patient, for the split, and why its header cannot give it a history, if it cannot."""
    patients: dict[DicomStudy, tuple[str | None, str | None]] = dict.fromkeys(studies, (None, BLANK_ID))
    groups = group_patients(studies)
    lone = len(groups) == 1
    issuers = Counter(own[0].header.patient.id for own, _ in groups if own[0].header.patient.issuer)
    for own, ambiguity in groups:
        patient = own[0].header.patient
        # One id from two issuers is two people.
        name = f"{patient.issuer}/{patient.id}" if issuers[patient.id] > 1 else patient.id
        constant = len(own) > (MAX_STUDIES_OF_A_LONE_ID if lone else MAX_STUDIES_OF_AN_ID) or (lone and ambiguity)
        patients |= dict.fromkeys(own, (None, _CONSTANT_ID) if constant else (name, ambiguity))
    return patients


def _ids(studies: Sequence[DicomStudy]) -> list[str]:
    """The accession; where that is missing or not unique, the study UID; failing that, the first file."""
    choices = [(study.header.accession, study.header.study_uid, study.header.path) for study in studies]
    counts = Counter(name for names in choices for name in set(names))
    return [next(name for name in names if name and counts[name] == 1) for names in choices]


def _settle_shared_reports(cases: Sequence[_ReportedStudy], notes: Counter[str]) -> list[_ReportedStudy]:
    """A study must not get its own report as its prior's. A table may list both accessions, or repeat the text."""
    sharing: dict[object, list[_ReportedStudy]] = defaultdict(list)
    listed = Counter(id(version) for case in cases for version in case.versions)
    for case in cases:
        shared = next((id(version) for version in case.versions if listed[id(version)] > 1), None)
        day = case.images[0].time[:10]
        repeated = (case.patient_id, day, case.text) if case.text and day and not case.ambiguity else None
        sharing[shared or repeated or case].append(case)
    kept = []
    for group in sharing.values():
        frontal = [case for case in group if case.images[0].view is not View.LATERAL] or group[:1]
        for lateral in (case for case in group if case not in frontal):
            frontal[0].images = frontal_first(frontal[0].images + lateral.images)
            notes[_JOINED_LATERALS] += len(lateral.images)
        for case in frontal if len(frontal) > 1 else ():
            case.visit = frontal[0].id
            notes[_SHARING] += 1
        kept += frontal
    return sorted(kept, key=lambda case: case.id)


def _identifiers(case: _ReportedStudy) -> Identifiers:
    stated = tuple(name for version in case.versions for name in (version.patient_id, *version.accessions))
    known = [image.identifiers for image in case.images] + [version.identifiers for version in case.versions]
    return reduce(or_, dict.fromkeys(known), Identifiers(ids=stated))


def _patient_id(case: _ReportedStudy) -> str | None:
    """The table's id can keep a patient in one split where the header's is blank."""
    if case.patient_id or case.images[0].patient.has_id:
        return case.patient_id
    return next((version.patient_id for version in case.versions if not is_placeholder(version.patient_id)), None)


def _entries(case: _ReportedStudy, text: str, options: ReaderOptions) -> Iterator[Record | Exclusion]:
    header, sections = case.images[0], parse_sections(text)
    splits = [version.split for version in case.versions if version.split]
    if misleading := text_fault(text, sections, shared=case.shared):
        sections = {}  # Without a text it is no prior either.
    fault = misleading or case.fault
    if case.ambiguity and not fault:
        yield Exclusion(case.id, f"no prior, as {case.ambiguity} (study kept)", header.path)
    record = Record(
        id=case.id,
        origin=header.path,
        patient_id=_patient_id(case),
        split=max(splits, key=SPLITS.index, default=None),
        images=tuple(StudyImage(image.path, image.view) for image in case.images),
        report=target_of(sections, options.sections or ("findings",), addendum=True),
        sections=sections,
        time=header.time or None,
        extra={"sex": header.patient.sex, "age": _age(header), "device": header.device, "site": header.site},
        fault=fault,
        person=Person.from_header(header.patient.name, header.patient.birth_date, header.patient.sex),
        has_history=not case.ambiguity,
    )
    for sample in samples_of(record, options.unit):
        yield replace(sample, study_id=case.visit) if case.visit else sample


def _age(header: Header) -> str:
    born, day = header.patient.birth_date, header.time[:10]
    if header.age is not None:
        return str(header.age)
    return str(int(day[:4]) - int(born[:4]) - (day[5:] < born[5:])) if born and born <= day else ""
