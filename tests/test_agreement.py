"""A draft's text against its observations, with a Stage 1 and a writer that say what each test needs."""

import pytest
from PIL import Image

from recap import Pipeline
from recap.core.studies.observations import Observation
from stage1.predictor import Assessment

RIGHT, SILENT = "mild edema . small pneumothorax .", "no acute cardiopulmonary ."


@pytest.fixture(scope="module")
def pipeline(tiny_run):
    return Pipeline.from_pretrained(tiny_run)


@pytest.mark.parametrize(
    ("unguided", "guided", "text", "warnings"),
    [
        (RIGHT, SILENT, RIGHT, ()),
        (SILENT, RIGHT, RIGHT, ()),
        (SILENT, SILENT, SILENT, ("The text omits what the observations show: Edema, Pneumothorax.",)),
        ("mild edema .", SILENT, "mild edema .", ("The text omits what the observations show: Pneumothorax.",)),
        (
            wrong := "mild edema . no pneumothorax . rib fracture .",
            wrong,
            wrong,
            (
                "The text denies what the observations show: Pneumothorax.",
                "The text states what the observations do not show: Fracture.",
            ),
        ),
    ],
)
def test_a_text_that_disagrees_is_mended_or_says_where(pipeline, monkeypatch, unguided, guided, text, warnings):
    model, found = pipeline._model, (Observation("Edema", True), Observation("Pneumothorax", True))
    monkeypatch.setattr(model.predictor, "assess", lambda *_: [Assessment(found, (), (0.5,) * 14)])
    monkeypatch.setattr(
        model.writer, "candidates", lambda *_, opposites=None, **__: [[guided if opposites else unguided]]
    )
    draft = pipeline.report(Image.linear_gradient("L"))
    assert (draft.raw_report, draft.warnings) == (text, warnings)
    assert [each.name for each in draft.observations if each.status == "positive"] == ["Edema", "Pneumothorax"]
    assert not any(each.corrected for each in draft.observations)
