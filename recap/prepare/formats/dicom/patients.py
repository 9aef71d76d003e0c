"""Whose each study is, for the split, and whether its header can be trusted to give it a history."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from recap.dicom.history import BLANK_ID, MAX_STUDIES_OF_A_LONE_ID, MAX_STUDIES_OF_AN_ID, group_patients
from recap.dicom.studies import DicomStudy

CONSTANT_ID = "its PatientID is a constant, as after anonymising"


@dataclass(frozen=True, slots=True)
class Owner:
    patient_id: str | None  # None if the header's id tells nobody apart.
    doubt: str | None = None  # Why the study can have no prior, and be none.


def find_owners(studies: Sequence[DicomStudy]) -> dict[DicomStudy, Owner]:
    owners = dict.fromkeys(studies, Owner(None, BLANK_ID))
    groups = group_patients(studies)
    issuers = Counter(own[0].header.patient.id for own, _ in groups if own[0].header.patient.issuer)
    for own, doubt in groups:
        patient = own[0].header.patient
        # One id from two issuers is two people.
        name = f"{patient.issuer}/{patient.id}" if issuers[patient.id] > 1 else patient.id
        lone = len(groups) == 1
        constant = len(own) > (MAX_STUDIES_OF_A_LONE_ID if lone else MAX_STUDIES_OF_AN_ID) or (lone and doubt)
        owners |= dict.fromkeys(own, Owner(None, CONSTANT_ID) if constant else Owner(name, doubt))
    return owners
