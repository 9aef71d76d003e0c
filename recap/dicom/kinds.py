"""What a DICOM file is. Only what a header states counts against an image; what it leaves out does not."""

import re
from enum import StrEnum

from pydicom import Dataset, uid

from recap.dicom.files import code_of, text_of


class Kind(StrEnum):
    """What a DICOM file holds. Each value completes "The file is ..."."""

    RADIOGRAPH = "a chest radiograph"
    REPORT = "a structured report"
    OWN_DRAFT = "a draft that recap wrote"
    DICOMDIR = "a DICOMDIR index"
    PRESENTATION_STATE = "a presentation state or key image note"
    DOSE_REPORT = "a dose report"
    DOCUMENT = "a scanned form or other document"
    OTHER_MODALITY = "of another modality"
    OTHER_BODY_PART = "of another body part"
    FOR_PROCESSING = "a raw image (FOR PROCESSING)"
    NO_IMAGE = "without an image, or cut short"


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Storage SOP classes (PS3.4, B.5), by what follows their common root.
_STORAGE = "1.2.840.10008.5.1.4.1.1."
_RADIOGRAPHS = _words("1 1.1 1.1.1")
_SECONDARY_CAPTURES = _words("7 7.2 7.3 7.4")
_REPORTS = _words("88.1 88.3 88.4 88.11 88.22 88.33 88.34 88.35")
_DOSE_REPORTS = _words("88.67 88.68 88.73 88.76")
_DOSE_REPORT_TITLE = "113701"
_KEY_OBJECTS, _ONE_BIT_CAPTURE = "88.59", "7.1"
_OTHER_MODALITIES = _words(
    "BDUS BMD CT DG ECG EPS ES GM HD IO IVOCT IVUS MG MR NM OCT OP OPT PT PX RF RTDOSE RTIMAGE RTPLAN RTRECORD "
    "RTSTRUCT SEG SM TG US XA XC"
)
_OTHER_PROCEDURE = re.compile(r"\b(CTA?|MRI?|PET|US)\b")
_DOSE_SHEET = re.compile(r"DOSE ?(REPORT|INFO|RECORD|SHEET|SUMMARY)")
_FORM = re.compile(r"\b(FORMS?|REQUISITION|CONSENT|PAPERWORK|DOCUMENTS?)\b")
_CHEST = re.compile(r"CHEST|TH?ORAX|TORACE|LUNG|PULMO|HEART|MEDIASTIN|\bCXR|\bRIBS?\b")
# Terms of PS3.16, Annex L, and how descriptions spell them. A word in neither list is no evidence.
_OTHER_PARTS = _words(
    "ABD ABDO ABDOMEN ABDOMENPELVIS ANKLE ARM BLADDER BRAIN BREAST CALCANEUS CALF CLAVICLE COCCYX COLON CSPINE "
    "CTSPINE ELBOW ESOPHAGUS EXTREMITY FACE FEET FEMUR FINGER FOOT FOREARM HAND HEAD HEADNECK HIP HUMERUS ILIUM JAW "
    "KIDNEY KNEE KUB LEG LIVER LSPINE LSSPINE LUMBAR MANDIBLE MAXILLA NECK NOSE ORBIT PATELLA PELVIS RADIUS "
    "RADIUSULNA SACRUM SCAPULA SHOULDER SINUS SKULL SPINE SSPINE STERNUM STOMACH THIGH THUMB TIBIA TIBIAFIBULA "
    "TLSPINE TMJ TOE TSPINE ULNA WRIST ZYGOMA"
)


def classify(dataset: Dataset) -> tuple[Kind, str]:
    """The kind, and its evidence in words of our own lists, since a header's free text may name the patient."""
    sop_class = text_of(dataset, "SOPClassUID") or text_of(dataset.file_meta, "MediaStorageSOPClassUID")
    storage = sop_class.removeprefix(_STORAGE) if sop_class.startswith(_STORAGE) else ""
    modality = text_of(dataset, "Modality").upper()
    if sop_class == uid.MediaStorageDirectoryStorage:
        return Kind.DICOMDIR, ""
    if storage.startswith("11.") or storage == _KEY_OBJECTS or modality in ("PR", "KO"):
        return Kind.PRESENTATION_STATE, ""
    if storage in _DOSE_REPORTS or code_of(dataset, "ConceptNameCodeSequence")[0] == _DOSE_REPORT_TITLE:
        return Kind.DOSE_REPORT, ""
    if storage in _REPORTS or (not storage and modality == "SR"):
        return (Kind.OWN_DRAFT if text_of(dataset, "Manufacturer").lower() == "recap" else Kind.REPORT), ""
    scanned = text_of(dataset, "ConversionType").upper() in ("SD", "DRW")
    if scanned or modality == "DOC" or storage == _ONE_BIT_CAPTURE or storage.startswith("104."):
        return Kind.DOCUMENT, ""
    if modality in _OTHER_MODALITIES:
        return Kind.OTHER_MODALITY, modality
    if storage and storage not in _RADIOGRAPHS | _SECONDARY_CAPTURES:
        return Kind.OTHER_MODALITY, uid.UID(sop_class).name[:64]
    if "Rows" not in dataset:
        return Kind.NO_IMAGE, ""
    series = _plain(text_of(dataset, "SeriesDescription"))
    if _DOSE_SHEET.search(f"{series} {_plain(text_of(dataset, 'ImageType'))}"):
        return Kind.DOSE_REPORT, ""
    if storage not in _RADIOGRAPHS and _FORM.search(series):
        return Kind.DOCUMENT, ""
    if part := _other_body_part(dataset):
        return Kind.OTHER_BODY_PART, part
    raw = sop_class == uid.DigitalXRayImageStorageForProcessing
    if raw or text_of(dataset, "PresentationIntentType").upper() == "FOR PROCESSING":
        return Kind.FOR_PROCESSING, ""
    return Kind.RADIOGRAPH, ""


def other_examination(report: Dataset) -> str:
    """What shows that a structured report is not that of a chest radiograph, if anything does."""
    titles = (text_of(report, "StudyDescription"), code_of(report, "ConceptNameCodeSequence")[1])
    procedure = _OTHER_PROCEDURE.search(_plain(" ".join(titles)))
    return procedure[0] if procedure else _other_body_part(report)


def _other_body_part(dataset: Dataset) -> str:
    """The most specific attribute that names any part decides."""
    statements = (
        text_of(dataset, "BodyPartExamined"),
        code_of(dataset, "AnatomicRegionSequence")[1],
        text_of(dataset, "SeriesDescription"),
        text_of(dataset, "StudyDescription"),
    )
    for statement in map(_plain, statements):
        if _CHEST.search(statement):
            return ""
        if parts := [word for word in statement.split() if {word, word.removesuffix("S")} & _OTHER_PARTS]:
            return parts[0]
    return ""


def _plain(text: str) -> str:
    return re.sub("[^A-Z]+", " ", text.upper())
