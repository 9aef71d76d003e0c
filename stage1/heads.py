"""Detection, classification and progression heads, and their losses (Section 3.2).

Shapes: B studies, F follow-ups among them, P summary width.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from recap.core.studies.observations import FINDINGS, POSITIVE, PROGRESSIONS, UNCERTAIN
from recap.core.studies.study import Study
from recap.core.training.devices import as_index
from recap.reports.laterality import SIDES
from stage1.encoder import ImageFeatures, VisionEncoder
from stage1.locator import Locator
from stage1.patch_heads import CHANGES, PatchComparison, PatchPooling
from stage1.size_head import SizeHead
from stage1.standardiser import Standardiser

DETECTED = len(FINDINGS) - 1  # No Finding, the last, is always detected and so has no detection head.
_CHANGING_FINDINGS = 4


@dataclass(frozen=True)
class StudyFeatures:
    """The encoded views of a batch of studies."""

    current: ImageFeatures  # Of B frontal views.
    prior: ImageFeatures  # Of F, for the studies at the positions `follow_ups`.
    follow_ups: list[int]
    lateral: ImageFeatures  # For the studies at the positions `with_lateral`.
    with_lateral: list[int]


@dataclass(frozen=True)
class HeadLogits:
    """Stage 1's outputs for a batch."""

    detection: Tensor  # [B, 13]. p_d is its sigmoid: will the report mention the finding?
    classification: Tensor  # [B, 14]. p_c is its sigmoid: if so, as present?
    progression: Tensor  # [F, 3]. p(p_j) is its sigmoid.
    change: Tensor  # [F, 13, 4], of each finding; [F, 0, 4] without that head.
    side: Tensor  # [B, 14, 3], or [B, 0, 3] without a locator; NaN for a finding whose side was not learnt.
    log_map: Tensor  # [B, 14, patches], or [B, 0, 0].
    size: Tensor  # [B, 13, 3], or [B, 0, 3] without that head; NaN likewise.


@dataclass(frozen=True)
class HeadTargets:
    """What the reports of a batch state, as Stage 1's targets."""

    mentioned: Tensor  # [B, 14]
    positive: Tensor  # [B, 14]
    progression: Tensor  # [F, 3]
    change: Tensor  # [F, 13]: a progression's place, or 3 for none.

    @classmethod
    def of(cls, studies: Sequence[Study]) -> "HeadTargets":
        mentioned = [[*(label is not None for label in study.labels[:DETECTED]), True] for study in studies]
        positive = [[label in (POSITIVE, UNCERTAIN) for label in study.labels] for study in studies]
        changed = [[kind in study.progressions for kind in PROGRESSIONS] for study in studies if study.prior_id]
        first, second, third = (torch.tensor(rows).float() for rows in (mentioned, positive, changed))
        kinds = (*PROGRESSIONS, None)
        change = [
            [kinds.index(study.finding_progressions.get(finding)) for finding in FINDINGS[:DETECTED]]
            for study in studies
            if study.prior_id
        ]
        by_finding = torch.tensor(change, dtype=torch.long).view(-1, DETECTED)
        return cls(first, second, third.view(-1, len(PROGRESSIONS)), by_finding)


class ViewReader(nn.Module):
    """Detection and classification logits of one view: of its summary, or of each patch and then pooled."""

    def __init__(self, encoder: VisionEncoder, *, bias: bool) -> None:
        super().__init__()
        patches = encoder.finding_grid**2
        width = encoder.width if patches else encoder.summary_width
        self.detection = nn.Linear(width, DETECTED, bias)
        self.classification = nn.Linear(width, len(FINDINGS), bias)
        self.standardiser = Standardiser(encoder.summary_width)
        self.patch_standardiser = Standardiser(patches, width) if patches else None
        self.pooling = PatchPooling(patches, DETECTED + len(FINDINGS)) if patches else None

    @torch.no_grad()
    def start_from_zero(self, features: ImageFeatures | None) -> None:
        self.detection.weight.zero_()
        self.classification.weight.zero_()
        if features is not None:
            self.standardiser.fit(features.summary)
            if self.patch_standardiser is not None:
                self.patch_standardiser.fit(features.patches)

    def standardised(self, features: ImageFeatures) -> Tensor:
        if self.patch_standardiser is None:
            return self.standardiser(features.summary)
        return self.patch_standardiser(features.patches)

    def read(self, features: ImageFeatures) -> Tensor:
        """[images, 13 + 14]"""
        inputs = self.standardised(features)
        logits = torch.cat([self.detection(inputs), self.classification(inputs)], dim=-1)
        return logits if self.pooling is None else self.pooling(logits)


