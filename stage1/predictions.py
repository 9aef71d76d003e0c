"""What a Stage 1 of either kind says of a corpus's studies, for evaluation.

Shapes: B studies, F follow-ups among them, K findings, G patches in rows from the top left.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True, kw_only=True)
class FindingPredictions:
    """Per study and finding. A part that the model has no head for is None."""

    findings: tuple[str, ...]
    not_assessed: tuple[str, ...]
    probabilities: np.ndarray  # [B, K]
    present: np.ndarray  # [B, K], at the operating point.
    sides: np.ndarray | None  # [B, K, 3], in the order of SIDES; NaN for a finding whose side was not learnt.
    maps: np.ndarray | None  # [B, K, G], each summing to 1; NaN for a finding whose map was not trained.
    worsening: np.ndarray | None  # [F, K]: the log odds of worse against better.

    def of(self, findings: Sequence[str]) -> "FindingPredictions":
        columns = [self.findings.index(finding) for finding in findings]
        arrays = {name: part[:, columns] for name, part in vars(self).items() if isinstance(part, np.ndarray)}
        not_assessed = tuple(finding for finding in self.not_assessed if finding in findings)
        return replace(self, findings=tuple(findings), not_assessed=not_assessed, **arrays)  # type: ignore[arg-type]
