import json

import numpy as np
import pytest
import torch

from recap.core.errors import RecapError
from recap.core.settings.operating_point import OperatingPoint
from recap.core.studies.observations import FINDINGS
from stage1.heads import HeadTargets
from stage1.operating_points import NEVER, PrecisionRecallCurve, beats_guessing
from stage1.thresholds import Probabilities, Thresholds

SCORES = np.linspace(0.99, 0.01, 50)
GOLD = np.array([1.0] * 10 + [0.0] * 20 + [1.0] * 2 + [0.0] * 18)


@pytest.mark.parametrize(
    ("point", "called"), [("f1", 10), ("precision=0.5", 20), ("Recall: 1", 32), ("recall=.5", 6), ("precision=1", 10)]
)
def test_the_threshold_of_each_point(point, called):
    assert (PrecisionRecallCurve.of(SCORES, GOLD).threshold(OperatingPoint.parse(point)) < SCORES).sum() == called


def test_a_precision_out_of_reach_calls_nothing():
    assert PrecisionRecallCurve.of(SCORES, GOLD[::-1]).threshold(OperatingPoint("precision", 0.5)) == NEVER


@pytest.mark.parametrize("text", ["precision", "precision=50", "recall=0", "auroc=0.5", "precision=0,5"])
def test_a_malformed_point_is_refused(text):
    with pytest.raises(RecapError, match="no operating point"):
        OperatingPoint.parse(text)


def evidence(learnt_before):
    """The first finding is told well, the second at chance; the others have three cases."""
    gold = np.tile(np.arange(50)[:, None] < 3, 14).astype(float)
    gold[:, 0], gold[:, 1] = GOLD, np.arange(50) % 2
    probabilities = Probabilities(np.ones((50, 14)), np.tile(SCORES[:, None], 14), np.zeros((0, 3)))
    targets = HeadTargets(None, torch.tensor(gold), None, None)
    return Thresholds("joint").with_evidence(probabilities, targets, learnt_before), probabilities


def test_a_finding_at_chance_is_not_assessed_and_a_rare_one_rests_on_pretraining():
    thresholds, _ = evidence(FINDINGS[1:3])
    assert thresholds.not_assessed == (FINDINGS[1], *FINDINGS[3:-1])
    assert evidence(None)[0].not_assessed == ()


def test_asking_for_precision_denies_nothing_more(tmp_path):
    thresholds, probabilities = evidence(())
    thresholds.save(tmp_path / "thresholds.json")
    assert Thresholds.load(tmp_path / "thresholds.json") == thresholds
    found = thresholds.at(OperatingPoint("precision", 1.0)).observations(probabilities)
    states = [next((each.positive for each in study if each.finding == FINDINGS[0]), None) for study in found]
    assert states == [True] * 10 + [None] * 15 + [False] * 25
    assert not any(study[-1].positive for study in found[:25])  # Nor is a suspected disease called No Finding.


def test_changing_the_point_trains_nothing(cli, tiny_run, phantom_corpus):
    before = (tiny_run / "model" / "checksums.json").read_text()
    command = ("evaluate", tiny_run, phantom_corpus, "--split", "val", "--json", "--operating-point", "recall=1")
    findings = json.loads(cli(*command).out)["findings"]
    assert {each["recall"] for name, each in findings.items() if name != "No Finding"} == {1.0, None}
    assert (tiny_run / "model" / "checksums.json").read_text() == before


@pytest.mark.parametrize(("right", "cases", "beats"), [(21, 50, False), (24, 50, True), (5, 5, False)])
def test_sides_must_beat_a_guess_among_three(right, cases, beats):
    assert beats_guessing(right, cases, choices=3) == beats
