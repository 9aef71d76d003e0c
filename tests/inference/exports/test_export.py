import json
import re
from base64 import b64decode
from dataclasses import replace
from html import unescape
from io import BytesIO

import pytest
from PIL import Image
from pydicom import dcmread

from recap.core.errors import RecapError
from recap.inference.draft import WordSource
from recap.inference.exports import export
from recap.inference.exports.page.graph_layout import lay_out
from recap.inference.exports.page.pictures import heat_maps
from tests.invented.drafts import MARKUP, bare_draft, draft, dsrdump, header, image, request


def page(draft, request, model_name="phantom"):
    return export("html", draft, request, model_name=model_name)[".html"].decode()


def text_of(html):
    return " ".join(unescape(re.sub(r"<style>.*</style>|<[^>]*>", " ", html, flags=re.DOTALL)).split())


def test_text_and_json():
    assert export("text", draft(), request(), model_name="m") == {
        ".txt": f"Small effusion, larger.\n\nWarning: The image may be blank.\n\n{draft().notice}\n".encode()
    }
    printed = json.loads(export("json", draft(), request(), model_name="m")[".json"])
    assert (printed["report"], len(printed["observations"])) == ("Small effusion, larger.", 14)


def test_an_unknown_format_and_a_missing_extra_are_refused(monkeypatch):
    with pytest.raises(RecapError, match="Choose from: text, json, html, sr, fhir"):
        export("pdf", draft(), request(), model_name="m")
    monkeypatch.setattr("recap.inference.exports.find_spec", lambda name: None)
    with pytest.raises(RecapError, match=re.escape("pip install '.[clinical]'")):
        export("sr", draft(), request(), model_name="m")


def test_the_page_explains_the_draft():
    html = page(draft(), request())
    for expected in (
        draft().notice,
        "Warning: The image may be blank.",
        "Prior, 3 days before",
        "Since the prior: worse stable",
        "Pleural Effusion present worse 0.88 0.40",
        "Pneumothorax absent* 0.12 0.40",
        "larger. 70% 55% Pleural Effusion present → worse → larger",
        "Hidden: 199 of 203 words",
    ):
        assert expected in text_of(html)
    sources = re.findall(r'(?:src|href)="(.{11})', html)
    assert sources == ["data:image/"] * (2 + 14)


def test_the_page_says_what_is_absent():
    text = text_of(page(bare_draft(), request()))
    for absent in ("no explanation", "no observations", "no graph", "no heat maps", "first visit"):
        assert absent in text


def test_text_stays_text():
    html = page(bare_draft(report=MARKUP, warnings=(MARKUP,)), request(image(name="<b>.png"), report=MARKUP), MARKUP)
    assert "<script" not in html and "<b>.png" not in html
    assert text_of(html).count(MARKUP) == 4


def test_the_graph_shows_the_words_that_the_draft_uses():
    layout = lay_out(draft().explanation)
    assert {node.text: node.kind for node in layout.nodes} == {
        "left": "word",
        "absent": "negative",
        "Pleural Effusion": "positive",
        "small": "used",
        "word0": "word",
        "larger": "used",
    }
    assert all(node.left >= 0 and node.left + node.width <= layout.width for node in layout.nodes)


def test_a_heat_map_spans_the_image_row_by_row():
    (url,) = heat_maps(Image.new("L", (100, 200)), {"Edema": ((0, 1), (0, 0))}).values()
    picture = Image.open(BytesIO(b64decode(url.partition(",")[2]))).convert("L")
    assert picture.size == (120, 240)
    assert [picture.getpixel((x, y)) > 60 for y in (5, 235) for x in (5, 115)] == [False, True, False, False]


