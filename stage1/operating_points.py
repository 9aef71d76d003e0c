"""What held-out studies say of each finding: can it be told from chance, and what does each threshold give?

Shapes: B held-out studies, K findings. Gold labels are 1, 0, or NaN where unknown.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recap.core.settings.operating_point import OperatingPoint
from recap.core.studies.study import Study

NEVER = 1.0  # No probability exceeds it.
FEWEST_CASES = 10  # Of each class, for a verdict.
_MOST_THRESHOLDS = 100
_SIGNIFICANCE = 0.05


@dataclass(frozen=True)
class PrecisionRecallCurve:
    """One finding's counts at falling thresholds. It holds no single study's score."""

    thresholds: tuple[float, ...]
    predicted: tuple[int, ...]
    correct: tuple[int, ...]

    @classmethod
    def of(cls, probabilities: np.ndarray, gold: np.ndarray) -> "PrecisionRecallCurve":
        known = ~np.isnan(gold)
        scores, positive = probabilities[known], gold[known] == 1
        if not positive.any():
            return cls((), (), ())
        descending = np.append(np.sort(scores)[::-1], 0.0)
        ranks = np.unique(np.geomspace(1, len(scores), _MOST_THRESHOLDS).round().astype(int))
        thresholds = (descending[ranks - 1] + descending[ranks]) / 2
        passed = scores > thresholds[:, None]
        return cls(*(tuple(each.tolist()) for each in (thresholds, passed.sum(1), (passed & positive).sum(1))))

    def threshold(self, point: OperatingPoint) -> float:
        """NEVER where no threshold reaches the stated precision."""
        if not self.thresholds:
            return NEVER
        predicted, correct = np.array(self.predicted), np.array(self.correct)
        if point.measure == "f1":
            return self.thresholds[int((correct / (predicted + correct[-1])).argmax())]
        if point.measure == "recall":
            return self.thresholds[int((correct >= point.value * correct[-1]).argmax())]
        # A lucky run among the few highest scores shows no precision.
        reached = np.flatnonzero((correct >= point.value * predicted) & (predicted >= FEWEST_CASES))
        return self.thresholds[reached[-1]] if len(reached) else NEVER


def precision_recall_curves(probabilities: np.ndarray, gold: np.ndarray) -> tuple[PrecisionRecallCurve, ...]:
    return tuple(PrecisionRecallCurve.of(*columns) for columns in zip(probabilities.T, gold.T, strict=True))


def read_curves(stored: Sequence[dict[str, list[float]]]) -> tuple[PrecisionRecallCurve, ...]:
    return tuple(PrecisionRecallCurve(**{name: tuple(row) for name, row in curve.items()}) for curve in stored)  # type: ignore[arg-type]


def patient_folds(studies: Sequence[Study], count: int) -> list[list[Study]]:
    """The same for every seed. With few patients there are fewer."""
    patients = np.random.default_rng(0).permutation(sorted({study.patient_id for study in studies})).tolist()
    fold_of = {patient: place % count for place, patient in enumerate(patients)}
    folds = [[study for study in studies if fold_of[study.patient_id] == fold] for fold in range(count)]
    return [fold for fold in folds if fold]


def beats_chance(probabilities: np.ndarray, gold: np.ndarray, findings: Sequence[str]) -> dict[str, bool]:
    """Is the AUROC above a half, by a one-sided Mann-Whitney test? A finding with too few cases is left out."""
    from scipy.stats import mannwhitneyu

    verdicts = {}
    for finding, scores, labels in zip(findings, probabilities.T, gold.T, strict=True):
        positives, negatives = scores[labels == 1], scores[labels == 0]
        if min(len(positives), len(negatives)) >= FEWEST_CASES:
            verdicts[finding] = bool(mannwhitneyu(positives, negatives, alternative="greater").pvalue < _SIGNIFICANCE)
    return verdicts


def beats_guessing(right: int, cases: int, *, choices: int) -> bool:
    """By a one-sided binomial test."""
    from scipy.stats import binomtest

    return cases >= FEWEST_CASES and binomtest(right, cases, 1 / choices, alternative="greater").pvalue < _SIGNIFICANCE
