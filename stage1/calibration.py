"""Probabilities that mean what they say, from a logistic regression over all of validation's cells at once.

Shapes: B studies.

A finding's logit is mixed with that of "something is wrong", since a rare finding's own head has had too few examples.
The slopes are common to all findings and the offsets are held near each other, so a few hundred studies suffice.
"""

from dataclasses import dataclass

import numpy as np

from recap.core.studies.observations import FINDINGS

_SLOPE_FREEDOM, _OFFSET_FREEDOM = 3.0, 0.1  # The deviations of their Gaussian priors.
_DISEASES = np.array([1] * (len(FINDINGS) - 1) + [0])
_EXTREME = 1e-12


def logit(probabilities: np.ndarray) -> np.ndarray:
    clipped = probabilities.clip(_EXTREME, 1 - _EXTREME)
    return np.log(clipped / (1 - clipped))


@dataclass(frozen=True)
class Calibration:
    """Platt scaling, with slopes that all findings share."""

    slope: float
    sharing: float
    offsets: tuple[float, ...]

    def __call__(self, probabilities: np.ndarray) -> np.ndarray:
        """[B, 14] to [B, 14]"""
        logits = logit(probabilities)
        mixed = self.slope * logits - self.sharing * logits[:, -1:] * _DISEASES + self.offsets
        return np.exp(-np.logaddexp(0, -mixed))

    @classmethod
    def fit(
        cls, probabilities: np.ndarray, positive: np.ndarray, training_positive: np.ndarray
    ) -> "Calibration | None":
        """None if validation's `positive` [B, 14] holds nothing to fit."""
        from sklearn.linear_model import LogisticRegression

        if positive.all() or not positive.any():
            return None
        base = logit((training_positive.sum(axis=0) + 0.5) / (len(training_positive) + 1))
        evidence = logit(probabilities) - base
        slopes = np.stack(np.broadcast_arrays(evidence, -evidence[:, -1:] * _DISEASES, base), axis=-1).reshape(-1, 3)
        findings = np.tile(np.eye(len(FINDINGS)), (len(probabilities), 1))
        features = np.hstack([_SLOPE_FREEDOM * slopes, _OFFSET_FREEDOM * findings])
        fitted = LogisticRegression(max_iter=1000).fit(features, positive.ravel())
        slope, sharing, base_slope = (_SLOPE_FREEDOM * fitted.coef_[0, :3]).tolist()
        if slope <= 0:  # Heads that have learnt nothing; turning them over would only fit the noise.
            return None
        offsets = _OFFSET_FREEDOM * fitted.coef_[0, 3:] + fitted.intercept_
        offsets += (base_slope - slope) * base + sharing * base[-1] * _DISEASES
        return cls(slope, sharing, tuple(offsets.tolist()))
