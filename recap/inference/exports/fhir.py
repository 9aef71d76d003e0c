"""A draft as one preliminary FHIR DiagnosticReport. It uses only elements that R4, R4B and R5 share."""

import json
from datetime import UTC, date, datetime
from html import escape
from typing import Any

from fhir.resources.R4B.diagnosticreport import DiagnosticReport
from pydicom.sr.coding import Code

from recap.inference.draft import Draft, DraftObservation
from recap.inference.exports import codes
from recap.inference.exports.identity import read_identity
from recap.inference.exports.uids import draft_id
from recap.inference.exports.wording import as_text, caveats, credit, plain
from recap.inference.intake.request import Request

Element = dict[str, Any]

_HL7 = "http://terminology.hl7.org/CodeSystem"
_RADIOLOGY = {"coding": [{"system": f"{_HL7}/v2-0074", "code": "RAD", "display": "Radiology"}]}
_IMAGING = {"coding": [{"system": f"{_HL7}/observation-category", "code": "imaging", "display": "Imaging"}]}
_ACCESSION = {"coding": [{"system": f"{_HL7}/v2-0203", "code": "ACSN", "display": "Accession ID"}]}
_GENDERS = {"M": "male", "F": "female", "O": "other"}


def diagnostic_report(draft: Draft, request: Request, model_name: str) -> bytes:
    identity = read_identity(request.image.dataset)
    header = identity.values
    patient = _patient(header)
    shared = {
        "status": "preliminary",
        "subject": patient and {"reference": "#patient"},
        "effectiveDateTime": _date(header["StudyDate"]),
    }
    study = {"system": "urn:dicom:uid", "value": f"urn:oid:{header['StudyInstanceUID']}"}
    of_observations = shared | {
        "category": [_IMAGING],
        "device": {"type": "Device", "display": plain(f"recap, model {model_name}")},
        "derivedFrom": header["StudyInstanceUID"] and [{"type": "ImagingStudy", "identifier": study}],
    }
    changes = [_coded(codes.CHANGE, codes.change_code(name)) for name in draft.progressions]
    observations = [_observation(draft, found) for found in draft.observations]
    results = [
        {"resourceType": "Observation", "id": f"observation-{number}", **of_observations, **content}
        for number, content in enumerate([*observations, *changes], start=1)
    ]
    sections = (
        [f"Findings: {draft.findings}", f"Impression: {draft.impression}"] if draft.impression else [draft.report]
    )
    lines = (*sections, draft.notice, *caveats(draft), *identity.notes, credit(model_name))
    paragraphs = "".join(f"<p>{escape(plain(line))}</p>" for line in lines)
    report = {
        "resourceType": "DiagnosticReport",
        "id": str(draft_id(draft, request, model_name)),
        "text": {"status": "generated", "div": f'<div xmlns="http://www.w3.org/1999/xhtml">{paragraphs}</div>'},
        "contained": [patient, *results],
        "identifier": header["AccessionNumber"] and [{"type": _ACCESSION, "value": header["AccessionNumber"]}],
        **shared,
        "category": [_RADIOLOGY],
        "code": _concept(codes.FHIR_REPORT) | {"text": "Chest X-ray, unverified draft"},
        "issued": datetime.now(UTC).isoformat(timespec="seconds"),
        "result": [{"reference": f"#{result['id']}"} for result in results],
        "conclusion": plain(as_text(draft)),  # Many systems show this element alone.
    }
    content = json.dumps(_without_blanks(report), indent=1)
    DiagnosticReport.model_validate_json(content)
    return f"{content}\n".encode()


def _patient(header: dict[str, str]) -> Element | None:
    identifier = {"value": header["PatientID"], "assigner": {"display": header["IssuerOfPatientID"]}}
    known = _without_blanks(
        {
            "identifier": header["PatientID"] and [identifier],
            "name": [_name(spelling) for spelling in header["PatientName"].split("=")],
            "gender": _GENDERS.get(header["PatientSex"]),
            "birthDate": _date(header["PatientBirthDate"]),
        }
    )
    return {"resourceType": "Patient", "id": "patient", **known} if known else None


def _name(spelling: str) -> Element:
    family, given, middle, prefix, suffix, *_ = map(str.strip, f"{spelling}^^^^".split("^"))
    return {"family": family, "given": [given, middle], "prefix": [prefix], "suffix": [suffix]}


def _observation(draft: Draft, observation: DraftObservation) -> Element:
    components = [
        {"code": _concept(code), "valueQuantity": {"value": value}} for code, value in codes.figures_of(observation)
    ]
    components += [_coded(name, value) for name, value in codes.properties_of(draft, observation)]
    return {
        "code": _concept(codes.FINDING_CODES[observation.name]) | {"text": observation.name},
        "valueCodeableConcept": _concept(codes.STATUS_CODES[observation.status]),
        "note": [{"text": note} for note in codes.notes_on(observation)],
        "component": components,
    }


def _coded(name: Code, value: Code) -> Element:
    return {"code": _concept(name), "valueCodeableConcept": _concept(value)}


def _concept(code: Code) -> Element:
    return {"coding": [{"system": codes.SYSTEMS[code.scheme_designator], "code": code.value, "display": code.meaning}]}


def _date(digits: str) -> str:
    return digits and date.fromisoformat(digits).isoformat()


def _without_blanks(value: Any) -> Any:
    """FHIR allows no null, and no empty string, list or object."""
    blanks: tuple[object, ...] = (None, "", [], {})
    if isinstance(value, dict):
        return {key: kept for key, item in value.items() if (kept := _without_blanks(item)) not in blanks}
    if isinstance(value, list):
        return [kept for item in value if (kept := _without_blanks(item)) not in blanks]
    return value
