"""Wilson's interval for a proportion, with a design effect for patients who contribute several cases.

The bootstrap would give 0 of 3 an interval of no width, and small subgroups are full of such counts.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

_Z = 1.959963984540054  # Two-sided 95%.


@dataclass(frozen=True, slots=True)
class Proportion:
    """`count` of `of`, and the share's 95% interval."""

    count: int
    of: int
    value: float | None = None  # None, as are the bounds, for a share of nothing.
    low: float | None = None
    high: float | None = None


def proportion(right: Sequence[bool] | np.ndarray, patients: Sequence[str]) -> Proportion:
    """The share of cases that are right, given each one's patient."""
    patient_of = np.unique(np.asarray(patients), return_inverse=True)[1]
    return clustered_proportion(np.bincount(patient_of, np.asarray(right, dtype=float)), np.bincount(patient_of))


def clustered_proportion(hits: np.ndarray, cases: np.ndarray) -> Proportion:
    """Both are [patients]."""
    count, total = int(hits.sum()), int(cases.sum())
    if not total:
        return Proportion(0, 0)
    value, size = count / total, _effective_size(hits[cases > 0], cases[cases > 0])
    centre = value + _Z**2 / (2 * size)
    margin = _Z * math.sqrt(value * (1 - value) / size + _Z**2 / (4 * size**2))
    low, high = ((centre + sign * margin) / (1 + _Z**2 / size) for sign in (-1, 1))
    return Proportion(count, total, value, low if count else 0.0, high if count < total else 1.0)


def _effective_size(hits: np.ndarray, cases: np.ndarray) -> float:
    """The binomial variance of one case, over the share's variance between patients."""
    total, patients = float(cases.sum()), len(cases)
    value = hits.sum() / total
    if_alike = total**2 / float((cases**2).sum())  # If a patient's cases all went the same way.
    if patients == 1 or value in (0, 1):  # Then the data cannot show that they do not.
        return if_alike
    variance = patients / (patients - 1) * ((hits - value * cases) ** 2).sum() / total**2
    return float(np.clip(value * (1 - value) / variance, if_alike, total)) if variance else total
