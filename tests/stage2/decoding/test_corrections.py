import pytest

from recap import RecapError
from recap.core.studies.observations import Observation, Progression
from recap.inference.corrections import parse_corrections
from stage2.data.cases import Case, PriorRecord
from stage2.decoding.corrections import Corrections

BETTER, WORSE, STABLE = Progression
EDEMA, NORMAL = Observation("Edema", True), Observation("No Finding", True)
ILL = Case(
    "", PriorRecord("", "Edema.", (EDEMA,)), (EDEMA, Observation("No Finding", False)), (STABLE,), (("Edema", STABLE),)
)


def states(case):
    return {each.finding: each.positive for each in case.observations}


def test_no_finding_follows_the_diseases_but_not_the_devices():
    healthy = Case("", observations=(NORMAL,))
    assert states(Corrections({"Edema": True}).apply(healthy)) == {"Edema": True, "No Finding": False}
    assert states(Corrections({"Support Devices": True}).apply(healthy)) == {
        "Support Devices": True,
        "No Finding": True,
    }
    assert states(Corrections({"Edema": None}).apply(ILL)) == {"No Finding": True}
    assert states(Corrections({"No Finding": True}).apply(ILL)) == {"Edema": False, "No Finding": True}


def test_a_toggled_finding_is_new_or_resolved_against_the_prior_report():
    case = Corrections({"Edema": False, "Fracture": True}).apply(ILL)
    assert case.finding_progressions == (("Edema", BETTER), ("Fracture", WORSE))
    assert case.progressions == (BETTER, WORSE)


def test_the_studys_progression_and_its_findings_agree():
    assert Corrections(progressions=(WORSE,)).apply(ILL).finding_progressions == (("Edema", WORSE),)
    case = Corrections(finding_progressions={"Fracture": WORSE}).apply(ILL)
    assert (case.progressions, states(case)["Fracture"]) == ((WORSE, STABLE), True)


def test_unmet_names_what_the_draft_does_not_say():
    corrections = Corrections({"Edema": True, "Fracture": False}, None, {"Edema": BETTER})
    assert corrections.unmet("edema has improved . no fracture .") == []
    assert corrections.unmet("no edema . rib fracture .") == ["Edema", "Fracture", "the change of Edema"]


def test_names_are_read_as_people_type_them():
    parsed = parse_corrections({" pleural_EFFUSION": "Positive"}, ["stable", "WORSE"])
    assert parsed == Corrections({"Pleural Effusion": True}, (WORSE, STABLE))


@pytest.mark.parametrize(
    ("observations", "progressions", "message"),
    [
        ({"Pleural Efusion": "positive"}, None, "Did you mean 'Pleural Effusion'"),
        ({"Edema": True}, None, "Unknown status"),
        ({"Edema": "positive", "edema": "negative"}, None, "more than one status"),
        ({"Edema": "positive", "No Finding": "positive"}, None, "cannot both be positive"),
        (["Edema"], None, "must map findings"),
        (None, ["bigger"], "Unknown progression"),
        (None, {"No Finding": "worse"}, "has no progression"),
    ],
)
def test_a_wrong_correction_is_named(observations, progressions, message):
    with pytest.raises(RecapError, match=message):
        parse_corrections(observations, progressions)
