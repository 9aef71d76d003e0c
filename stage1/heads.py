"""Detection, classification and progression heads, and their losses (Section 3.2).

Shapes: B studies, F follow-ups among them, P summary width.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from recap.core.studies.observations import FINDINGS, POSITIVE, PROGRESSIONS, UNCERTAIN
from recap.core.studies.study import Study
from stage1.standardiser import Standardiser

DETECTED = len(FINDINGS) - 1  # No Finding, the last, is always detected and so has no detection head.


@dataclass(frozen=True)
class HeadLogits:
    detection: Tensor  # [B, 13]: will the report mention the finding?
    classification: Tensor  # [B, 14]: if so, as present?
    progression: Tensor  # [F, 3]


@dataclass(frozen=True)
class HeadTargets:
    mentioned: Tensor  # [B, 14]
    positive: Tensor  # [B, 14]
    progression: Tensor  # [F, 3]

    @classmethod
    def of(cls, studies: Sequence[Study], device: torch.device | None = None) -> "HeadTargets":
        mentioned = [[*(label is not None for label in study.labels[:DETECTED]), True] for study in studies]
        positive = [[label in (POSITIVE, UNCERTAIN) for label in study.labels] for study in studies]
        changed = [[kind in study.progressions for kind in PROGRESSIONS] for study in studies if study.prior_id]
        first, second, third = (torch.tensor(rows, device=device).float() for rows in (mentioned, positive, changed))
        return cls(first, second, third.view(-1, len(PROGRESSIONS)))


class ObservationHeads(nn.Module):
    def __init__(self, summary_width: int) -> None:
        super().__init__()
        self.detection = nn.Linear(summary_width, DETECTED)
        self.classification = nn.Linear(summary_width, len(FINDINGS))
        self.progression = nn.Linear(2 * summary_width, len(PROGRESSIONS))
        self.standardiser = Standardiser(summary_width)

    @torch.no_grad()
    def start_as_probe(self, summaries: Tensor, targets: HeadTargets) -> None:
        """Standardise frozen features, and start each head at its label's rate.

        A rare label's bias would take longer to learn than its weights take to overfit.
        """
        self.standardiser.fit(summaries)
        rates = (
            (self.detection, targets.mentioned[:, :DETECTED].sum(dim=0), len(targets.mentioned)),
            (self.classification, targets.positive.sum(dim=0), targets.mentioned.sum(dim=0)),
            (self.progression, targets.progression.sum(dim=0), len(targets.progression)),
        )
        for head, count, total in rates:
            head.weight.zero_()
            head.bias.copy_(torch.logit((count + 0.5) / (total + 1)))

    def forward(self, summary: Tensor, prior_summary: Tensor, follow_ups: Sequence[int]) -> HeadLogits:
        """`summary` is [B, P]; `prior_summary` is [F, P], for the studies at positions `follow_ups`."""
        # The heads are tiny, and rounding here would tie the probabilities that thresholds must separate.
        with torch.autocast(summary.device.type, enabled=False):
            current, prior = self.standardiser(summary), self.standardiser(prior_summary)
            # Detached, because the paper found that image-level progression labels harm the observations.
            pair = torch.cat([current[list(follow_ups)], prior], dim=-1).detach()
            return HeadLogits(self.detection(current), self.classification(current), self.progression(pair))


def loss_sums(logits: HeadLogits, targets: HeadTargets, *, detection_weight: float) -> dict[str, Tensor]:
    """L_d, L_c and L_p before division. Only mentioned findings are classified."""
    mentioned = targets.mentioned[:, :DETECTED]
    weights = 1 + (detection_weight - 1) * mentioned
    return {
        "detection": binary_cross_entropy_with_logits(logits.detection, mentioned, weights, reduction="sum"),
        "classification": binary_cross_entropy_with_logits(
            logits.classification, targets.positive, targets.mentioned, reduction="sum"
        ),
        "progression": binary_cross_entropy_with_logits(logits.progression, targets.progression, reduction="sum"),
    }


def loss_denominators(targets: HeadTargets, *, compatibility: bool) -> dict[str, float]:
    """The cells that each loss covers. The original counts masked cells too."""
    studies = len(targets.mentioned)
    return {
        "detection": studies * DETECTED,
        "classification": studies * len(FINDINGS) if compatibility else float(targets.mentioned.sum()),
        "progression": (studies if compatibility else max(1, len(targets.progression))) * len(PROGRESSIONS),
    }
