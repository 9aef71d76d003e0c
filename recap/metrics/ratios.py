"""Division, and precision, recall and F1, over arrays of counts."""

import math

import numpy as np

RATES = ("precision", "recall", "f1")


def share(part: np.ndarray, whole: np.ndarray, *, of_nothing: float = 0.0) -> np.ndarray:
    return np.divide(part, whole, out=np.full(np.shape(whole), of_nothing), where=whole != 0)


def rates(matched: np.ndarray, predicted: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """RATES along a new last axis. Each is 0 where it would divide by zero, as in scikit-learn."""
    f1 = share(2 * matched, predicted + expected)
    return np.stack([share(matched, predicted), share(matched, expected), f1], axis=-1)


def rates_by_name(names: tuple[str, ...], predicted: np.ndarray, expected: np.ndarray) -> dict[str, dict[str, float]]:
    """RATES and support for each column of two Boolean arrays, [studies, names]."""
    support = expected.sum(axis=0)
    table = rates((predicted & expected).sum(axis=0), predicted.sum(axis=0), support)
    return {
        name: {**dict(zip(RATES, row, strict=True)), "support": count}
        for name, row, count in zip(names, table.tolist(), support.tolist(), strict=True)
    }


def defined(value: float | np.ndarray) -> float | None:
    """Arrays mark an undefined figure as NaN; results mark it as None."""
    return None if math.isnan(value) else float(value)
