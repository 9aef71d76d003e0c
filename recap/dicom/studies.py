"""Groups headers into studies, each with its radiographs and its reports."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import combinations

from recap.core.studies.study import StudyImage
from recap.core.studies.views import view_rank
from recap.dicom.header import Header
from recap.dicom.kinds import Kind
from recap.dicom.patients import Patient


@dataclass(eq=False, slots=True)
class DicomStudy:
    """The files of one examination."""

    images: list[Header] = field(default_factory=list)  # The best frontal view first. None if only its report is here.
    reports: list[Header] = field(default_factory=list)  # Verified ones first, then the latest.

    @property
    def header(self) -> Header:
        return (self.images or self.reports)[0]


def frontal_first(images: Iterable[Header]) -> list[Header]:
    """Among images of one view, originals come first; otherwise the order stays."""
    return sorted(images, key=lambda image: (view_rank(StudyImage("", image.view)), image.derived))


def without_copies(headers: Iterable[Header]) -> list[Header]:
    """The first file of each instance. A UID that an anonymiser gave to different images does not make them one."""
    firsts: dict[tuple[object, ...], Header] = {}
    for each in headers:
        instance = each.instance_uid or each.path, each.kind, each.view
        firsts.setdefault((*instance, each.patient, each.age, *_study_key(each)), each)
    return list(firsts.values())


def group_studies(headers: Iterable[Header]) -> list[DicomStudy]:
    """A report without images makes a study of its own, unless it is shown to describe something else."""
    images: dict[tuple[str, ...], list[Header]] = defaultdict(list)
    imageless: dict[tuple[str, ...], list[Header]] = defaultdict(list)
    reports, other_studies = [], set()
    for header in headers:
        if header.kind is Kind.RADIOGRAPH:
            images[_study_key(header)].append(header)
        elif header.kind is Kind.REPORT:
            reports.append(header)
        elif header.kind in (Kind.OTHER_MODALITY, Kind.OTHER_BODY_PART) and header.study_uid:
            other_studies.add(header.study_uid)
    by_link: dict[tuple[str, ...], list[DicomStudy]] = defaultdict(list)
    studies = [DicomStudy(images=frontal_first(own)) for alike in images.values() for own in _by_person(alike)]
    for study in studies:
        for link in _links(study.header):
            by_link[link].append(study)
    for report in sorted(reports, key=lambda each: (each.verified, each.written), reverse=True):
        foreign = bool(report.evidence) or report.study_uid in other_studies
        candidates = (by_link.get(link, ()) for link in _links(report) if link[0] != "day" or not foreign)
        if (owner := _owner(report, candidates)) is not None:
            owner.reports.append(report)
        elif not foreign:
            imageless[_study_key(report)].append(report)
    return studies + [DicomStudy(reports=own) for alike in imageless.values() for own in _by_person(alike)]


def _by_person(headers: list[Header]) -> list[list[Header]]:
    """An anonymiser may give two people one id, UID and date. Within a study nobody marries or ages."""
    people: dict[tuple[Patient, int | None], list[Header]] = defaultdict(list)
    for header in headers:
        people[header.patient, header.age].append(header)
    ages = [age for _, age in people if age is not None]
    several = max(ages, default=0) - min(ages, default=0) > 1 or any(
        one.difference(other, same_day=True) for (one, _), (other, _) in combinations(people, 2)
    )
    return list(people.values()) if several else [headers]


def _study_key(header: Header) -> tuple[str, ...]:
    """The patient and the day are part of it, since some anonymisers give every study one UID."""
    visit = header.time if header.patient.has_id else ""
    return header.patient.id, header.time[:10], header.study_uid or header.accession or visit or header.path


def _links(header: Header) -> Iterator[tuple[str, ...]]:
    """What ties a report to images, the strongest first. A RIS may give its report a study UID of its own."""
    if header.study_uid:
        yield "study", header.study_uid
    if header.accession and header.patient.has_id:
        yield "accession", header.patient.id, header.accession
    # An accession that matched nothing above is another examination's.
    if header.time and header.patient.has_id and not (header.accession and header.kind is Kind.REPORT):
        yield "day", header.patient.id, header.time[:10]


def _owner(report: Header, candidates: Iterable[Iterable[DicomStudy]]) -> DicomStudy | None:
    for studies in candidates:
        fitting = [study for study in studies if not study.header.patient.difference(report.patient)]
        if len(fitting) > 1:
            fitting = [study for study in fitting if not study.header.patient.difference(report.patient, same_day=True)]
        if len(fitting) > 1:
            fitting = [study for study in fitting if study.header.time[:10] == report.time[:10]]
        if len(fitting) == 1:
            return fitting[0]
    return None
