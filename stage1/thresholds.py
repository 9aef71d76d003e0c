"""From the heads' probabilities to decisions.

Shapes: B studies, F follow-ups among them.
"""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Literal

import numpy as np

from recap.core.errors import RecapError
from recap.core.files import damage_reported, read_versioned, write_versioned
from recap.core.settings.operating_point import BEST_F1, OperatingPoint
from recap.core.settings.schema import Stage1Settings
from recap.core.studies.observations import FINDINGS, PROGRESSIONS, Observation, Progression
from stage1.calibration import Calibration
from stage1.heads import DETECTED, HeadTargets
from stage1.operating_points import (
    FEWEST_CASES,
    NEVER,
    PrecisionRecallCurve,
    beats_chance,
    precision_recall_curves,
    read_curves,
)

FORMAT_VERSION = 2


@dataclass(frozen=True)
class Probabilities:
    """Stage 1's outputs after their sigmoid or softmax."""

    detection: np.ndarray  # [B, 14]; No Finding's is 1.
    classification: np.ndarray  # [B, 14]
    progression: np.ndarray  # [F, 3]
    change: np.ndarray | None = None  # [F, 13, 4], from a model that compares each finding.
    side: np.ndarray | None = None  # [B, 14, 3], from a model with a locator; NaN where the side was not learnt.
    maps: np.ndarray | None = None  # [B, 14, patches], likewise.
    size: np.ndarray | None = None  # [B, 13, 3], likewise.

    @classmethod
    def joined(cls, parts: Sequence["Probabilities"]) -> "Probabilities":
        columns = ([getattr(part, field.name) for part in parts] for field in fields(cls))
        return cls(*(None if column[0] is None else np.concatenate(column) for column in columns))  # type: ignore[arg-type]

    @property
    def positive(self) -> np.ndarray:
        """The paper's p(o) = p_d(o) · p_c(o)."""
        return self.detection * self.classification


@dataclass(frozen=True)
class Thresholds:
    """A probability must exceed its threshold.

    Under `per_head`, the original's rule, a finding must be detected and then classified as present. Under `joint`,
    it is present if the product passes, and otherwise stated as absent if detected.
    """

    rule: Literal["per_head", "joint"] = "per_head"
    detection: tuple[float, ...] = (0.5,) * len(FINDINGS)
    positive: tuple[float, ...] = (0.5,) * len(FINDINGS)
    progression: tuple[float, ...] = (0.5,) * len(PROGRESSIONS)
    calibration: Calibration | None = None
    not_assessed: tuple[str, ...] = ()  # Findings that are neither asserted nor denied.
    curves: tuple[PrecisionRecallCurve, ...] = ()  # For each finding, on held-out studies.
    # A finding is stated as absent only up to here. It keeps the trained threshold where `at` raises that.
    negative: tuple[float, ...] = (NEVER,) * len(FINDINGS)

    def with_evidence(
        self, probabilities: Probabilities, held_out: HeadTargets, learnt_before: Collection[str] | None
    ) -> "Thresholds":
        """With the curves of `held_out`, and without the findings that it cannot tell from chance.

        Where it has too few cases, a finding must be in `learnt_before`. If that is None, none is tested.
        """
        presence, gold = self.presence(probabilities), held_out.positive.cpu().numpy()
        verdicts = {} if learnt_before is None else beats_chance(presence, gold, FINDINGS)
        not_assessed = tuple(
            finding
            for finding in FINDINGS[:DETECTED]
            if finding in self.not_assessed
            or not verdicts.get(finding, learnt_before is None or finding in learnt_before)
        )
        return replace(self, curves=precision_recall_curves(presence, gold), not_assessed=not_assessed)

    def at(self, point: OperatingPoint) -> "Thresholds":
        """The trained thresholds are those of the best F1. No Finding keeps its own."""
        if point.measure == BEST_F1:
            return self
        if not self.curves:
            raise RecapError(
                "This model holds no precision-recall curves, so it has one operating point. Leave the option out, "
                "or train it again."
            )
        positive = (*(curve.threshold(point) for curve in self.curves[:DETECTED]), self.positive[DETECTED])
        return replace(self, rule="joint", positive=positive, negative=(*self.positive[:DETECTED], NEVER))

    def presence(self, probabilities: Probabilities) -> np.ndarray:
        """[B, 14], that each finding is present."""
        return probabilities.positive if self.calibration is None else self.calibration(probabilities.positive)

    def observations(self, probabilities: Probabilities) -> list[tuple[Observation, ...]]:
        detected = probabilities.detection > self.detection
        detected[:, DETECTED] = True
        assessed = [finding not in self.not_assessed for finding in FINDINGS]
        detected &= assessed
        if self.rule == "per_head":
            positive = probabilities.classification > self.positive
        else:
            presence = self.presence(probabilities)
            positive, doubted = (presence > self.positive) & assessed, (presence > self.negative) & assessed
            # No training report has No Finding beside a disease. Devices, next to last, do not count as one.
            positive[:, -1] &= ~(positive | doubted)[:, :-2].any(axis=1)
            detected = detected & ~doubted | positive
        return [
            tuple(Observation(FINDINGS[index], bool(present[index])) for index in np.flatnonzero(mentioned))
            for mentioned, present in zip(detected, positive, strict=True)
        ]

    def progressions(self, probabilities: Probabilities) -> list[tuple[Progression, ...]]:
        passed = probabilities.progression > self.progression
        return [tuple(PROGRESSIONS[index] for index in np.flatnonzero(row)) for row in passed]

    def save(self, path: Path) -> None:
        write_versioned(path, asdict(self), version=FORMAT_VERSION)

    @classmethod
    def load(cls, path: Path) -> "Thresholds":
        stored = read_versioned(path, version=FORMAT_VERSION)
        with damage_reported(path):
            detection, positive, progression = (
                tuple(stored[name]) for name in ("detection", "positive", "progression")
            )
            fitted = stored["calibration"]
            calibration = Calibration(fitted["slope"], fitted["sharing"], tuple(fitted["offsets"])) if fitted else None
            if stored["format_version"] == 1:  # It marked a finding without a training case by its threshold alone.
                stored["not_assessed"] = [FINDINGS[index] for index in range(DETECTED) if positive[index] == NEVER]
            curves = read_curves(stored.get("curves", ()))
            return cls(
                stored["rule"], detection, positive, progression, calibration, tuple(stored["not_assessed"]), curves
            )


