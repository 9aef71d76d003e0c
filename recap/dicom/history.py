"""Which studies are one patient's history. Where the headers leave that open, none are linked."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, islice

from recap.core.studies.timeline import Timeline
from recap.dicom.studies import DicomStudy

BLANK_ID = "its PatientID is blank or a placeholder"
_UNORDERED = "dates and times do not order it among all of the patient's studies"
# An id with more studies is taken for an anonymiser's constant; sooner if it is the only id, and nothing backs it.
MAX_STUDIES_OF_AN_ID = 500
MAX_STUDIES_OF_A_LONE_ID = 20
_CAPPED_AGE = 89  # De-identification merges the ages above it.


@dataclass(frozen=True, slots=True)
class History:
    """A study's earlier studies."""

    priors: tuple[DicomStudy, ...] = ()  # The latest first.
    ambiguity: str | None = None  # Why its true prior may be another study.


def find_histories(studies: Sequence[DicomStudy], *, depth: int) -> dict[DicomStudy, History]:
    """Up to `depth` priors for each study."""
    histories = {}
    for study in studies:
        if not study.header.patient.has_id:
            expected = len(studies) > 1 and study.header.is_dicom  # A PNG never names its patient.
            histories[study] = History(ambiguity=BLANK_ID if expected else None)
    for own, ambiguity in group_patients(studies):
        own.sort(key=lambda study: study.header.study_uid, reverse=True)
        timeline = Timeline(own, lambda study: study.header.time)
        for study in own:
            priors = () if ambiguity else tuple(islice(timeline.before(study.header.time), depth))
            tied = any(other is not study for other in timeline.tied_with(study.header.time))
            histories[study] = History(priors, ambiguity or (_UNORDERED if tied else None))
    return histories


def group_patients(studies: Sequence[DicomStudy]) -> list[tuple[list[DicomStudy], str | None]]:
    """The studies of each PatientID, and why they cannot be taken for one history, if they cannot."""
    identified = [(study, study.header.patient) for study in studies if study.header.patient.has_id]
    # A study that names no issuer may be any issuer's, so it draws all studies of its id together.
    unissued = {patient.id for _, patient in identified if not patient.issuer}
    patients: dict[tuple[str, str], list[DicomStudy]] = defaultdict(list)
    for study, patient in identified:
        patients["" if patient.id in unissued else patient.issuer, patient.id].append(study)
    one_day = len({study.header.time[:10] for study in studies} - {""}) == 1
    return [
        (own, _ambiguity(own, lone_id=len(patients) == 1, one_day=one_day) if len(own) > 1 else None)
        for own in patients.values()
    ]


def _ambiguity(own: Sequence[DicomStudy], *, lone_id: bool, one_day: bool) -> str | None:
    headers = [study.header for study in own]
    people = {header.patient for header in headers}
    deidentified = any(header.deidentified for header in headers)
    backed = not deidentified and any(person.name and person.birth_date for person in people)
    if len(own) > (MAX_STUDIES_OF_A_LONE_ID if lone_id and not backed else MAX_STUDIES_OF_AN_ID):
        return f"{len(own):,} studies have one PatientID, as after anonymising"
    if difference := next(filter(None, (one.difference(other) for one, other in combinations(people, 2))), None):
        return f"studies with its PatientID differ in {difference}"
    born = {each.age: int(each.time[:4]) - each.age for each in headers if each.time and each.age}
    years = [year for age, year in born.items() if age < _CAPPED_AGE]
    if years and max(years) - min(years) > 2:
        return "studies with its PatientID have ages that do not fit their dates"
    if one_day and (not lone_id or deidentified):
        return "all studies have the same date, as after anonymising"
    return None
