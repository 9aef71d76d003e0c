"""How well scores rank positives above negatives, in many resamples at once. Importing scikit-learn would cost more."""

import numpy as np

from recap.metrics.ratios import share


def ranking_figures(scores: np.ndarray, positive: np.ndarray, weights: np.ndarray) -> dict[str, np.ndarray]:
    """AUROC, with ties counting half, and average precision, as scikit-learn defines them. Each is [samples].

    `scores` and the Boolean `positive` are [cases]; `weights`, [cases, samples], counts a case's copies. Both figures
    are NaN in a sample that lacks positives or negatives.
    """
    order = np.argsort(scores)
    positives, negatives = order[positive[order]], order[~positive[order]]
    thresholds, copies = scores[positives], weights[positives]
    running_positives, running_negatives = _running_total(copies), _running_total(weights[negatives])
    below, not_above = (
        running_negatives[np.searchsorted(scores[negatives], thresholds, side)] for side in ("left", "right")
    )
    all_positives, all_negatives = running_positives[-1], running_negatives[-1]
    true = all_positives - running_positives[np.searchsorted(thresholds, thresholds)]
    precisions = share(true, true + all_negatives - below)
    return {
        "auroc": share(
            (copies * (below + not_above)).sum(axis=0), 2 * all_positives * all_negatives, of_nothing=np.nan
        ),
        "average_precision": share(
            (copies * precisions).sum(axis=0), all_positives * (all_negatives > 0), of_nothing=np.nan
        ),
    }


def _running_total(weights: np.ndarray) -> np.ndarray:
    """Row n is the sum of the first n rows."""
    total = np.zeros((len(weights) + 1, weights.shape[1]))
    np.cumsum(weights, axis=0, out=total[1:])
    return total
