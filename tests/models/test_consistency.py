"""A draft's text against its observations, with a Stage 1 and a generator that say what each test needs."""

import pytest
from PIL import Image

from recap import Pipeline
from recap.core.studies.observations import Observation, Progression
from stage1.predictor import Assessment
from stage2.data.cases import Case
from stage2.decoding.contradictions import without_contradictions
from stage2.decoding.corrections import Corrections

RIGHT, SILENT = "mild edema . small pneumothorax .", "no acute cardiopulmonary ."
OMITS = "The text omits what the observations show: "
LOST = "The text contradicted the observations or a correction, and has lost those statements about: "


@pytest.fixture(scope="module")
def pipeline(tiny_run):
    return Pipeline.from_pretrained(tiny_run)


@pytest.mark.parametrize(
    ("unguided", "guided", "text", "warnings"),
    [
        (RIGHT, SILENT, RIGHT, ()),
        (SILENT, RIGHT, RIGHT, ()),
        (
            SILENT,
            SILENT,
            "",
            (
                "The draft has no text, which does not mean that the study is normal.",
                f"{OMITS}Edema, Pneumothorax.",
                f"{LOST}Edema, Pneumothorax.",
            ),
        ),
        ("mild edema .", SILENT, "mild edema .", (f"{OMITS}Pneumothorax.",)),
        (
            wrong := "mild edema . no pneumothorax . rib fracture .",
            wrong,
            "mild edema .",
            (f"{OMITS}Pneumothorax.", f"{LOST}Fracture, Pneumothorax."),
        ),
    ],
)
def test_a_text_that_disagrees_is_mended_or_says_where(pipeline, monkeypatch, unguided, guided, text, warnings):
    model, found = pipeline._model, (Observation("Edema", True), Observation("Pneumothorax", True))
    monkeypatch.setattr(model.predictor, "assess", lambda *_: [Assessment(found, (), (0.5,) * 14)])
    monkeypatch.setattr(
        model.generator, "candidates", lambda *_, opposites=None, **__: [[guided if opposites else unguided]]
    )
    draft = pipeline.report(Image.linear_gradient("L"), explain=True)
    assert (draft.raw_report, draft.warnings) == (text, warnings)
    assert [each.name for each in draft.observations if each.status == "positive"] == ["Edema", "Pneumothorax"]
    assert not any(each.corrected for each in draft.observations)


def mended(draft, present, corrections=None):
    corrections = corrections or Corrections()
    case = Case("", observations=(Observation(present, True), Observation("Fracture", False)))
    return without_contradictions(draft, corrections.apply(case), corrections)


@pytest.mark.parametrize(
    ("present", "draft", "expected"),
    [
        ("Pneumothorax", "no effusion or pneumothorax .", "no effusion ."),
        ("Pleural Effusion", "left effusion . no effusion .", "left effusion ."),
        ("Pleural Effusion", "left effusion . no left effusion .", "left effusion ."),
        ("Cardiomegaly", "the heart size is normal . no edema .", "no edema ."),
        ("Edema", "mild edema and a rib fracture .", "mild edema ."),
        ("Edema", "mild edema . possible rib fracture .", "mild edema ."),
        ("Edema", "mild edema . the lungs are clear .", "mild edema ."),
        ("Edema", "the lungs are clear without pneumothorax .", "no pneumothorax ."),
        ("Edema", "the lungs are otherwise clear .", ""),
        ("Pneumothorax", "the lungs are clear . the pleural spaces are clear .", ""),
        ("Cardiomegaly", "cardiomegaly without acute cardiopulmonary abnormality .", "cardiomegaly ."),
        ("Edema", "no acute findings . no evidence of active disease . normal chest . the study is normal .", ""),
    ],
)
def test_a_contradiction_is_taken_out_and_the_rest_stays(present, draft, expected):
    text, subjects = mended(draft, present)
    assert text == expected and subjects


@pytest.mark.parametrize(
    ("present", "draft"),
    [
        ("Pleural Effusion", "left effusion . no right effusion . the right lung is clear ."),
        ("Edema", "mild edema . the lungs are otherwise clear . no acute bony abnormality . possible pneumonia ."),
        ("Cardiomegaly", "cardiomegaly . the lungs are clear . no findings of pneumonia ."),
        ("Support Devices", "no acute cardiopulmonary abnormality ."),
    ],
)
def test_what_agrees_stays(present, draft):
    assert mended(draft, present) == (draft, [])


@pytest.mark.parametrize(
    ("corrections", "draft", "expected"),
    [
        (Corrections({"Pneumonia": False}), "mild edema . possible pneumonia .", "mild edema ."),
        (Corrections({"Pneumothorax": None}), "no effusion or pneumothorax .", "no effusion ."),
        (Corrections({"No Finding": True}), "mild edema . possible pneumonia . normal chest .", "normal chest ."),
        (Corrections(progressions=(Progression.WORSE,)), "the edema has improved .", "edema is present ."),
        (Corrections({}, None, {"Edema": Progression.WORSE}), "the edema has improved .", "edema is present ."),
        (Corrections({}, None, {"Edema": Progression.BETTER}), "the edema has improved .", "the edema has improved ."),
    ],
)
def test_nothing_contradicts_a_correction(corrections, draft, expected):
    assert mended(draft, "Edema", corrections)[0] == expected
