"""Imaging orders: the invented PHI (names, ids, accession numbers) that a study's files and report share."""

import uuid
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from recap.phantom.cohort import Visit

# Few, so that each would be frequent enough to enter a vocabulary. Some are also words of reports.
_FAMILY_NAMES = ("Phantomson", "Small", "Phantomley", "Hickman", "Phantomsdóttir", "Lung", "Long")
_GIVEN_NAMES = ("Alpha", "Beta", "Gamma")
RADIOLOGISTS = ("Delta Dummyson", "Epsilon Dummyford")
REFERRERS = ("Zeta Mockwell", "Theta Mockridge")
OPERATOR = "Kappa Standinsky"
NAME_WORDS = tuple(
    word for name in (*_FAMILY_NAMES[:5:2], *_GIVEN_NAMES, *RADIOLOGISTS, *REFERRERS, OPERATOR) for word in name.split()
)
_SITES = ("Phantom General", "Phantom Annexe")
_DEVICES = (("Phantom Imaging", "Wall 1"), ("Phantom Imaging", "Mobile 2"), ("Figment Medical", "F3"))


@dataclass(frozen=True, slots=True, kw_only=True)
class Order:
    """One examination, as the RIS and the PACS know it."""

    number: int  # Chooses its quirks.
    accession: str
    study_uid: str
    patient_id: str
    family_name: str
    given_name: str
    sex: str
    born: date
    time: datetime
    split: str
    site: str
    device: tuple[str, str]
    radiologist: str
    referrer: str


def uid_of(*parts: object) -> str:
    """Under the root for UUIDs (DICOM PS3.5, B.2)."""
    return f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, repr(parts)).int}"


def accession_of(visit_id: str) -> str:
    """The visit p00012-3 has the accession 0000123."""
    return "0" + visit_id[1:].replace("-", "")


def order_of(visit: Visit, number: int, *, seed: int) -> Order:
    patient = int(visit.patient_id[1:])
    return Order(
        number=number,
        accession=accession_of(visit.id),
        study_uid=uid_of(seed, visit.id),
        patient_id=visit.patient_id,
        family_name=_FAMILY_NAMES[patient % len(_FAMILY_NAMES)],
        given_name=_GIVEN_NAMES[patient % len(_GIVEN_NAMES)],
        sex="FM"[patient % 2],
        born=date(1935, 1, 1) + timedelta(days=patient * 7919 % 24_000),
        time=visit.time,
        split=visit.split,
        site=_SITES[patient // 2 % len(_SITES)],
        device=_DEVICES[number % len(_DEVICES)],
        radiologist=RADIOLOGISTS[number % len(RADIOLOGISTS)],
        referrer=REFERRERS[patient % len(REFERRERS)],
    )
