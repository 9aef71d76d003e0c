from collections import Counter
from itertools import pairwise

import pytest

from recap.core.errors import RecapError
from recap.core.files import digest
from recap.core.studies.observations import FINDINGS, POSITIVE
from recap.phantom.cohort import VERSION, cohort_visits
from recap.phantom.findings import FINDING_TYPES, PHANTOM_FINDINGS, Change


@pytest.fixture(scope="module")
def visits():
    return cohort_visits(patients=1000, seed=0)


@pytest.fixture(scope="module")
def pairs(visits):
    return [(prior, visit) for prior, visit in pairwise(visits) if prior.patient_id == visit.patient_id]


def test_patients_depend_on_the_seed_but_not_on_the_size_of_the_cohort(visits):
    few = cohort_visits(patients=5, seed=0)
    assert few == visits[: len(few)]
    assert few[0].draw() == visits[0].draw()
    assert few[0].draw() != cohort_visits(patients=5, seed=1)[0].draw()


def test_a_version_always_means_the_same_reports(visits):
    assert (VERSION, digest([visit.report.text for visit in visits[:200]])) == (1, "2b0f9623fc579447")


def test_each_patient_is_in_one_split(visits):
    assignments = {(visit.patient_id, visit.split) for visit in visits}
    assert Counter(split for _, split in assignments) == {"train": 800, "val": 80, "test": 120}
    assert {visit.split for visit in cohort_visits(patients=3, seed=0)} == {"train", "val", "test"}


def test_a_prior_is_the_previous_visit(visits, pairs):
    assert all(visit.prior_id == prior.id and prior.time.date() < visit.time.date() for prior, visit in pairs)
    assert sum(visit.prior_id is not None for visit in visits) == len(pairs)
    assert 0.5 < len(pairs) / len(visits) < 0.62


def test_prevalence(visits):
    for index, finding in enumerate(FINDINGS):
        labels = [visit.report.labels[index] for visit in visits]
        if finding in PHANTOM_FINDINGS:
            assert 0.12 < labels.count(POSITIVE) / len(labels) < 0.25, finding
        else:
            assert set(labels) == {None}, finding


def test_changes_follow_from_the_prior(pairs):
    seen = set()
    for prior, visit in pairs:
        before = {planted.finding: planted for planted in prior.findings if planted.present}
        assert before.keys() <= {planted.finding for planted in visit.findings}
        for now in visit.findings:
            seen.add((now.finding, now.change))
            assert (now.change is Change.NEW) == (now.finding not in before)
            if then := before.get(now.finding):
                assert (now.side, now.nature, now.offset) == (then.side, then.nature, then.offset)
                growth = (now.grade or 0) - (then.grade or 0)
                assert (growth > 0, growth < 0) == (now.change is Change.INCREASED, now.change is Change.DECREASED)
    assert seen >= {(finding, change) for finding, kind in FINDING_TYPES.items() if kind.sizes for change in Change}


@pytest.mark.parametrize(
    ("patients", "seed", "cause"), [(2, 0, "2 patients"), (10**9, 0, "3 to 100,000"), (3, -1, "seed -1")]
)
def test_impossible_cohorts_are_refused(patients, seed, cause):
    with pytest.raises(RecapError, match=cause):
        cohort_visits(patients=patients, seed=seed)
