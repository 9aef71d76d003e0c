import numpy as np
import pytest
from sklearn.metrics import f1_score, roc_auc_score

from recap.core.studies.observations import FINDINGS, Observation, Progression, observations_of
from recap.metrics.classification.observations import score_observations

BETTER, WORSE, STABLE = Progression


def labels(**values):
    return tuple(values.get(finding) for finding in FINDINGS)


def test_scores_are_scikit_learns():
    random = np.random.default_rng(0)
    gold, guess = random.choice([1, -1, 0, 9], size=(2, 60, 14))
    probabilities = random.random((60, 14)).round(1)  # With ties.
    gold_labels, guessed = ([[None if v == 9 else v for v in row] for row in side.tolist()] for side in (gold, guess))
    found = score_observations(
        gold=gold_labels,
        predicted=[observations_of(row) for row in guessed],
        probabilities=probabilities,
        gold_progressions=[],
        predicted_progressions=[],
        findings=FINDINGS,
    )
    present = [np.isin(side, (1, -1)) for side in (gold, guess)]
    absent = [np.hstack([side[:, :13] == 0, np.isin(side[:, 13:], (0, 9))]) for side in (gold, guess)]
    assert found["macro_f1"] == pytest.approx(f1_score(*present, average="macro"))
    assert found["micro_f1"] == pytest.approx(f1_score(*present, average="micro"))
    assert found["normal_f1"] == pytest.approx(f1_score(*absent, average="macro"))
    assert found["detection_f1"] == pytest.approx(f1_score(gold[:, :13] != 9, guess[:, :13] != 9, average="macro"))
    assert found["auroc"] == pytest.approx(roc_auc_score(present[0], probabilities))
    assert (found["progression_macro_f1"], found["per_progression"]) == (None, {})


def test_a_case_worked_on_paper():
    found = score_observations(
        gold=[labels(Edema=1), labels(Edema=-1), labels(Edema=0, Pneumonia=1)],
        predicted=[[Observation("Edema", True)], [Observation("Edema", False)], [Observation("Edema", False)]],
        probabilities=np.array([[0.9], [0.2], [0.4]]).repeat(14, axis=1),
        gold_progressions=[[BETTER, STABLE], [STABLE]],
        predicted_progressions=[[BETTER], [STABLE, WORSE]],
        findings=["Edema", "Fracture"],
    )
    edema = {"precision": 1, "recall": 1 / 2, "f1": 2 / 3, "support": 2, "detection_f1": 1, "normal_f1": 2 / 3}
    assert found["per_finding"]["Edema"] == pytest.approx(edema | {"auroc": 1 / 2})
    assert found["per_finding"]["Fracture"]["auroc"] is None
    assert (found["macro_f1"], found["micro_f1"], found["auroc"]) == pytest.approx((1 / 3, 2 / 3, 1 / 2))
    assert found["progression_macro_f1"] == pytest.approx((1 + 0 + 2 / 3) / 3)
