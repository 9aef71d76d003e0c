import json
from xml.etree import ElementTree

import pytest
from fhir.resources.diagnosticreport import DiagnosticReport as R5Report
from fhir.resources.R4B.diagnosticreport import DiagnosticReport as R4BReport

from recap.inference.exports import export
from tests.invented.drafts import MARKUP, bare_draft, draft, header, image, request


def written(draft, request):
    (content,) = export("fhir", draft, request, model_name="phantom").values()
    for release in (R4BReport, R5Report):
        assert release.model_validate_json(content).status == "preliminary"
    return json.loads(content)


def code(concept):
    return concept["coding"][0]["code"]


def test_a_report_holds_its_patient_and_coded_observations():
    report = written(draft(), request(image(header())))
    patient, *results = report["contained"]
    assert patient == {
        "resourceType": "Patient",
        "id": "patient",
        "identifier": [{"value": "P1"}],
        "name": [{"family": "PHANTOM", "given": ["ALPHA"]}],
        "gender": "female",
        "birthDate": "1950-01-02",
    }
    assert report["conclusion"] == f"Small effusion, larger.\n\nWarning: The image may be blank.\n\n{draft().notice}"
    assert (report["effectiveDateTime"], report["identifier"][0]["value"]) == ("2020-03-01", "A1")
    assert [link["reference"] for link in report["result"]] == [f"#{result['id']}" for result in results]
    assert [code(result["valueCodeableConcept"]) for result in results] == [
        *["unmentioned"] * 8,
        *["272519000", "52101004"],
        *["unmentioned"] * 4,
        *["worse", "stable"],
    ]
    effusion = results[9]
    assert effusion["code"]["coding"][0] == {
        "system": "http://snomed.info/sct",
        "code": "60046008",
        "display": "Pleural effusion",
    }
    assert [part["valueQuantity"]["value"] for part in effusion["component"][:2]] == [0.875, 0.4]
    assert effusion["derivedFrom"][0]["identifier"]["value"] == "urn:oid:2.25.1"
    assert [result["code"]["text"] for result in results if "note" in result] == ["Pneumothorax"]


@pytest.mark.parametrize("dataset", [None, header(**dict.fromkeys(header().dir(), "\\"))])
def test_what_is_unknown_is_left_out(dataset):
    report = written(bare_draft(), request(image(dataset)))
    assert not {"contained", "subject", "result", "identifier", "effectiveDateTime"} & set(report)


def test_the_reports_code_has_loincs_own_name():
    (coding,) = written(bare_draft(), request())["code"]["coding"]
    assert coding == {"system": "http://loinc.org", "code": "18748-4", "display": "Diagnostic imaging study"}


def test_text_stays_text():
    named = header(SpecificCharacterSet="ISO_IR 192", PatientName="<b>模型</b>")
    report = written(bare_draft(report=f"{MARKUP}\x00"), request(image(named)))
    narrative = ElementTree.fromstring(report["text"]["div"])
    assert narrative[0].text == MARKUP and not any(len(paragraph) for paragraph in narrative)
    assert report["contained"][0]["name"] == [{"family": "<b>模型</b>"}]
