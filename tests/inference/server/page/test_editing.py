import json
from io import BytesIO

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import dcmread

from recap.inference.exports import KINDS, export
from recap.inference.exports.wording import EDITED
from recap.inference.server.page.editing import merged, with_text
from recap.inference.server.page.work import Work
from recap.models.report_model import Capabilities
from tests.invented.drafts import draft, request

BASE = "The heart is normal. Small left effusion. No pneumothorax."
NEW = "The heart is normal. Mild edema. There is a small left effusion. No pneumothorax."


@pytest.mark.parametrize(
    ("edited", "new", "expected"),
    [
        (BASE, NEW, NEW),
        (
            f"{BASE}\n\nCall me",
            NEW,
            "The heart is normal. Mild edema. Small left effusion. No pneumothorax.\n\nCall me",
        ),
        # What the reader replaced or removed does not return in other words.
        ("The heart is normal. Large left effusion.", NEW, "The heart is normal. Mild edema. Large left effusion."),
        ("Large left effusion.", "The heart is normal. Moderate right effusion.", "Large left effusion."),
        (f"Rotated. {BASE}", "The heart is normal. No pneumothorax.", "Rotated. The heart is normal. No pneumothorax."),
        (
            "Tiny left effusion, 4.5 cm.",
            "The heart is normal. No effusion.",
            "No effusion. Tiny left effusion, 4.5 cm.",
        ),
        ("No pneumothorax", f"{BASE} Mild edema.", "No pneumothorax\nMild edema."),
        ("", f"{BASE} Mild edema.", "Mild edema."),
        (
            "No pneumothorax.\nIMPRESSION: Drain it.",
            f"{BASE} Mild edema.\n\nImpression: Mild edema.",
            "No pneumothorax. Mild edema.\n\nImpression: Mild edema. Drain it.",
        ),
    ],
)
def test_a_correction_changes_only_the_models_sentences(edited, new, expected):
    assert merged(BASE, edited, new) == expected


def test_removing_one_of_a_findings_sentences_leaves_the_other_to_the_model():
    base, new = (f"Small {side} effusion. The effusion has increased." for side in ("left", "right"))
    assert merged(base, "Small left effusion.", new) == "Small right effusion."


@given(st.text("xyz .\n?", max_size=30))
def test_a_merge_loses_no_word_of_the_readers(own):
    words = iter(merged(BASE, f"{BASE} {own}", NEW).split())
    assert all(word in words for word in own.split())


@pytest.mark.parametrize("kind", KINDS)
def test_every_format_holds_the_edited_text_and_says_so(kind):
    def content(draft):
        document = next(iter(export(kind, draft, request(), model_name="m").values()))
        if kind == "sr":
            return " ".join(str(each.value) for each in dcmread(BytesIO(document)).iterall() if each.VR == "UT")
        return json.loads(document)["conclusion"] if kind == "fhir" else document.decode()

    mark, edited = '"edited": true' if kind == "json" else EDITED, content(with_text(draft(), "Large effusion."))
    assert "Large effusion." in edited and mark in edited and "larger." not in edited
    assert mark not in content(with_text(draft(), " Small effusion,\nlarger. "))


def test_an_impression_that_the_reader_types_is_a_section():
    edited = with_text(draft(), "Small effusion.\n IMPRESSION :\nDrain it.")
    assert (edited.findings, edited.impression) == ("Small effusion.", "Drain it.")


def test_a_text_that_contradicts_the_rows_is_pointed_out():
    assert with_text(draft(), "Tiny effusion. Possible edema.").warnings == draft().warnings
    assert with_text(draft(), "Pneumothorax.").warnings[-1].endswith("on: Pneumothorax, Pleural Effusion.")
    assert with_text(draft(), "Small effusion. No effusion.").warnings[-1].endswith("on: Pleural Effusion.")
    left = draft(report="Small left effusion.")
    assert [len(with_text(left, f"{side} effusion.").warnings) for side in ("Left", "Right", "Bilateral")] == [1, 2, 2]


@pytest.mark.parametrize(
    ("per_finding", "follow_up", "progressions"),
    [(True, True, {"progressions": {"Edema": "worse"}}), (False, True, {"progressions": []}), (True, False, {})],
)
def test_changes_count_only_where_the_model_and_the_study_admit_them(per_finding, follow_up, progressions):
    rows = {"Edema": {"change": "worse"}, "Fracture": {"present": False}}
    able = Capabilities(priors=1, partial_history=True, observations=True, finding_progressions=per_finding)
    corrections = Work(inputs={"files": {}}, findings=rows, changes=[]).corrections(able, follow_up=follow_up)
    assert corrections == {"observations": {"Fracture": "negative"}, **progressions}
