import pytest

from recap.core.studies.observations import POSITIVE
from recap.core.text.cleaners import clean_clinical
from recap.core.text.temporal import TEMPORAL_WORDS
from recap.phantom import ATTRIBUTE_WORDS, DIRECTION_WORDS
from recap.phantom.cohort import cohort_visits
from recap.reports.labellers import load_labeller
from recap.reports.labellers.comparisons import makes_comparison, read_progressions
from recap.reports.labellers.rules import mentions

SEVERITIES = {None: None, 0: "mild", 1: "moderate", 2: "severe"}


@pytest.fixture(scope="module")
def visits():
    return cohort_visits(patients=500, seed=1)


def tokens(visit):
    return clean_clinical(visit.report.text).split()


@pytest.mark.parametrize("clean", [str, clean_clinical], ids=["raw", "cleaned"])
def test_the_labeller_reads_what_was_planted(visits, clean):
    texts = [clean(visit.report.text) for visit in visits]
    for visit, text, labels in zip(visits, texts, load_labeller().label(texts), strict=True):
        comparisons = read_progressions(text)
        assert labels == visit.report.labels, text
        assert comparisons.overall == visit.report.progressions, text
        assert comparisons.by_finding == visit.report.finding_progressions, text
        assert makes_comparison(text) == (visit.prior_id is not None), text
        read = {(found.finding, found.side, found.severity) for found in mentions(text) if found.label == POSITIVE}
        assert read == {(one.finding, one.side, SEVERITIES[one.grade]) for one in visit.findings if one.present}, text


def test_reports_are_short_and_varied(visits):
    assert all(20 <= len(visit.report.text.split()) <= 50 and len(tokens(visit)) < 60 for visit in visits)
    assert len({visit.report.text for visit in visits}) > 0.9 * len(visits)


def test_first_visits_hold_no_direction_word(visits):
    words = {word for visit in visits if visit.prior_id is None for word in tokens(visit)}
    assert words & TEMPORAL_WORDS == {"enlargement"}  # Of the heart.


def test_a_nature_is_named_at_every_visit(visits):
    natures = [(planted.nature, visit) for visit in visits for planted in visit.findings if planted.nature]
    assert natures and all(nature in tokens(visit) for nature, visit in natures)


def test_a_lesion_is_measured(visits):
    measured = {
        (planted.size, word)
        for visit in visits
        for planted in visit.findings
        if planted.finding == "Lung Lesion" and planted.present
        for word in tokens(visit)
        if word[0].isdigit()
    }
    assert measured == {("small", "2.5"), ("moderate", "3.5"), ("large", "4.5")}


def test_the_exported_words_are_in_the_reports(visits):
    for finding, attributes in ATTRIBUTE_WORDS.items():
        members = [visit for visit in visits if any(planted.finding == finding for planted in visit.findings)]
        assert attributes <= {word for visit in members for word in tokens(visit)}
    for progression, directions in DIRECTION_WORDS.items():
        members = [visit for visit in visits if visit.report.progressions == (progression,)]
        assert directions <= TEMPORAL_WORDS & {word for visit in members for word in tokens(visit)}
