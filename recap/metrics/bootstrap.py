"""The cluster bootstrap: confidence intervals and the paired significance test (Koehn, 2004).

Patients are resampled whole, since a patient's studies resemble each other. Reports and Stage 1's classifiers share
`bootstrap`. A system is one `Statistics` for each training seed, and its score is their mean. Seeds are not resampled.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from recap.core.errors import RecapError
from recap.metrics.signature import require_comparable
from recap.metrics.statistics import Statistics

RESAMPLES = 1000
MAX_RESAMPLES = 100_000
SEED = 0

_PERCENTILES = (2.5, 97.5)
_WEIGHTS_AT_ONCE = 1_000_000  # Bounds the memory.
_TIE = 1e-12  # The mean of equal seeds can differ from each in the last digit.


@dataclass(frozen=True, slots=True)
class Interval:
    """A score and its 95% confidence interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True, slots=True)
class Difference(Interval):
    """One system's score minus another's."""

    p_value: float  # Two-sided.


@dataclass(frozen=True)
class Replicates:
    """A bootstrap distribution: each score on the cases as they are, then on each resample. NaN means undefined."""

    scores: Mapping[Any, np.ndarray]  # Each is [1 + resamples].
    system: Sequence[Statistics] = ()  # Where they are of reports.


def bootstrap(
    patients: np.ndarray,
    compute: Callable[[np.ndarray], Mapping[Any, np.ndarray]],
    *,
    resamples: int = RESAMPLES,
    seed: int = SEED,
) -> Replicates:
    """`patients` has each case's. `compute` maps the copies of each case, [samples, cases], to scores, [samples]."""
    if not 1 <= resamples <= MAX_RESAMPLES:
        raise RecapError(f"The number of resamples must be from 1 to {MAX_RESAMPLES:,}, not {resamples:,}.")
    if not len(patients):
        return Replicates({})
    distinct, patient_of = np.unique(patients, return_inverse=True)
    random, uniform = np.random.default_rng(seed), np.full(len(distinct), 1 / len(distinct))
    batch = max(1, _WEIGHTS_AT_ONCE // len(patients))
    parts = defaultdict(list, {key: [values] for key, values in compute(np.ones((1, len(patients)))).items()})
    for start in range(0, resamples, batch):
        copies = random.multinomial(len(distinct), uniform, size=min(batch, resamples - start))
        for key, values in compute(copies[:, patient_of].astype(float)).items():
            parts[key].append(values)
    return Replicates({key: np.concatenate(values) for key, values in parts.items()})


def bootstrap_reports(system: Sequence[Statistics], *, resamples: int = RESAMPLES, seed: int = SEED) -> Replicates:
    """Of every report metric."""
    _require_same_studies(system)

    def mean_scores(weights: np.ndarray) -> dict[str, np.ndarray]:
        seeds = [statistics.weighted_scores(weights) for statistics in system]
        return {key: np.mean([scores[key] for scores in seeds], axis=0) for key in seeds[0]}

    replicates = bootstrap(system[0].arrays["patient"][:, 0], mean_scores, resamples=resamples, seed=seed)
    return Replicates(replicates.scores, system)


def intervals(replicates: Replicates) -> dict[Any, Interval]:
    """Each defined score, with its percentile interval."""
    return {key: Interval(*_percentiles(values)) for key, values in _defined(replicates.scores).items()}


def paired_test(system: Replicates, baseline: Replicates) -> dict[Any, Difference]:
    """`system` minus `baseline`, for each score that both define. Both must have been drawn with the same seed."""
    _require_same_studies([*system.system, *baseline.system])
    differences = {}
    shared = [key for key in system.scores if key in baseline.scores]
    for key, gaps in _defined({key: system.scores[key] - baseline.scores[key] for key in shared}).items():
        against = min((gaps[1:] <= _TIE).sum(), (gaps[1:] >= -_TIE).sum())
        differences[key] = Difference(*_percentiles(gaps), p_value=min(1.0, 2 * (int(against) + 1) / len(gaps)))
    return differences


def over_seeds(seeds: Sequence[Mapping[str, float | None]]) -> dict[str, tuple[float, float | None]]:
    """The mean and, for several seeds, the sample standard deviation of each score that every seed defines."""
    table = {key: np.array([seed.get(key) for seed in seeds], dtype=float) for key in (seeds[0] if seeds else ())}
    return {
        key: (float(values.mean()), float(values.std(ddof=1)) if len(values) > 1 else None)
        for key, values in table.items()
        if not np.isnan(values).any()
    }


def _require_same_studies(runs: Sequence[Statistics]) -> None:
    for run in runs[1:]:
        require_comparable(runs[0].signature, run.signature)
        if run.ids != runs[0].ids:
            raise RecapError("These scores cannot be compared, because their subsets hold different studies.")


def _defined(scores: Mapping[Any, np.ndarray]) -> dict[Any, np.ndarray]:
    """Without the resamples in which a score is undefined, such as TEM in one that drew no follow-up."""
    kept = {key: values[~np.isnan(values)] for key, values in scores.items() if not np.isnan(values[0])}
    return {key: values for key, values in kept.items() if len(values) > 1}


def _percentiles(values: np.ndarray) -> tuple[float, float, float]:
    low, high = np.percentile(values[1:], _PERCENTILES).tolist()
    return float(values[0]), low, high