def choose_thresholds(
    probabilities: Probabilities, held_out: HeadTargets, training: HeadTargets, stage: Stage1Settings
) -> Thresholds:
    thresholds = Thresholds()
    if stage.thresholds != "fixed":
        choose = match_prevalence if stage.thresholds == "prevalence" else maximise_expected_f1
        rates = stage.model_dump(include={"mention_rate", "finding_rate"})
        thresholds = choose(probabilities, held_out, training, **rates)
    return replace(thresholds, not_assessed=never_seen(training))


def never_seen(training: HeadTargets) -> tuple[str, ...]:
    """The findings that no training study has."""
    return tuple(FINDINGS[index] for index in range(DETECTED) if not training.positive[:, index].any())


def match_prevalence(
    probabilities: Probabilities,
    validation: HeadTargets,
    training: HeadTargets,
    *,
    mention_rate: float = 1.0,
    finding_rate: float = 1.0,
) -> Thresholds:
    """Thresholds at which each label is predicted on validation as often as it occurs.

    At 0.5 a rare finding is never predicted, and the threshold of best F1 overfits a handful of positives.
    A `mention_rate` above 1 states more findings as absent, which offsets beam search's liking for short drafts.
    """

    def per_label(scores: np.ndarray, name: str, factor: float = 1.0) -> tuple[float, ...]:
        on_validation, on_training = getattr(validation, name).cpu().numpy(), getattr(training, name).cpu().numpy()
        labels = zip(scores.T, on_validation.T, on_training.T, strict=True)
        return tuple(_threshold(*columns, factor=factor) for columns in labels)

    return Thresholds(
        rule="joint",
        detection=per_label(probabilities.detection, "mentioned", mention_rate),
        positive=(
            *per_label(probabilities.positive, "positive", finding_rate)[:-1],
            per_label(probabilities.positive, "positive")[-1],
        ),
        progression=per_label(probabilities.progression, "progression"),
    )


def maximise_expected_f1(
    probabilities: Probabilities,
    validation: HeadTargets,
    training: HeadTargets,
    *,
    mention_rate: float = 1.0,
    finding_rate: float = 1.0,
) -> Thresholds:
    """Calibrate, and then call each finding present where that gives the best F1 if the probabilities are true.

    No single validation label decides a threshold. Mentions and progressions match their prevalence.
    """
    plain = match_prevalence(probabilities, validation, training, mention_rate=mention_rate, finding_rate=finding_rate)
    seen = training.positive.cpu().numpy()
    calibration = Calibration.fit(probabilities.positive, validation.positive.cpu().numpy(), seen)
    if calibration is None:
        return plain
    descending = -np.sort(-calibration(probabilities.positive), axis=0)
    expected_f1 = descending.cumsum(axis=0) / (np.arange(1, len(descending) + 1)[:, None] + descending.sum(axis=0))
    passing = (expected_f1.argmax(axis=0) + 1) * np.array([finding_rate] * DETECTED + [1])
    columns = zip(descending.T, passing.tolist(), seen.sum(axis=0), strict=True)
    positive = tuple(_passing(scores, count) if known else NEVER for scores, count, known in columns)
    return replace(plain, positive=positive, calibration=calibration)


def _passing(scores: np.ndarray, count: float) -> float:
    """The threshold that about `count` of `scores` exceed, and at least one."""
    passing = min(max(1, round(count)), len(scores))
    descending = np.append(np.sort(scores)[::-1], 0.0)
    return float(descending[passing - 1] + descending[passing]) / 2


def _threshold(scores: np.ndarray, on_validation: np.ndarray, on_training: np.ndarray, *, factor: float) -> float:
    if not on_training.any():
        return NEVER
    if not len(scores):
        return 0.5
    enough = on_validation.sum() >= FEWEST_CASES
    rate = on_validation.mean() if enough else np.concatenate([on_validation, on_training]).mean()
    return _passing(scores, factor * float(rate) * len(scores))
