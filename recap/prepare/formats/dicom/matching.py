"""Matches reports to studies, by accession number or study UID, and checks the patient id."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from recap.core.studies.corpus import Exclusion
from recap.dicom.header import Header
from recap.dicom.kinds import Kind
from recap.dicom.patients import is_placeholder
from recap.dicom.studies import DicomStudy
from recap.prepare.formats.dicom.report_table import split_accessions
from recap.prepare.formats.dicom.versions import Version

OTHER_PATIENT = "report whose PatientID differs from its images'"
LOST_ZEROS = "report whose accession matches only without leading zeros"
_AMBIGUOUS = "report that fits the studies of several days or patients"
_UNCHECKED = "studies whose report's PatientID could not be checked"
_MOST_STUDIES_OF_A_KEY = 50


@dataclass
class Matches:
    """Each study's report versions, and the reports that fit no study."""

    versions: dict[DicomStudy, list[Version]] = field(default_factory=lambda: defaultdict(list))
    unmatched: list[Exclusion] = field(default_factory=list)  # One a report, however many versions it has.
    notes: Counter[str] = field(default_factory=Counter)
    shared: set[DicomStudy] = field(default_factory=set)  # Their report is also that of no chest radiograph of ours.


class _Unmatched(Exception):
    """Its text is the reason."""


class _Index:
    def __init__(self, studies: Iterable[DicomStudy], excluded: Sequence[Header]) -> None:
        self._by_uid: dict[str, list[DicomStudy]] = defaultdict(list)
        self._by_accession: dict[str, list[DicomStudy]] = defaultdict(list)
        for study in studies:
            if study.header.study_uid:
                self._by_uid[study.header.study_uid].append(study)
            for accession in {image.accession.casefold() for image in study.images} - {""}:
                self._by_accession[accession].append(study)
        self._unpadded = {accession.lstrip("0") for accession in self._by_accession}
        self._excluded = {key for header in excluded for key in (header.accession.casefold(), header.study_uid) if key}
        others = (header for header in excluded if header.kind in (Kind.OTHER_BODY_PART, Kind.OTHER_MODALITY))
        self._others = {key for header in others for key in (header.accession.casefold(), header.study_uid) if key}

    def names_another_examination(self, version: Version, study: DicomStudy) -> bool:
        cells = (cell.casefold() for cell in version.accessions)
        named = {part for cell in cells if cell not in self._by_accession for part in split_accessions(cell)}
        own = (study.header.accession.casefold(), study.header.study_uid)
        return any(part not in self._by_accession for part in named) or not self._others.isdisjoint((*own, *named))

    def studies_of(self, version: Version) -> list[DicomStudy]:
        cells = [cell.casefold() for cell in version.accessions]
        whole = [cell for cell in cells if cell in self._by_accession]
        accessions = whole or [part for cell in cells for part in split_accessions(cell)]
        if not accessions and not version.study_uid:
            raise _Unmatched("report without an accession or a study UID")
        named = [self._by_uid.get(version.study_uid, []), *(self._by_accession.get(each, []) for each in accessions)]
        if not any(named):
            if not self._excluded.isdisjoint((version.study_uid, *accessions)):
                raise _Unmatched("report whose files were all excluded")
            unpadded = any(accession.lstrip("0") in self._unpadded for accession in accessions)
            raise _Unmatched(LOST_ZEROS if unpadded else "report without images")
        # An anonymiser's constant UID names every study: the accession alone decides then.
        if len(named[0]) > _MOST_STUDIES_OF_A_KEY and any(named[1:]):
            named[0] = []
        if any(len(studies) > _MOST_STUDIES_OF_A_KEY for studies in named):
            raise _Unmatched(_AMBIGUOUS)
        by_uid, *by_accession = ([study for study in studies if _same_patient(version, study)] for studies in named)
        if not by_uid and not any(by_accession):
            raise _Unmatched(OTHER_PATIENT)
        visits = [by_uid, *by_accession]
        if by_uid and len(by_accession) == 1 and by_accession[0]:
            visits = [[study for study in by_uid if study in by_accession[0]]]
            if not visits[0]:
                raise _Unmatched("report whose accession and study UID name different studies")
        found = list(dict.fromkeys(study for visit in visits for study in visit))
        several_days = any(len({study.header.time[:10] for study in visit}) > 1 for visit in visits)
        if several_days or len({study.header.patient.id for study in found}) > 1:
            raise _Unmatched(_AMBIGUOUS)
        return found


def match_reports(studies: Sequence[DicomStudy], versions: Iterable[Version], excluded: Iterable[Header]) -> Matches:
    """`excluded` are the files that are no chest radiographs, which explain some reports without images."""
    index, matches, seen = _Index(studies, list(excluded)), Matches(), set()
    elsewhere: set[tuple[str, str]] = set()  # A table may repeat a report under each of its accessions.
    for version in versions:
        try:
            for study in index.studies_of(version):
                matches.versions[study].append(version)
        except _Unmatched as reason:
            elsewhere.add((version.patient_id, version.text))
            name = " ".join(version.accessions) or version.study_uid or version.origin
            if (name, version.patient_id) not in seen:
                seen.add((name, version.patient_id))
                matches.unmatched.append(Exclusion(name, str(reason), version.origin))
    matches.shared = {
        study
        for study, own in matches.versions.items()
        if any(
            (each.patient_id, each.text) in elsewhere or index.names_another_examination(each, study) for each in own
        )
    }
    matches.notes[_UNCHECKED] = sum(
        not study.header.patient.has_id or all(is_placeholder(version.patient_id) for version in own)
        for study, own in matches.versions.items()
    )
    return matches


def _same_patient(version: Version, study: DicomStudy) -> bool:
    """The accession or UID agrees already, so zeros that a spreadsheet took from the id are forgiven."""
    patient = study.header.patient
    if not patient.has_id or is_placeholder(version.patient_id):
        return True
    return version.patient_id.casefold().lstrip("0") == patient.id.casefold().lstrip("0")
