"""Which studies are one patient's history. Where the headers leave that open, none are linked."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

from recap.core.dicom.studies import DicomStudy
from recap.core.dicom.times import is_before

# Beyond this, an id with no birth date to back it, and with no other id in sight, is taken for an anonymiser's constant.
MAX_STUDIES_OF_A_LONE_ID = 20


@dataclass(frozen=True, slots=True)
class History:
    priors: tuple[DicomStudy, ...] = ()  # The latest first.
    doubt: str | None = None  # Why a prior may have been missed.


def find_histories(studies: Sequence[DicomStudy], *, depth: int) -> dict[DicomStudy, History]:
    """Up to `depth` priors for each study."""
    patients: dict[tuple[str, str], list[DicomStudy]] = defaultdict(list)
    histories = {}
    for study in studies:
        patient = study.header.patient
        if patient.has_id:
            patients[patient.issuer, patient.id].append(study)
        else:
            doubted = len(studies) > 1 and study.header.instance_uid  # Nobody expects a PNG to name its patient.
            histories[study] = History(doubt="its PatientID is blank or a placeholder" if doubted else None)
    one_day = len({study.header.time[:10] for study in studies} - {""}) == 1
    for own in patients.values():
        doubt = _doubt(own, lone_id=len(patients) == 1, one_day=one_day) if len(own) > 1 else None
        own.sort(key=lambda study: study.header.time, reverse=True)
        for study in own:
            histories[study] = History(doubt=doubt) if doubt else _history(study, own, depth)
    return histories


def _doubt(own: Sequence[DicomStudy], *, lone_id: bool, one_day: bool) -> str | None:
    people = {study.header.patient for study in own}
    if difference := next(filter(None, (one.difference(other) for one, other in combinations(people, 2))), None):
        return f"studies with its PatientID differ in {difference}"
    if lone_id and len(own) > MAX_STUDIES_OF_A_LONE_ID and not any(person.birth_date for person in people):
        return f"all {len(own):,} studies have one PatientID and no birth date, as after anonymising"
    if one_day and (not lone_id or any(study.header.deidentified for study in own)):
        return "all studies have the same date, as after anonymising"
    return None


def _history(study: DicomStudy, latest_first: Sequence[DicomStudy], depth: int) -> History:
    time = study.header.time
    earlier = [other for other in latest_first if is_before(other.header.time, time)]
    later = sum(is_before(time, other.header.time) for other in latest_first)
    ordered = len(earlier) + later == len(latest_first) - 1
    doubt = None if ordered else "dates and times do not order it among all of the patient's studies"
    return History(tuple(earlier[:depth]), doubt)
