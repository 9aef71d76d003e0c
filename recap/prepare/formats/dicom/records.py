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
from recap.dicom.patients import is_placeholder
from recap.dicom.studies import DicomStudy, frontal_first
from recap.dicom.workers import parallel_map
from recap.prepare.formats.dicom.matching import Join
from recap.prepare.formats.dicom.patients import Owner, find_owners
from recap.prepare.formats.dicom.screening import text_fault
from recap.prepare.formats.dicom.versions import Version, standing_text
from recap.prepare.options import ReaderOptions
from recap.prepare.records import Person, Record
from recap.prepare.rows import samples_of
from recap.reports.deidentification.identifiers import Identifiers
from recap.reports.deidentification.scrubbing import SCRUBBED, scrub_reports
from recap.reports.sections.hospital import sections_of, target_with_addendum

_REPORTS_A_PROCESS = 1500  # Fewer would not repay its start.
_REPORTS_A_TASK = 256
_JOINED_LATERALS = "lateral views under an accession of their own, joined to the study that shares their report"
_SHARING = "studies that share a report with another (neither is the other's prior)"


@dataclass(eq=False, slots=True, kw_only=True)
class _Case:
    id: str
    images: list[Header]
    owner: Owner
    versions: Sequence[Version]
    text: str
    fault: str | None
    shared: bool  # With an examination that is no chest radiograph.
    visit: str | None = None  # Shared by the studies of one report.


def assemble(
    studies: Sequence[DicomStudy], join: Join, options: ReaderOptions
) -> tuple[list[Record | Exclusion], Counter[str]]:
    """The records in order of id, and counts of oddities."""
    owners, notes, cases = find_owners(studies), Counter[str](), []
    for study, name in zip(studies, _ids(studies), strict=True):
        own, shared = join.versions.get(study, ()), study in join.shared
        text, fault = standing_text(own) if own else ("", "study without a report")
        cases.append(
            _Case(
                id=name, images=study.images, owner=owners[study], versions=own, text=text, fault=fault, shared=shared
            )
        )
    cases = _settle_shared_reports(sorted(cases, key=lambda case: case.id), notes)
    with parallel_map(processes=len(cases) // _REPORTS_A_PROCESS, calls_a_task=_REPORTS_A_TASK) as spread:
        texts = scrub_reports({case: (case.text, _identifiers(case)) for case in cases}, spread=spread)
    notes[SCRUBBED] = sum(texts[case] != case.text for case in cases)
    _warn_of_doubts(cases)
    return [entry for case in cases for entry in _entries(case, texts[case], options)], notes


def _ids(studies: Sequence[DicomStudy]) -> list[str]:
    """The accession; where that is missing or not unique, the study UID; failing that, the first file."""
    choices = [(study.header.accession, study.header.study_uid, study.header.path) for study in studies]
    counts = Counter(name for names in choices for name in set(names))
    return [next(name for name in names if name and counts[name] == 1) for names in choices]


def _settle_shared_reports(cases: Sequence[_Case], notes: Counter[str]) -> list[_Case]:
    """A study must not get its own report as its prior's. A table may list both accessions, or repeat the text."""
    sharing: dict[object, list[_Case]] = defaultdict(list)
    listed = Counter(id(version) for case in cases for version in case.versions)
    for case in cases:
        shared = next((id(version) for version in case.versions if listed[id(version)] > 1), None)
        day = case.images[0].time[:10]
        repeated = (case.owner.patient_id, day, case.text) if case.text and day and not case.owner.doubt else None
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


def _identifiers(case: _Case) -> Identifiers:
    stated = tuple(name for version in case.versions for name in (version.patient_id, *version.accessions))
    known = [image.identifiers for image in case.images] + [version.identifiers for version in case.versions]
    return reduce(or_, dict.fromkeys(known), Identifiers(ids=stated))


def _warn_of_doubts(cases: Sequence[_Case]) -> None:
    for doubt, count in Counter(case.owner.doubt for case in cases if case.owner.doubt).items():
        warn(f"Studies refused a prior, each because {doubt}: {count:,}. Export true or pseudonymous ids and dates.")


def _patient_id(case: _Case) -> str | None:
    """The table's id can keep a patient in one split where the header's is blank."""
    if case.owner.patient_id or case.images[0].patient.has_id:
        return case.owner.patient_id
    return next((version.patient_id for version in case.versions if not is_placeholder(version.patient_id)), None)


def _entries(case: _Case, text: str, options: ReaderOptions) -> Iterator[Record | Exclusion]:
    header, sections = case.images[0], sections_of(text)
    splits = [version.split for version in case.versions if version.split]
    if unsound := text_fault(text, sections, shared=case.shared):
        sections = {}  # Without a text it is no prior either.
    fault = unsound or case.fault
    if case.owner.doubt and not fault:
        yield Exclusion(case.id, f"no prior, as {case.owner.doubt} (study kept)", header.path)
    record = Record(
        id=case.id,
        origin=header.path,
        patient_id=_patient_id(case),
        split=max(splits, key=SPLITS.index, default=None),
        images=tuple(StudyImage(image.path, image.view) for image in case.images),
        report=target_with_addendum(sections, options.sections or ("findings",)),
        sections=sections,
        time=header.time or None,
        extra={"sex": header.patient.sex, "age": _age(header), "device": header.device, "site": header.site},
        fault=fault,
        person=Person.from_header(header.patient.name, header.patient.birth_date, header.patient.sex),
        has_history=not case.owner.doubt,
    )
    for sample in samples_of(record, options.unit):
        yield replace(sample, study_id=case.visit) if case.visit else sample


def _age(header: Header) -> str:
    born, day = header.patient.birth_date, header.time[:10]
    if header.age is not None:
        return str(header.age)
    return str(int(day[:4]) - int(born[:4]) - (day[5:] < born[5:])) if born and born <= day else ""