def test_every_format_gives_the_warnings_and_what_was_not_assessed():
    unassessed = bare_draft(observations=(replace(draft().observations[8], status="not_assessed", corrected=False),))
    unassessed = replace(unassessed, not_assessed=("Pneumothorax",))
    text, as_json, html, sr, fhir = (
        next(iter(export(kind, unassessed, request(), model_name="m").values()))
        for kind in ("text", "json", "html", "sr", "fhir")
    )
    content, fhir = dcmread(BytesIO(sr)).ContentSequence, json.loads(fhir)
    comments = " ".join(item.get("TextValue", "") for item in content)
    for shown in (text.decode(), text_of(html.decode()), comments, fhir["conclusion"]):
        assert "The image may be blank." in shown and "Not assessed: Pneumothorax." in shown
    assert json.loads(as_json)["observations"][0]["status"] == "not_assessed"
    (item,), (result,) = content[-2].ContentSequence, fhir["contained"]
    assert item.ConceptCodeSequence[0].CodeMeaning == "Not assessed" and "ContentSequence" not in item
    assert result["valueCodeableConcept"]["coding"][0]["code"] == "not-assessed" and "component" not in result
    assert "0.12" not in text_of(html.decode())


@pytest.mark.parametrize("dataset", [None, header()])
def test_the_same_study_and_draft_get_the_same_ids_and_no_other_does(dataset):
    def ids(draft, source):
        files = export("sr", draft, request(source), model_name="m").values()
        uids = [(each.SOPInstanceUID, each.SeriesInstanceUID) for each in map(dcmread, map(BytesIO, files))]
        return json.loads(export("fhir", draft, request(source), model_name="m")[".fhir.json"])["id"], *uids

    first = ids(draft(), image(dataset))
    assert first == ids(draft(explanation=None), image(dataset, name="moved"))
    for other in (ids(draft(report="Clear."), image(dataset)), ids(draft(), image(header(PatientID="P2")))):
        assert other[0] != first[0] and set(other[1]).isdisjoint(first[1])


def test_the_page_names_its_patient_and_date():
    assert "PHANTOM ALPHA · ID P1 · 2020-03-01" in text_of(page(bare_draft(), request(image(header()))))


@pytest.mark.parametrize("kind", ["text", "json", "html", "sr", "fhir"])
def test_a_draft_without_observations_also_says_what_was_not_assessed(kind):
    content, *_ = export(kind, bare_draft(not_assessed=("Pneumothorax",)), request(), model_name="m").values()
    assert b"Pneumothorax" in content and (b"not_assessed" if kind == "json" else b"Not assessed") in content


def test_the_two_sections_and_only_the_details_that_the_text_states_are_exported(tmp_path):
    guessed = {"side": "left", "side_probability": 0.9, "size": "severe", "size_probability": 0.4, "hedged": True}
    words = (WordSource("Left", 0, 1, None, "prior report"), WordSource("effusion.", 0, 1, None))
    written = draft(
        report="Left effusion.\n\nImpression: Drain it.",
        observations=(replace(draft().observations[9], **guessed),),
        explanation=replace(draft().explanation, words=words),
    )
    (tmp_path / "sr.dcm").write_bytes(export("sr", written, request(), model_name="m")[".dcm"])
    dump, text = dsrdump(tmp_path / "sr.dcm"), text_of(page(written, request()))
    for part in (
        '"Finding")="Left effusion."',
        '"Impression")="Drain it."',
        '"Laterality")=(7771000,',
        "Only suspected",
    ):
        assert part in dump
    for part in (
        "Findings Left effusion.",
        "Impression Drain it.",
        "suspected worse left 0.90 severe 0.40",
        "100% prior report",
    ):
        assert part in text
    fhir = json.loads(export("fhir", written, request(), model_name="m")[".fhir.json"])
    assert "<p>Findings: Left effusion.</p><p>Impression: Drain it.</p>" in fhir["text"]["div"]
    coded = [each["valueCodeableConcept"] for each in fhir["contained"][0]["component"] if "valueQuantity" not in each]
    assert [each["coding"][0]["display"] for each in coded] == ["Left", "Worse"] and "Severity" not in dump
