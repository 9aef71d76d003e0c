"""Auxiliary losses on Stage 2's inner states: HC-LLM's constraints, and the user's own (docs/extending.md).

Shapes: B studies, F those among them whose latest prior has both its image and its report, T target tokens, D width.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from recap.core.errors import RecapError
from recap.core.extensions import load_extension
from recap.core.settings.schema import Stage2Settings
from recap.core.studies.observations import FINDINGS, Observation
from recap.core.text.vocabulary import PAD_ID
from recap.core.training.devices import as_index, to_device
from stage2.constraints import TriConsistency
from stage2.data.cases import Case
from stage2.modeling.mixture import Mixture
from stage2.modeling.network import EncodedStudies


@dataclass(frozen=True)
class Batch:
    """What an extra loss is told of the studies."""

    reports: Sequence[str]  # The B targets.
    targets: Tensor  # [B, T], their token ids.
    mask: Tensor  # [B, T], False at padding.
    findings: Tensor  # [B, 14], 1 where the report has the finding.
    follow_ups: Tensor  # [F], positions among the B.


@dataclass(frozen=True)
class States:
    """What an extra loss is given of the network's work."""

    image: Tensor  # [B, D]: the observation encoder at the image's class token.
    report: Tensor  # [B, D]: the decoder once it has read the whole target.
    prior_image: Tensor  # [F, D]: the progression encoder at the image's class token.
    prior_report: Tensor  # [F, D]: the progression encoder at the report's start token.
    decoder: Tensor  # [B, T, D]
    log_probs: Tensor  # [B, T], of the targets.


def auxiliary_inputs(
    cases: Sequence[Case], reports: Sequence[str], targets: Tensor, encoded: EncodedStudies, mixture: Mixture
) -> tuple[Batch, States]:
    """`cases` are as the model saw them."""
    follow_ups = [(row, case.prior) for row, case in enumerate(cases) if case.prior is not None]
    whole = [place for place, (_, prior) in enumerate(follow_ups) if prior.image is not None and prior.report]
    device = targets.device
    rows, places = as_index([follow_ups[place][0] for place in whole], device), as_index(whole, device)
    findings = [[Observation(finding, True) in case.observations for finding in FINDINGS] for case in cases]
    batch = Batch(reports, targets, targets != PAD_ID, to_device(torch.tensor(findings), device).float(), rows)
    image, priors = encoded.summaries
    report = mixture.states[torch.arange(len(cases), device=device), batch.mask.sum(dim=1) - 1]
    return batch, States(
        image, report, priors[places, 0], priors[places, 1], mixture.states, mixture.log_probs_of(targets)
    )


class Objectives(nn.Module):
    """The auxiliary losses, whose weights are trained with the network and not saved with the model."""

    def __init__(self, settings: Stage2Settings) -> None:
        super().__init__()
        self.name = settings.extra_loss
        self.constraints = TriConsistency(settings.width, settings.constraints) if settings.constraints else None
        self.extra = None if self.name is None else load_extension(self.name)(settings.width)

    def denominators(self, studies: int, follow_ups: int) -> dict[str, float]:
        totals: dict[str, float] = dict.fromkeys(self.constraints.names if self.constraints else (), max(1, follow_ups))
        return totals if self.extra is None else totals | {"extra": studies}

    def forward(self, batch: Batch, states: States) -> dict[str, Tensor]:
        sums, rows = {}, batch.follow_ups
        if self.constraints is not None:
            sums = self.constraints(states.image[rows], states.prior_image, states.report[rows], states.prior_report)
        if self.extra is not None:
            losses = self.extra(batch, states)
            if not isinstance(losses, Tensor) or losses.shape != (len(batch.reports),):
                raise RecapError(f"{self.name} must return one loss a study: a tensor of shape [{len(batch.reports)}].")
            sums["extra"] = losses.float().sum()
        return sums