class ObservationHeads(ViewReader):
    """Reads the frontal view. A lateral one adds to its logits, so a study may lack that."""

    findings = FINDINGS

    def __init__(
        self, encoder: VisionEncoder, *, per_finding: bool = False, sides: bool = False, sizes: bool = False
    ) -> None:
        super().__init__(encoder, bias=True)
        self.progression = nn.Linear(2 * encoder.summary_width, len(PROGRESSIONS))
        self.lateral = ViewReader(encoder, bias=False) if encoder.settings.views > 1 else None
        self.comparison = PatchComparison(encoder.finding_grid**2, encoder.width, DETECTED) if per_finding else None
        self.locator = Locator(len(FINDINGS), encoder.finding_grid, encoder.width) if sides else None
        self.sizer = SizeHead(DETECTED, encoder.width) if sizes and encoder.finding_grid else None

    @torch.no_grad()
    def start_as_probe(
        self, frontal: ImageFeatures | None, lateral: ImageFeatures | None, targets: HeadTargets
    ) -> None:
        """Standardise frozen features, and start each head at its label's rate.

        A rare label's bias would take longer to learn than its weights take to overfit.
        """
        self.start_from_zero(frontal)
        self.progression.weight.zero_()
        if self.lateral is not None:
            self.lateral.start_from_zero(lateral)
        rates = (
            (self.detection, targets.mentioned[:, :DETECTED].sum(dim=0), len(targets.mentioned)),
            (self.classification, targets.positive.sum(dim=0), targets.mentioned.sum(dim=0)),
            (self.progression, targets.progression.sum(dim=0), len(targets.progression)),
        )
        for head, count, total in rates:
            head.bias.copy_(torch.logit((count + 0.5) / (total + 1)))

    def forward(self, features: StudyFeatures) -> HeadLogits:
        follow_ups = as_index(features.follow_ups, features.prior.summary.device)
        current, prior = features.current[follow_ups], features.prior
        # The heads are tiny, and rounding here would tie the probabilities that thresholds must separate.
        with torch.autocast(prior.summary.device.type, enabled=False):
            logits = frontal_logits = self.read(features.current)
            if self.lateral is not None and features.with_lateral:
                rows = as_index(features.with_lateral, logits.device)
                logits = logits.index_add(0, rows, self.lateral.read(features.lateral))
            # Detached, because the paper found that image-level progression labels harm the observations.
            pair = torch.cat([self.standardiser(current.summary), self.standardiser(prior.summary)], dim=-1).detach()
            change = logits.new_zeros(len(pair), 0, CHANGES)
            if self.comparison is not None:
                patches = map(self.standardised, (current, prior))
                present = map(_present, (frontal_logits[follow_ups], self.read(prior)))
                change = self.comparison(*patches, *present)
            side, log_map = logits.new_zeros(len(logits), 0, len(SIDES)), logits.new_zeros(len(logits), 0, 0)
            if self.locator is not None:
                location = self.locator(features.current.patches)
                side, log_map = (
                    location.side.masked_fill(~self.locator.knows_side[:, None], torch.nan),
                    location.log_map,
                )
                log_map = log_map.masked_fill(~self.locator.score.weight.any(dim=1)[:, None], torch.nan)  # Untrained.
            size = self.sizer(self.standardised(features.current)) if self.sizer else side[:, :0]
            return HeadLogits(
                logits[:, :DETECTED], logits[:, DETECTED:], self.progression(pair), change, side, log_map, size
            )


def _present(logits: Tensor) -> Tensor:
    return (logits[:, :DETECTED].sigmoid() * logits[:, DETECTED:-1].sigmoid()).detach()


def loss_sums(logits: HeadLogits, targets: HeadTargets, *, detection_weight: float) -> dict[str, Tensor]:
    """L_d, L_c and L_p before division by `loss_denominators`, after which their sum is L_S1.

    Only mentioned findings are classified.
    """
    mentioned = targets.mentioned[:, :DETECTED]
    weights = 1 + (detection_weight - 1) * mentioned
    sums = {
        "detection": binary_cross_entropy_with_logits(logits.detection, mentioned, weights, reduction="sum"),
        "classification": binary_cross_entropy_with_logits(
            logits.classification, targets.positive, targets.mentioned, reduction="sum"
        ),
        "progression": binary_cross_entropy_with_logits(logits.progression, targets.progression, reduction="sum"),
    }
    if logits.change.numel():
        sums["change"] = cross_entropy(logits.change.flatten(0, 1), targets.change.flatten(), reduction="sum")
    return sums


def loss_denominators(targets: HeadTargets, *, compatibility: bool, per_finding: bool = False) -> dict[str, float]:
    """The cells that each loss covers. The original counts masked cells too."""
    studies = len(targets.mentioned)
    return {
        "detection": studies * DETECTED,
        "classification": studies * len(FINDINGS) if compatibility else float(targets.mentioned.sum()),
        "progression": (studies if compatibility else max(1, len(targets.progression))) * len(PROGRESSIONS),
        # Few of a follow-up's findings change, so a mean over all 13 would weigh too little.
        **({"change": max(1, len(targets.change)) * _CHANGING_FINDINGS} if per_finding else {}),
    }
