"""Where each finding is: a map over the patches, and the patient's side.

Shapes: B images, G patches in rows from the top left, V encoder width, K findings.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from recap.core.studies.study import Study
from recap.reports.laterality import SIDES, study_sides
from stage1.operating_points import FEWEST_CASES
from stage1.patch_heads import PatchPooling
from stage1.standardiser import Standardiser

_UNKNOWN = -1
_MIRRORED_SIDES = {"left": "right", "right": "left", "both": "both"}


@dataclass(frozen=True)
class Location:
    """What the locator makes of a batch."""

    presence: Tensor  # [B, K] logits.
    log_map: Tensor  # [B, K, G]: the log probability of each patch, if the finding is present.
    side: Tensor  # [B, K, 3] logits, in the order of SIDES.


class Locator(nn.Module):
    """Scores each patch for each finding. The side is read from the scores of the image's two halves."""

    knows_side: Tensor  # [K]: were there examples to learn this finding's side from?

    def __init__(self, findings: int, grid: int, width: int) -> None:
        super().__init__()
        self.grid = grid
        self.standardiser = Standardiser(grid**2, width)
        self.score = nn.Linear(width, findings)
        nn.init.zeros_(self.score.weight)
        nn.init.zeros_(self.score.bias)
        self.pooling = PatchPooling(grid**2, findings)
        self.side_gain = nn.Parameter(torch.ones(()))
        self.both_gain = nn.Parameter(torch.zeros(()))
        self.both_bias = nn.Parameter(torch.full((findings,), -1.0))
        self.register_buffer("knows_side", torch.zeros(findings, dtype=torch.bool))

    def note_sides(self, training: Sequence[Study], findings: Sequence[str]) -> None:
        counts = Counter(finding for study in training for finding in study_sides(study))
        enough = [counts[finding] >= FEWEST_CASES for finding in findings]
        self.knows_side |= torch.tensor(enough, device=self.knows_side.device)

    def forward(self, patches: Tensor) -> Location:
        with torch.autocast(patches.device.type, enabled=False):
            scores = self.score(self.standardiser(patches))
            attention = self.pooling.attention_logits(scores).transpose(1, 2)
            columns = attention.unflatten(2, (self.grid, self.grid)).logsumexp(dim=2)
            half = math.ceil(self.grid / 2)
            # A radiograph is shown as if facing the patient, whose left is on the image's right.
            left, right = columns[..., -half:].logsumexp(dim=-1), columns[..., :half].logsumexp(dim=-1)
            lean = self.side_gain * (left - right) / 2
            both = self.both_bias + self.both_gain * torch.minimum(left, right)
            return Location(self.pooling(scores), attention.log_softmax(dim=-1), torch.stack([lean, -lean, both], -1))


@dataclass(frozen=True)
class LocationTargets:
    """What reports and boxes say of where the findings are."""

    side: Tensor  # [B, K]: a place in SIDES, or -1.
    overlap: Tensor  # [B, K, G]: how much of each patch lies in the finding's boxes, with the most at 1; else zeros.

    @classmethod
    def of(
        cls, studies: Sequence[Study], mirrored: Sequence[bool], findings: Sequence[str], grid: int
    ) -> "LocationTargets":
        side = torch.full((len(studies), len(findings)), _UNKNOWN)
        overlap = torch.zeros(len(studies), len(findings), grid, grid)
        for row, (study, is_mirrored) in enumerate(zip(studies, mirrored, strict=True)):
            for finding, name in study_sides(study).items():
                if finding in findings:
                    side[row, findings.index(finding)] = SIDES.index(_MIRRORED_SIDES[name] if is_mirrored else name)
            for box in study.boxes:
                if box.finding in findings:
                    covered = torch.outer(_covered(box.top, box.bottom, grid), _covered(box.left, box.right, grid))
                    overlap[row, findings.index(box.finding)] += covered.flip(1) if is_mirrored else covered
        overlap = overlap.flatten(2)
        return cls(side, overlap / overlap.amax(dim=-1, keepdim=True).clamp_min(1e-9))

    def loss_sums(self, location: Location) -> dict[str, Tensor]:
        """The box's loss is the negative log of the map's mass inside it."""
        side, overlap = self.side, self.overlap
        boxed = overlap.any(dim=-1)
        inside = (location.log_map + overlap.clamp_min(1e-6).log()).logsumexp(dim=-1)
        return {
            "side": cross_entropy(location.side.flatten(0, 1), side.flatten(), ignore_index=_UNKNOWN, reduction="sum"),
            "box": -(inside * boxed).sum(),
        }


def _covered(start: float, end: float, grid: int) -> Tensor:
    edges = torch.arange(grid)
    return (end * grid - edges).clamp(0, 1) - (start * grid - edges).clamp(0, 1)
