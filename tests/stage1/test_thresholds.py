import numpy as np
import torch

from recap.core.studies.observations import FINDINGS
from stage1.heads import HeadTargets
from stage1.thresholds import Probabilities, Thresholds, match_prevalence, never_seen

EDEMA, FRACTURE = FINDINGS.index("Edema"), FINDINGS.index("Fracture")


def targets(studies, positives):
    positive = torch.zeros(studies, 14)
    for finding, count in positives.items():
        positive[:count, finding] = 1
    return HeadTargets(positive, positive, torch.zeros(0, 3), torch.zeros(0, 13))


def names(thresholds, detection, classification):
    probabilities = Probabilities(np.array([detection]), np.array([classification]), np.zeros((0, 3)))
    return [str(observation) for observation in thresholds.observations(probabilities)[0]]


def test_findings_are_predicted_as_often_as_they_occur():
    scores = np.tile(np.linspace(0.3, 0.01, 100)[:, None], 14)  # At 0.5 nothing would pass.
    probabilities = Probabilities(np.ones((100, 14)), scores, np.zeros((0, 3)))
    # Edema has enough positives on validation; the fractures' rate comes from both splits, 30 in 1,000.
    thresholds = match_prevalence(probabilities, targets(100, {EDEMA: 20}), targets(900, {EDEMA: 9, FRACTURE: 30}))
    found = [each.finding for study in thresholds.observations(probabilities) for each in study if each.positive]
    assert sorted(found) == ["Edema"] * 20 + ["Fracture"] * 3


def test_the_originals_rule_thresholds_each_head_and_never_the_product():
    detection, classification = [0.6, 0.6, 0.4] + [0.0] * 10 + [1.0], [0.6, 0.4, 0.9] + [0.0] * 11
    shared = ["Cardiomegaly:Negative", "No Finding:Negative"]
    assert names(Thresholds(), detection, classification) == ["Enlarged Cardiomediastinum:Positive", *shared]
    assert names(Thresholds("joint"), detection, classification) == ["Enlarged Cardiomediastinum:Negative", *shared]


def test_no_finding_yields_to_a_disease_but_not_to_a_device():
    device, edema = (np.eye(14)[index] + np.eye(14)[13] for index in (12, EDEMA))
    assert names(Thresholds("joint"), device, device) == ["Support Devices:Positive", "No Finding:Positive"]
    assert names(Thresholds("joint"), edema, edema) == ["Edema:Positive", "No Finding:Negative"]


def test_a_finding_without_a_training_case_is_neither_asserted_nor_denied():
    unseen = never_seen(targets(10, {EDEMA: 2}))
    assert set(FINDINGS) - set(unseen) == {"Edema", "No Finding"}
    for rule in ("per_head", "joint"):
        thresholds = Thresholds(rule, not_assessed=unseen)
        assert names(thresholds, [1.0] * 14, [0.0] * 14) == ["Edema:Negative", "No Finding:Negative"]
        assert names(thresholds, [1.0] * 14, [1.0] * 13 + [0.0]) == ["Edema:Positive", "No Finding:Negative"]


def test_the_released_models_unlearnt_findings_are_not_assessed(shared):
    thresholds = Thresholds.load(shared / "released/1/model/stage1/thresholds.json")
    assert thresholds.not_assessed == ("Enlarged Cardiomediastinum", "Lung Opacity", "Pneumonia", "Pleural Other")
