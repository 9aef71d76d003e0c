"""Categorical sampling of plain Python values."""

from collections.abc import Sequence
from typing import TypeVar

from numpy.random import Generator

T = TypeVar("T")


def pick(rng: Generator, options: Sequence[T], weights: Sequence[float] | None = None) -> T:
    """One of the options. `Generator.choice` would turn it into a NumPy value, and is slow."""
    weights = weights or [1.0] * len(options)
    remaining = rng.random() * sum(weights)
    for option, weight in zip(options, weights, strict=True):
        remaining -= weight
        if remaining < 0:
            return option
    return options[-1]
