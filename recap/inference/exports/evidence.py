"""The images that an SR refers to. One that has no valid UIDs of its own gets a Secondary Capture."""

from dataclasses import dataclass

import numpy as np
from highdicom import UID
from highdicom.sc import SCImage
from pydicom import Dataset

from recap.inference.exports.identity import INSTANCE, PATIENT, STUDY, read_identity
from recap.inference.exports.uids import image_id, uid_of
from recap.inference.intake.request import Request, SourceImage

MANUFACTURER = "recap"
_CAPTURE_SERIES = 9000  # Archives sort by series number: ours come after the modality's.


@dataclass(frozen=True)
class Evidence:
    """An image in the SR's evidence sequence: a reference to the original, or a Secondary Capture of it."""

    role: str  # "image", "lateral", "prior-1", ...
    dataset: Dataset  # Its UIDs, or the whole capture. The patient's and the study's other attributes are empty.
    attributes: dict[str, str]  # Those attributes.

    @property
    def captured(self) -> bool:
        return "PixelData" in self.dataset


def gather_evidence(request: Request, *, with_priors: bool) -> list[Evidence]:
    """The frontal view first."""
    current = read_identity(request.image.dataset).values
    patient = {keyword: current[keyword] for keyword in PATIENT}
    study = _study(request.image, "image")
    evidence = [_evidence("image", request.image, patient | study)]
    if request.lateral is not None:
        evidence.append(_evidence("lateral", request.lateral, patient | study))
    for number, prior in enumerate(request.priors if with_priors else (), start=1):
        if prior.image is not None:
            earlier = _study(prior.image, "prior")
            evidence.append(_evidence(f"prior-{number}", prior.image, patient | earlier))
    return evidence


def set_attributes(dataset: Dataset, attributes: dict[str, str]) -> None:
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)


def _study(image: SourceImage, role: str) -> dict[str, str]:
    values = read_identity(image.dataset).values
    uid = values["StudyInstanceUID"] or uid_of(image_id(image), f"study of the {role}")
    return {keyword: values[keyword] for keyword in STUDY} | {"StudyInstanceUID": uid}


def _evidence(role: str, image: SourceImage, attributes: dict[str, str]) -> Evidence:
    own = read_identity(image.dataset).values
    uids = {keyword: own[keyword] for keyword in (*INSTANCE, "StudyInstanceUID")}
    if not all(uids.values()) or "Image Storage" not in UID(uids["SOPClassUID"]).name:
        return Evidence(role, _capture(image, attributes), attributes)
    # highdicom is not shown the attributes, because its warnings quote names.
    reference = Dataset()
    set_attributes(reference, dict.fromkeys(attributes, "") | uids)
    return Evidence(role, reference, attributes)


def _capture(image: SourceImage, attributes: dict[str, str]) -> Dataset:
    pixels, identity = image.pixels, image_id(image, attributes)
    capture = SCImage(
        np.asarray(pixels),
        photometric_interpretation="MONOCHROME2" if pixels.mode == "L" else "RGB",
        bits_allocated=8,
        coordinate_system="PATIENT",
        patient_orientation=("L", "F"),
        study_instance_uid=attributes["StudyInstanceUID"],
        series_instance_uid=uid_of(identity, "series"),
        series_number=_CAPTURE_SERIES,
        sop_instance_uid=uid_of(identity, "instance"),
        instance_number=1,
        manufacturer=MANUFACTURER,
        series_description="Source of an unverified draft, research only",
    )
    capture.PatientOrientation = []  # highdicom demands one, but a PNG does not say, and DICOM allows it empty.
    capture.BodyPartExamined = "CHEST"
    return capture
