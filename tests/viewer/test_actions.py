from types import SimpleNamespace

import pytest

from recap.viewer import actions
from recap.viewer.service import Form, OpenStudy
from recap.viewer.shelf import Shelf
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
        studies=Shelf(),
        pipeline=SimpleNamespace(capabilities=SimpleNamespace(finding_progressions=per_finding)),
        draft=lambda request, *corrections: corrections,
    )
    study = OpenStudy(Form(), request(), uncorrected=draft(), draft=draft(report="An earlier correction."))
    actions.redraft(service, service.studies.put(study, 1), *controls)
    assert study.draft == (corrections or draft())
