import pytest
from hypothesis import given
from hypothesis import strategies as st

from recap.core.studies.store import load_corpus
from recap.reports.labellers.comparisons import makes_comparison
from recap.reports.labellers.rules import mentions
from recap.reports.prior_references import COMPARISON_WORDS, without_comparisons


@pytest.mark.parametrize(
    ("report", "expected"),
    [
        ("Stable cardiomegaly.", "Cardiomegaly."),
        ("The heart remains enlarged. No edema.", "The heart is enlarged. No edema."),
        ("The 4.5 cm left mass has increased in size.", "4.5 cm left mass is present."),
        ("The severe atelectasis has worsened.", "Severe atelectasis is present."),
        ("Small right effusion, unchanged from the prior study.", "Small right effusion."),
        ("Heart size is stable and within normal limits.", "Heart size is within normal limits."),
        ("Mild cardiomegaly, stable mediastinal contours.", "Mild cardiomegaly."),
        ("Again seen is a hiatal hernia.", "There is a hiatal hernia."),
        ("The heart size is stable. Lungs are clear.", "Lungs are clear."),
        ("The effusion has resolved. The chest tube has been removed.", ""),
        ("No new opacity.", ""),
        ("In the interval, a small left pneumothorax has developed.", "Mild left pneumothorax."),
    ],
)
def test_the_finding_stays_and_the_comparison_goes(report, expected):
    assert without_comparisons(report) == expected


@pytest.mark.parametrize("report", ["The heart is ENLARGED;  no edema", "Increased markings.", "Prior sternotomy."])
def test_a_description_is_left_alone(report):
    assert without_comparisons(report) == report


def test_phantom_follow_ups_keep_their_findings_with_side_and_size(phantom_corpus):
    def present(report):
        return {(each.finding, each.side, each.severity) for each in mentions(report) if each.label}

    follow_ups = [study.report for study in load_corpus(phantom_corpus).split("train") if study.prior_id]
    assert len(follow_ups) > 30
    for report in follow_ups:
        assert present(without_comparisons(report)) == present(report)


WORDS = "the no is has and , . left mild effusion heart edema increased decreased than prior study from less enlarged"


@given(st.lists(st.sampled_from([*WORDS.split() * 3, *sorted(COMPARISON_WORDS)]), max_size=14).map(" ".join))
def test_nothing_that_is_left_compares(report):
    rewritten = without_comparisons(report)
    assert not makes_comparison(rewritten)
    assert without_comparisons(rewritten) == rewritten
