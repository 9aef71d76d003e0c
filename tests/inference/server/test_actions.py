from types import SimpleNamespace

import pytest

from recap.core.errors import RecapError
from recap.inference.draft import DraftObservation
from recap.inference.server import actions
from recap.inference.server.service import Form, OpenStudy, Upload
from recap.inference.server.session_store import SessionStore
from tests.invented.drafts import draft, request

PRESENT, CHANGES, OWN = actions.controls_of(draft())


@pytest.mark.parametrize(
    ("per_finding", "controls", "corrections"),
    [
        (False, (["Edema"], CHANGES, OWN), ({"Edema": "positive", "Pleural Effusion": "negative"}, None)),
        (False, (PRESENT, ["better"], OWN), ({}, ["better"])),
        (False, (PRESENT, [], OWN), ({}, [])),
        (True, (PRESENT, CHANGES, ["none"] * 13), ({}, {"Pleural Effusion": "none"})),
        (False, (["Pleural Effusion"], ["stable", "worse"], OWN), None),
        (True, (PRESENT, CHANGES, OWN), None),
    ],
)
def test_only_what_differs_from_the_model_is_a_correction(per_finding, controls, corrections):
    service = SimpleNamespace(
        studies=SessionStore(),
        pipeline=SimpleNamespace(capabilities=SimpleNamespace(finding_progressions=per_finding)),
        draft=lambda request, *corrections: corrections,
    )
    study = OpenStudy(Form(), request(), uncorrected=draft(), draft=draft(report="An earlier correction."))
    actions.redraft(service, service.studies.put(study, 1), *controls)
    assert study.draft == (corrections or draft())


@pytest.mark.parametrize("box", ["laterals", "prior_images", "reports"])
def test_a_slow_upload_for_the_last_patient_does_not_join_the_next(box):
    service = SimpleNamespace(uploads=SessionStore())
    image, late = (service.uploads.put(Upload(name, b"", began), 1) for name, began in (("next", 2), ("last", 1)))
    with pytest.raises(RecapError, match="last was chosen before next"):
        actions.open_study(service, Form(images=[image], **{box: [late]}))


def test_a_finding_that_was_not_assessed_is_not_offered_as_absent():
    choices = actions.choices_of(draft(observations=(DraftObservation("Edema", "not_assessed", None),)))
    assert [choice for choice in choices if choice[0] != choice[1]] == [("Edema (not assessed)", "Edema")]
