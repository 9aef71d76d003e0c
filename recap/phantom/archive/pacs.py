"""Writes DICOM files as a PACS exports them."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from pydicom import Dataset, uid

from recap.phantom.archive.orders import OPERATOR, Order, uid_of

Attributes = Mapping[str, object]

_CAPTURE = {"SOPClassUID": uid.SecondaryCaptureImageStorage, "Modality": "OT", "PresentationIntentType": None}
# Ways to store the radiograph, all of which give the same pixels back.
RADIOGRAPHS: tuple[Attributes, ...] = (
    {},
    {"SOPClassUID": uid.ComputedRadiographyImageStorage, "Modality": "CR", "PhotometricInterpretation": "MONOCHROME1"},
    {"BodyPartExamined": None, "ViewPosition": None},
    _CAPTURE | {"ConversionType": "DF"},
)
LATERAL = {"ViewPosition": "LL", "SeriesDescription": "Chest lateral"}
KNEE = {"BodyPartExamined": "KNEE", "SeriesDescription": "Knee AP", "ViewPosition": "AP"}
# What else lies in a study's folder, by the reason under which it must be counted, and whether it has pixels.
DISTRACTORS: dict[str, tuple[Attributes, bool]] = {
    "file that is a presentation state or key image note": (
        {"SOPClassUID": uid.GrayscaleSoftcopyPresentationStateStorage, "Modality": "PR"},
        False,
    ),
    "file that is a dose report": ({"SOPClassUID": uid.XRayRadiationDoseSRStorage, "Modality": "SR"}, False),
    "file that is a scanned form or other document": (_CAPTURE | {"ConversionType": "SD"}, True),
    "file that is of another modality": ({"SOPClassUID": uid.CTImageStorage, "Modality": "CT"}, True),
    "file that is a raw image (FOR PROCESSING)": (
        {"SOPClassUID": uid.DigitalXRayImageStorageForProcessing, "PresentationIntentType": "FOR PROCESSING"},
        True,
    ),
}
_SUFFIXES = ("", ".dcm", ".IMA", ".jpg", "")  # Only the content tells what a file is.


def write_instance(root: Path, order: Order, number: int, pixels: np.ndarray | None, changes: Attributes) -> Path:
    """The folder bears the patient's name, as many exports' do. An attribute of None is left out."""
    attributes = {**_radiograph(order, number), **changes}
    dataset = Dataset()
    for keyword, value in attributes.items():
        if value is not None:
            setattr(dataset, keyword, value)
    if pixels is not None:
        photometric = dataset.PhotometricInterpretation
        stored = 255 - pixels if photometric == "MONOCHROME1" else pixels
        dataset.set_pixel_data(stored, photometric, bits_stored=8, generate_instance_uid=False)
        dataset.WindowCenter, dataset.WindowWidth = 128, 256
    dataset.ensure_file_meta()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian if order.number % 3 else uid.ImplicitVRLittleEndian
    folder = root / f"{order.given_name}_{order.family_name}_{order.patient_id}".encode("ascii", "ignore").decode()
    path = folder / order.accession / f"IM{number:04d}{_SUFFIXES[order.number % len(_SUFFIXES)]}"
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def write_dicomdir(root: Path) -> None:
    dataset = Dataset()
    dataset.FileSetID, dataset.DirectoryRecordSequence = "PHANTOM", []
    dataset.ensure_file_meta()
    dataset.file_meta.MediaStorageSOPClassUID = uid.MediaStorageDirectoryStorage
    dataset.file_meta.MediaStorageSOPInstanceUID = uid.UID(uid_of("DICOMDIR"))
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.save_as(root / "DICOMDIR", enforce_file_format=True)


def _radiograph(order: Order, number: int) -> dict[str, object]:
    age = order.time.year - order.born.year - (f"{order.time:%m%d}" < f"{order.born:%m%d}")
    return {
        "SpecificCharacterSet": "ISO_IR 100",
        "SOPClassUID": uid.DigitalXRayImageStorageForPresentation,
        "SOPInstanceUID": uid_of(order.study_uid, number),
        "StudyInstanceUID": order.study_uid,
        "SeriesInstanceUID": uid_of(order.study_uid, number, "series"),
        "AccessionNumber": order.accession,
        "StudyDate": f"{order.time:%Y%m%d}",
        "StudyTime": f"{order.time:%H%M%S}",
        "Modality": "DX",
        "PresentationIntentType": "FOR PRESENTATION",
        "BodyPartExamined": "CHEST",
        "ViewPosition": "PA",
        "SeriesDescription": "Chest PA",
        "PhotometricInterpretation": "MONOCHROME2",
        "PatientID": order.patient_id,
        "PatientName": _person(f"{order.given_name} {order.family_name}"),
        "PatientBirthDate": f"{order.born:%Y%m%d}",
        "PatientSex": order.sex,
        "PatientAge": f"{age:03d}Y" if order.number % 4 else None,
        "ReferringPhysicianName": _person(order.referrer),
        "OperatorsName": _person(OPERATOR),
        "InstitutionName": order.site,
        "Manufacturer": order.device[0],
        "ManufacturerModelName": order.device[1],
    }


def _person(name: str) -> str:
    return "^".join(reversed(name.upper().split()))
