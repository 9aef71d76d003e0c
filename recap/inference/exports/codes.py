"""The codes of the SR and the FHIR report. docs/formats.md says what each was checked against."""

from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from recap.inference.draft import Draft, DraftObservation
from recap.inference.exports.details import agreed_details
from recap.inference.exports.wording import change_name

LOCAL_SCHEME = "99RECAP"  # DICOM leaves designators that start with 99 to private schemes.
LOCAL_SCHEME_UID = "2.25.150883977237631680951302812766167987635"
SYSTEMS = {
    "SCT": "http://snomed.info/sct",
    "LN": "http://loinc.org",
    "DCM": "http://dicom.nema.org/resources/ontology/DCM",
    LOCAL_SCHEME: f"urn:oid:{LOCAL_SCHEME_UID}",
}


def local(value: str, meaning: str) -> Code:
    return Code(value, LOCAL_SCHEME, meaning)


# CheXpert's umbrella labels have no equal in SNOMED CT. A near miss would mislead, so their codes are ours.
FINDING_CODES = {
    "Enlarged Cardiomediastinum": local("cardiomediastin", "Enlarged cardiomediastinum"),
    "Cardiomegaly": Code("8186001", "SCT", "Cardiomegaly"),
    "Lung Opacity": local("lung-opacity", "Lung opacity"),
    "Lung Lesion": local("lung-lesion", "Lung lesion"),
    "Edema": Code("19242006", "SCT", "Pulmonary edema"),
    "Consolidation": Code("95436008", "SCT", "Lung consolidation"),
    "Pneumonia": Code("233604007", "SCT", "Pneumonia"),
    "Atelectasis": Code("46621007", "SCT", "Atelectasis"),
    "Pneumothorax": Code("36118008", "SCT", "Pneumothorax"),
    "Pleural Effusion": Code("60046008", "SCT", "Pleural effusion"),
    "Pleural Other": local("pleural-other", "Other pleural abnormality"),
    "Fracture": Code("125605004", "SCT", "Fracture of bone"),
    "Support Devices": local("support-devices", "Support devices"),
    "No Finding": local("no-finding", "No finding"),
}
STATUS_CODES = {
    "positive": codes.SCT.Present,
    "negative": codes.SCT.Absent,
    "unmentioned": local("unmentioned", "Not mentioned"),
    "not_assessed": local("not-assessed", "Not assessed"),
}
REPORT = codes.LN.DiagnosticImagingReport
FHIR_REPORT = Code(REPORT.value, "LN", "Diagnostic imaging study")  # FHIR wants LOINC's own name, not DICOM's.
PROBABILITY = codes.DCM.Probability
THRESHOLD = codes.DCM.ThresholdValue
CHANGE = local("change", "Change since the prior study")
_DETAIL_NAMES = {"side": codes.SCT.Laterality, "size": codes.SCT.Severity}
_DETAIL_VALUES = {
    "left": codes.SCT.Left,
    "right": codes.SCT.Right,
    "both": codes.SCT.Bilateral,
    "mild": codes.SCT.Mild,
    "moderate": codes.SCT.Moderate,
    "severe": codes.SCT.Severe,
}
_CORRECTED = "Set by the user. The probability is still the model's."
_HEDGED = "Only suspected: the probability is near the threshold."


def properties_of(draft: Draft, observation: DraftObservation) -> list[tuple[Code, Code]]:
    """Its side, size and change."""
    details = [
        (_DETAIL_NAMES[kind], _DETAIL_VALUES[value]) for kind, value in agreed_details(draft, observation).items()
    ]
    return [*details, (CHANGE, change_code(observation.progression))] if observation.progression else details


def notes_on(observation: DraftObservation) -> list[str]:
    return [note for note, applies in ((_CORRECTED, observation.corrected), (_HEDGED, observation.hedged)) if applies]


def figures_of(observation: DraftObservation) -> list[tuple[Code, float]]:
    """None of a finding that was not assessed: a probability near 0 would read as absence."""
    figures = ((PROBABILITY, observation.probability), (THRESHOLD, observation.threshold))
    assessed = observation.status != "not_assessed"
    return [(code, round(float(value), 4)) for code, value in figures if assessed and value is not None]


def change_code(progression: str) -> Code:
    name = change_name(progression)
    return local(name, name.capitalize())
