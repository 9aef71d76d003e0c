import io
import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from sklearn import metrics
from sklearn.calibration import calibration_curve

from recap.metrics.classification.evaluation import change_auroc, evaluate
from recap.metrics.classification.plots import plot_evaluation
from recap.metrics.classification.ranking import ranking_figures
from recap.metrics.classification.summary import describe_evaluation
from recap.metrics.proportions import proportion

FINDINGS = ("Common", "Rare", "Never", "Unlabelled", "Undecided")


@pytest.fixture(scope="module")
def given():
    random = np.random.default_rng(0)
    gold = (random.random((300, 5)) < [0.3, 0.03, 0, 0, 0.2]).astype(float)
    probabilities = np.clip(random.normal(0.3 + 0.25 * gold, 0.2), 0, 1).round(2)  # With ties, and on bins' edges.
    gold[random.random(gold.shape) < [0.2, 0, 0, 1, 0]] = np.nan
    decisions = {name: probabilities[:, index] > 0.5 for index, name in enumerate(FINDINGS[:-1])}
    patients = [f"p{number // 3}" for number in range(300)]
    arrays = {"probabilities": probabilities, "gold": gold, "decisions": decisions}
    return {"findings": FINDINGS, "patients": patients, "resamples": 100, **arrays}


def rows_of(given, rows):
    arrays = {key: np.asarray(given[key])[rows] for key in ("probabilities", "gold", "patients")}
    return given | arrays | {"decisions": {name: calls[rows] for name, calls in given["decisions"].items()}}


@pytest.mark.parametrize("index", [0, 1])
def test_figures_are_scikit_learns(given, index):
    known = ~np.isnan(given["gold"][:, index])
    gold, probabilities = given["gold"][known, index], given["probabilities"][known, index]
    found = evaluate(**given).as_dict()["findings"][FINDINGS[index]]
    observed, means = calibration_curve(gold, probabilities, n_bins=10)
    sizes = [each["studies"] for each in found["reliability"]]
    expected = {
        "positives": gold.sum(),
        "negatives": (1 - gold).sum(),
        "auroc": metrics.roc_auc_score(gold, probabilities),
        "average_precision": metrics.average_precision_score(gold, probabilities),
        "precision": metrics.precision_score(gold, probabilities > 0.5),
        "recall": metrics.recall_score(gold, probabilities > 0.5),
        "brier": metrics.brier_score_loss(gold, probabilities),
        "calibration_error": np.abs(observed - means) @ sizes / len(gold),
    }
    assert {key: found[key] for key in expected} == pytest.approx(expected)
    assert [each["observed"]["value"] for each in found["reliability"]] == pytest.approx(observed)
    assert [each["probability"] for each in found["reliability"]] == pytest.approx(means)
    assert all(low < found[key] < high for key, (low, high) in found["intervals"].items())


def test_a_weight_is_a_number_of_copies(given):
    gold, scores = given["gold"][:, 4] == 1, given["probabilities"][:, 4]
    weights = np.random.default_rng(1).poisson(1, (300, 3)).astype(float)
    found = ranking_figures(scores, gold, weights)
    for key, measure in {"auroc": metrics.roc_auc_score, "average_precision": metrics.average_precision_score}.items():
        assert found[key] == pytest.approx([measure(gold, scores, sample_weight=each) for each in weights.T])


def test_repeating_each_patients_studies_narrows_nothing(given):
    once, thrice = (evaluate(**rows_of(given, np.tile(np.arange(300), times))) for times in (1, 3))
    for key, bounds in once.as_dict()["findings"]["Common"]["intervals"].items():
        assert thrice.as_dict()["findings"]["Common"]["intervals"][key] == pytest.approx(bounds)


def test_undefined_figures_are_null(given):
    content = evaluate(**given).as_dict()
    never, unlabelled, undecided = (content["findings"][name] for name in FINDINGS[2:])
    assert never["auroc"] is never["recall"] is unlabelled["brier"] is undecided["precision"] is None
    assert (never["precision"], unlabelled["negatives"], unlabelled["reliability"]) == (0, 0, [])
    assert json.loads(json.dumps(content, allow_nan=False)) == content


@pytest.mark.parametrize(
    ("studies", "options", "averaged", "words"),
    [
        (300, {}, ["Common", "Undecided"], "2 findings with at least 20 positives"),
        (300, {"not_averaged": ["Common"]}, ["Undecided"], "at least 20 positives"),
        (60, {}, ["Common", "Rare", "Undecided"], "since none has 20 positives"),
        (1, {}, [], "not available"),
        (0, {}, [], "not available"),
    ],
)
def test_the_macro_average_says_what_it_is_over(given, studies, options, averaged, words):
    evaluation = evaluate(**rows_of(given, np.arange(studies)), **options)
    content = evaluation.as_dict()
    aurocs = [content["findings"][name]["auroc"] for name in averaged]
    assert content["macro_findings"] == averaged and words in describe_evaluation(evaluation)
    assert content["macro_auroc"] == (pytest.approx(np.mean(aurocs)) if averaged else None)


def test_sides_and_change_appear_where_they_were_measured(given):
    scores, appeared, patients = [2, -1, 0.5, 0.5, -3], [True, True, True, False, False], list("aabcd")
    evaluation = replace(
        evaluate(**given),
        side_accuracy=proportion([True, False, True], list("aab")),
        pointing_accuracy=proportion([], []),
        change_auroc=change_auroc(scores, appeared, patients),
    )
    content = evaluation.as_dict()
    assert (content["side_accuracy"], content["change_auroc"]) == (2 / 3, metrics.roc_auc_score(appeared, scores))
    assert content["counts"] == {"side_accuracy": {"right": 2, "of": 3}, "change_auroc": {"appeared": 3, "went": 2}}
    assert "pointing_accuracy" not in content and "right in 2 of 3" in describe_evaluation(evaluation)
    assert change_auroc([1, 2], [True, True], list("ab")) is change_auroc([], [], []) is None


@pytest.mark.parametrize(("key", "value"), [("probabilities", np.nan), ("probabilities", 1.5), ("gold", -1)])
def test_logits_and_uncertain_labels_are_refused(given, key, value):
    with pytest.raises(ValueError, match="must be"):
        evaluate(**given | {key: np.full((300, 5), value)})


def test_the_plot_has_a_colour_for_each_finding_with_a_curve(given):
    picture = plot_evaluation(evaluate(**given), given["probabilities"], given["gold"], title="$x^$")
    colours = {colour for _, colour in Image.open(io.BytesIO(picture)).convert("RGB").getcolors(1 << 24)}
    blue, orange, green = (31, 119, 180), (255, 127, 14), (44, 160, 44)
    assert {blue, orange} <= colours and green not in colours
