"""Intervals, paired tests and spread over seeds.

A system is a sequence of statistics, one for each training seed, and its figure is their mean. Patients are resampled
whole, since a patient's studies resemble each other. Seeds are not resampled: `over_seeds` gives their spread.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from recap.core.errors import RecapError
from recap.metrics.figures import counts_of, weighted_figures, whole_figures
from recap.metrics.signature import require_comparable
from recap.metrics.statistics import Statistics

RESAMPLES = 1000
MAX_RESAMPLES = 100_000
SEED = 0

_PERCENTILES = (2.5, 97.5)
_WEIGHTS_AT_ONCE = 1_000_000  # Bounds the memory.
_TIE = 1e-12  # The mean of equal seeds can differ from each in the last digit.

Key = TypeVar("Key", bound=Hashable)
Figures = Callable[[np.ndarray], Mapping[Key, np.ndarray]]  # From weights, [samples, cases], to figures, [samples].


@dataclass(frozen=True, slots=True)
class Interval:
    """A figure and its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True, slots=True)
class Difference(Interval):
    """One system's figure minus another's."""

    p_value: float  # Two-sided.


@dataclass(frozen=True, slots=True)
class Spread:
    """A figure over training seeds."""

    mean: float
    deviation: float | None  # The sample standard deviation; None for one seed.


def intervals(system: Sequence[Statistics], *, resamples: int = RESAMPLES, seed: int = SEED) -> dict[str, Interval]:
    """Each defined figure, with its 95% percentile interval."""
    _require_same_studies(system)
    return {name: Interval(*_summary(draws)) for name, draws in _defined(_draws(system, resamples, seed)).items()}


def bootstrap(
    patients: np.ndarray, figures: Figures[Key], *, resamples: int = RESAMPLES, seed: int = SEED
) -> dict[Key, Interval]:
    """Like `intervals`, for any figures of cases. `patients` has each case's; a figure is NaN where undefined."""
    draws = _resampled(patients, figures, resamples, seed)
    return {name: Interval(*_summary(values)) for name, values in _defined(draws).items()}


def paired_test(
    system: Sequence[Statistics], baseline: Sequence[Statistics], *, resamples: int = RESAMPLES, seed: int = SEED
) -> dict[str, Difference]:
    """`system` minus `baseline` on the same resamples, for each figure that both define."""
    _require_same_studies([*system, *baseline])
    ours, theirs = _draws(system, resamples, seed), _draws(baseline, resamples, seed)
    differences = {}
    for name, draws in _defined({name: ours[name] - theirs[name] for name in ours}).items():
        against = min((draws[1:] <= _TIE).sum(), (draws[1:] >= -_TIE).sum())
        differences[name] = Difference(*_summary(draws), p_value=min(1.0, 2 * (int(against) + 1) / len(draws)))
    return differences


def over_seeds(system: Sequence[Statistics]) -> dict[str, Spread]:
    """Each figure and count that every seed defines."""
    _require_same_studies(system)
    seeds = [{**whole_figures(statistics), **counts_of(statistics)} for statistics in system]
    table = {name: np.array([figures[name] for figures in seeds]) for name in seeds[0]}
    return {
        name: Spread(float(values.mean()), float(values.std(ddof=1)) if len(values) > 1 else None)
        for name, values in table.items()
        if not np.isnan(values).any()
    }


def _require_same_studies(runs: Sequence[Statistics]) -> None:
    for run in runs[1:]:
        require_comparable(runs[0].signature, run.signature)
        if run.ids != runs[0].ids:
            raise RecapError("These scores cannot be compared, because their subsets hold different studies.")


def _draws(system: Sequence[Statistics], resamples: int, seed: int) -> dict[str, np.ndarray]:
    def mean_figures(weights: np.ndarray) -> dict[str, np.ndarray]:
        seeds = [weighted_figures(statistics, weights) for statistics in system]
        return {name: np.mean([figures[name] for figures in seeds], axis=0) for name in seeds[0]}

    return _resampled(system[0].arrays["patient"][:, 0], mean_figures, resamples, seed)


def _resampled(of_cases: np.ndarray, figures: Figures[Key], resamples: int, seed: int) -> dict[Key, np.ndarray]:
    """For each figure, its value on the cases as they are, then on each resample of their patients."""
    if not 1 <= resamples <= MAX_RESAMPLES:
        raise RecapError(f"The number of resamples must be from 1 to {MAX_RESAMPLES:,}, not {resamples:,}.")
    patients, patient_of = np.unique(of_cases, return_inverse=True)
    if not len(patients):
        return {}
    random = np.random.default_rng(seed)
    batch = max(1, _WEIGHTS_AT_ONCE // len(patient_of))
    parts = defaultdict(list)

    def add(weights: np.ndarray) -> None:
        for name, values in figures(weights).items():
            parts[name].append(values)

    add(np.ones((1, len(patient_of))))
    for start in range(0, resamples, batch):
        chances = np.full(len(patients), 1 / len(patients))
        copies = random.multinomial(len(patients), chances, size=min(batch, resamples - start))
        add(copies[:, patient_of].astype(float))
    return {name: np.concatenate(values) for name, values in parts.items()}


def _defined(draws: dict[Key, np.ndarray]) -> dict[Key, np.ndarray]:
    """Without the resamples in which a figure is undefined, such as TEM in one that drew no follow-up."""
    kept = {name: values[~np.isnan(values)] for name, values in draws.items() if not np.isnan(values[0])}
    return {name: values for name, values in kept.items() if len(values) > 1}


def _summary(draws: np.ndarray) -> tuple[float, float, float]:
    low, high = np.percentile(draws[1:], _PERCENTILES).tolist()
    return float(draws[0]), low, high
