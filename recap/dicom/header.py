"""The few facts of a DICOM header that sorting an archive needs: small enough to keep for every file, and picklable."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydicom import Dataset

from recap.core.errors import RecapError
from recap.core.studies.study import StudyImage, View
from recap.core.studies.views import first_known_view, parse_view, views_in_paths
from recap.dicom.files import code_of, is_dicom, open_dataset, text_of
from recap.dicom.kinds import Kind, classify, other_examination
from recap.dicom.patients import Patient, is_placeholder, patient_of
from recap.dicom.times import time_of
from recap.reports.deidentification.identifiers import Identifiers

_VIEW_WORDS = ("PA", "AP", "FRONTAL", "LAT", "LATERAL")
_AGE = re.compile(r"(\d{1,3})([DWMY]?)")  # AS of PS3.5, 6.2, which some writers shorten.
_PER_YEAR = {"D": 365, "W": 52, "M": 12, "Y": 1, "": 1}
_PATIENT_NAMES = ("PatientName", "OtherPatientNames", "PatientBirthName", "PatientMotherBirthName", "ResponsiblePerson")
_STAFF_NAMES = (
    "ReferringPhysicianName",
    "ConsultingPhysicianName",
    "RequestingPhysician",
    "PhysiciansOfRecord",
    "PerformingPhysicianName",
    "NameOfPhysiciansReadingStudy",
    "OperatorsName",
)
_IDS = ("PatientID", "OtherPatientIDs", "AccessionNumber", "StudyID", "AdmissionID")


@dataclass(frozen=True, slots=True, kw_only=True)
class Header:
    """What one file is, whose, and of when. A text field is blank if the file leaves it out.

    The defaults describe a PNG or JPEG.
    """

    path: str
    is_dicom: bool = False
    kind: Kind = Kind.RADIOGRAPH
    evidence: str = ""  # For `kind`; of a report, that it describes another kind of examination.
    patient: Patient = Patient()  # noqa: RUF009 (it is frozen)
    age: int | None = None  # In years, at the study.
    deidentified: bool = False
    study_uid: str = ""
    instance_uid: str = ""
    accession: str = ""
    time: str = ""  # Of the study, in ISO 8601.
    view: View = View.UNKNOWN
    derived: bool = False  # An image made from another, such as a copy with the bones suppressed.
    verified: bool = False  # Of a report.
    written: str = ""  # When a report was written, in ISO 8601.
    device: str = ""  # Manufacturer and model.
    site: str = ""
    identifiers: Identifiers = Identifiers()  # noqa: RUF009 (it is frozen)

    @property
    def description(self) -> str:
        return f"{self.kind} ({self.evidence})" if self.evidence else str(self.kind)


def read_header(path: Path) -> Header:
    """Raises RecapError if the header is damaged. It says nothing of the pixels."""
    with open_dataset(path) as dataset:
        return header_from(dataset, path)


def header_from(dataset: Dataset, path: Path) -> Header:
    """Call it while the file is open."""
    kind, evidence = classify(dataset)
    is_report = kind in (Kind.REPORT, Kind.OWN_DRAFT)
    accession = text_of(dataset, "AccessionNumber")
    age = _AGE.fullmatch(text_of(dataset, "PatientAge").upper())
    return Header(
        path=str(path),
        is_dicom=True,
        kind=kind,
        evidence=other_examination(dataset) if is_report else evidence,
        patient=patient_of(dataset),
        age=int(age[1]) // _PER_YEAR[age[2]] if age else None,
        deidentified=text_of(dataset, "PatientIdentityRemoved").upper() == "YES",
        study_uid=text_of(dataset, "StudyInstanceUID"),
        instance_uid=text_of(dataset, "SOPInstanceUID"),
        accession="" if is_placeholder(accession) else accession,
        # A report's series, and any file's content, may date from long after the examination.
        time=time_of(dataset, "Study") if is_report else time_of(dataset, "Study", "Acquisition", "Series"),
        view=_view(dataset) if kind is Kind.RADIOGRAPH else View.UNKNOWN,
        derived=text_of(dataset, "ImageType").upper().startswith("DERIVED"),
        verified=text_of(dataset, "VerificationFlag").upper() == "VERIFIED",
        written=time_of(dataset, "Content") if is_report else "",
        device=f"{text_of(dataset, 'Manufacturer')} {text_of(dataset, 'ManufacturerModelName')}".strip(),
        site=text_of(dataset, "InstitutionName"),
        identifiers=Identifiers(*(_values(dataset, each) for each in (_PATIENT_NAMES, _STAFF_NAMES, _IDS))),
    )


def with_views_found(images: Sequence[StudyImage]) -> list[StudyImage]:
    """A study's images, with each unknown view taken from the DICOM header, or else from the path."""
    return [
        StudyImage(image.path, first_known_view(_stated_view(Path(image.path)), named))
        if image.view is View.UNKNOWN
        else image
        for image, named in zip(images, views_in_paths([image.path for image in images]), strict=True)
    ]


def _stated_view(path: Path) -> View:
    try:
        return read_header(path).view if is_dicom(path) else View.UNKNOWN
    except RecapError:  # The check of the images reports it.
        return View.UNKNOWN


def _values(dataset: Dataset, keywords: tuple[str, ...]) -> tuple[str, ...]:
    values = (value for keyword in keywords for value in text_of(dataset, keyword).split("\\"))
    return tuple(value for value in values if value and not is_placeholder(value))


def _view(dataset: Dataset) -> View:
    for stated in (text_of(dataset, "ViewPosition"), code_of(dataset, "ViewCodeSequence")[1]):
        if (view := parse_view(stated)) is not View.UNKNOWN:
            return view
    words = re.findall("[A-Z]+", text_of(dataset, "SeriesDescription").upper())
    named = {parse_view(word) for word in words if word in _VIEW_WORDS}
    if len(named) == 1 and not any(word.startswith("DECUB") for word in words):  # Not "PA and lateral".
        return named.pop()
    # Rows that run towards the patient's front or back (PS3.3, C.7.6.1.1.1).
    return View.LATERAL if text_of(dataset, "PatientOrientation")[:2] in ("A\\", "P\\") else View.UNKNOWN
