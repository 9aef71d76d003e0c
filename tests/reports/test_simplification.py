import pytest

from recap.reports.details import Detail, sentence_details
from recap.reports.simplification import hedged, simplified

EFFUSION = "Pleural Effusion"
LEFT, RIGHT, SMALL = (
    Detail(EFFUSION, "side", "left"),
    Detail(EFFUSION, "side", "right"),
    Detail(EFFUSION, "size", "mild"),
)


@pytest.mark.parametrize(
    ("sentence", "evidence", "expected"),
    [
        ("there is a small left pleural effusion", {LEFT, SMALL}, "there is a small left pleural effusion"),
        ("there is a small left pleural effusion", {LEFT}, "there is a left pleural effusion"),
        ("there is a small left pleural effusion", {RIGHT, SMALL}, "there is a small pleural effusion"),
        ("there is a small left effusion", set(), "there is an effusion"),
        ("there is a left pleural effusion", {LEFT, RIGHT}, "there is a pleural effusion"),
        ("the effusion is small", set(), None),
        ("there is an effusion on the left", set(), None),
        ("there is a 2.5 cm benign nodule", set(), "there is a nodule"),
        ("no pleural effusion or pneumothorax", set(), "no pleural effusion or pneumothorax"),
        ("there is thoracic spondylosis", set(), None),
        ("mild degenerative changes of the spine without fracture", set(), None),
        ("there is a left base", set(), None),
        ("upper limits of normal", set(), None),
        ("no consolidation no effusion seen", set(), None),
        ("there is no acute findings", set(), None),
        ("there is no opacity in the lungs", set(), "there is no opacity in the lungs"),
        ("there is atelectasis", set(), "there is atelectasis"),
        ("there is left base airspace disease", set(), "there is airspace disease"),
        ("there is opacity in the lung is present", set(), None),
        ("opacity within the medial aspect of the lung", set(), None),
    ],
)
def test_a_sentence_keeps_only_the_details_that_have_evidence(sentence, evidence, expected):
    assert simplified(sentence, frozenset(evidence)) == expected


def test_a_zone_becomes_its_lung_since_stage_1_gives_no_finer_place():
    sentence = "there is opacity in the right lower lobe"
    assert simplified(sentence, sentence_details(sentence)) == "there is opacity in the right lung"


@pytest.mark.parametrize(
    ("sentence", "finding", "expected"),
    [
        ("there is a left pleural effusion", EFFUSION, "there may be a left pleural effusion"),
        ("the heart is enlarged", "Cardiomegaly", "the heart may be enlarged"),
        ("mild cardiomegaly", "Cardiomegaly", "possible mild cardiomegaly"),
        ("in the lung there is a nodule", "Lung Lesion", None),
        ("the tube is in position", "Support Devices", None),
        ("the effusion has increased", EFFUSION, "the possible effusion has increased"),
        ("possible effusion", EFFUSION, "possible effusion"),
    ],
)
def test_hedging_changes_the_certainty_and_nothing_else(sentence, finding, expected):
    assert hedged(sentence, finding) == expected
