"""Stage 1's scores: RECAP's Tables 9 and 10."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from recap.core.studies.observations import (
    FINDINGS,
    NO_FINDING,
    PROGRESSIONS,
    Labels,
    Observation,
    Progression,
    observations_of,
)
from recap.metrics.classification.ranking import ranking_figures
from recap.metrics.ratios import defined, rates, rates_by_name

_UNMENTIONED, _ABSENT, _PRESENT = range(3)
_COLUMNS = {finding: index for index, finding in enumerate(FINDINGS)}


def score_observations(
    *,
    gold: Sequence[Labels],
    predicted: Sequence[Sequence[Observation]],
    probabilities: np.ndarray,
    gold_progressions: Sequence[Sequence[Progression]],
    predicted_progressions: Sequence[Sequence[Progression]],
    findings: Sequence[str],
) -> dict[str, Any]:
    """Macro averages over `findings`, with uncertain as positive. An undefined figure is None.

    `probabilities` is [studies, 14], of being positive. Progressions are those of the follow-ups alone.
    """
    if len(predicted) != len(gold) or probabilities.shape != (len(gold), len(FINDINGS)):
        raise ValueError(f"{len(gold)} labels, {len(predicted)} predictions, probabilities of {probabilities.shape}")
    names, columns = tuple(findings), [_COLUMNS[finding] for finding in findings]
    truth = _states([observations_of(labels) for labels in gold])[:, columns]
    guess = _states(predicted)[:, columns]
    present, said_present = truth == _PRESENT, guess == _PRESENT

    per_finding: dict[str, dict[str, Any]] = rates_by_name(names, said_present, present)
    normal = rates_by_name(names, guess == _ABSENT, truth == _ABSENT)
    detection = rates_by_name(names, guess != _UNMENTIONED, truth != _UNMENTIONED)
    for index, (name, figures) in enumerate(per_finding.items()):
        # No Finding is always observed, so it has no detection head and would score a free 1.
        figures["detection_f1"] = None if name == NO_FINDING else detection[name]["f1"]
        figures["normal_f1"] = normal[name]["f1"]
        figures["auroc"] = _auroc(present[:, index], probabilities[:, columns[index]])

    per_progression = _score_progressions(gold_progressions, predicted_progressions)
    return {
        "macro_f1": _mean(per_finding, "f1"),
        "micro_f1": float(rates((present & said_present).sum(), said_present.sum(), present.sum())[-1]),
        "detection_f1": _mean(per_finding, "detection_f1"),
        "normal_f1": _mean(per_finding, "normal_f1"),
        "auroc": _mean(per_finding, "auroc"),
        "progression_macro_f1": _mean(per_progression, "f1"),
        "per_finding": per_finding,
        "per_progression": per_progression,
    }


def _states(studies: Sequence[Sequence[Observation]]) -> np.ndarray:
    states = np.full((len(studies), len(FINDINGS)), _UNMENTIONED)
    for row, observations in zip(states, studies, strict=True):
        for observation in observations:
            row[_COLUMNS[observation.finding]] = _PRESENT if observation.positive else _ABSENT
    return states


def _score_progressions(
    gold: Sequence[Sequence[Progression]], predicted: Sequence[Sequence[Progression]]
) -> dict[str, dict[str, float]]:
    if len(gold) != len(predicted):
        raise ValueError(f"{len(gold)} follow-ups have gold progressions, but {len(predicted)} have predicted ones")
    if not any(gold):
        return {}
    truth, guess = (
        np.array([[kind in study for kind in PROGRESSIONS] for study in side]) for side in (gold, predicted)
    )
    return rates_by_name(tuple(kind.value for kind in PROGRESSIONS), guess, truth)


def _auroc(positive: np.ndarray, probabilities: np.ndarray) -> float | None:
    if np.isnan(probabilities).any():
        return None
    return defined(ranking_figures(probabilities, positive, np.ones((len(positive), 1)))["auroc"][0])


def _mean(rows: dict[str, dict[str, Any]], key: str) -> float | None:
    values = [row[key] for row in rows.values() if row[key] is not None]
    return sum(values) / len(values) if values else None
