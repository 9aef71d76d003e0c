"""How large each finding is: mild, moderate or severe, as the training reports grade it.

Shapes: B images, G patches, V encoder width, K findings.
"""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.stats import binomtest
from torch import Tensor, nn
from torch.nn import functional

from recap.core.studies.observations import FINDINGS
from recap.core.studies.study import Study
from recap.reports.details import SIZES, read_details
from stage1.operating_points import FEWEST_CASES

UNSTATED = -1
_CHANNELS = 8
_SIGNIFICANCE = 0.05


class SizeHead(nn.Module):
    """Ordinal regression on pooled patches: their sum measures a finding's extent, and their maximum its density."""

    knows_size: Tensor  # [K]

    def __init__(self, findings: int, width: int) -> None:
        super().__init__()
        self.project = nn.Linear(width, findings * _CHANNELS)
        self.weight = nn.Parameter(torch.randn(findings, 2 * _CHANNELS) * (2 * _CHANNELS) ** -0.5)
        self.bias = nn.Parameter(torch.zeros(findings, len(SIZES)))
        self.register_buffer("knows_size", torch.ones(findings, dtype=torch.bool))

    def forward(self, patches: Tensor) -> Tensor:
        """[B, G, V] to logits [B, K, 3]; NaN for a finding whose size was not learnt."""
        scores = functional.gelu(self.project(patches)).unflatten(-1, (-1, _CHANNELS))
        pooled = torch.cat([scores.sum(dim=1) * patches.shape[1] ** -0.5, scores.amax(dim=1)], dim=-1)
        extent = (pooled * self.weight).sum(dim=-1)
        logits = torch.stack([-extent, torch.ones_like(extent), extent], dim=-1) + self.bias
        return logits.masked_fill(~self.knows_size[:, None], torch.nan)

    def keep_learnt(
        self, probabilities: np.ndarray, held_out: Tensor, training: Tensor, *, test: bool, before: Tensor | None = None
    ) -> bool:
        """With `test`, it must beat always naming a finding's commonest size, which needs no image. Did it?

        `before` are the sizes that the starting model knew. They need no new training examples.
        """
        counts = torch.stack([(training == size).sum(dim=0) for size in range(len(SIZES))], dim=-1)
        known = counts.sum(dim=-1) >= FEWEST_CASES
        known = known if before is None else known | before.cpu()
        stated = (held_out != UNSTATED) & known
        ours, commonest = torch.from_numpy(probabilities).argmax(dim=-1) == held_out, counts.argmax(dim=-1) == held_out
        wins, losses = int((ours & ~commonest & stated).sum()), int((commonest & ~ours & stated).sum())
        passed = not test or (wins > 0 and binomtest(wins, wins + losses, alternative="greater").pvalue < _SIGNIFICANCE)
        self.knows_size.copy_(known & bool(passed))
        return bool(passed)


def size_targets(studies: Sequence[Study], findings: int) -> Tensor:
    """[B, K]: a place in SIZES where the report gives the finding one size, and else UNSTATED."""
    targets = torch.full((len(studies), findings), UNSTATED)
    for row, study in enumerate(studies):
        for (finding, kind), values in read_details(study.report).items():
            if kind == "size" and len(values) == 1:
                targets[row, FINDINGS.index(finding)] = SIZES.index(min(values))
    return targets
