"""Heads that read patches, since a small finding is lost in a summary of the whole image.

Shapes: B images, F pairs of a current and a prior image, G patches, V encoder width, K findings, C channels a finding.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from recap.core.studies.observations import PROGRESSIONS

CHANGES = len(PROGRESSIONS) + 1  # The last is that the report states none.
_CHANNELS, _HIDDEN = 8, 64
_SHARPNESS = 4.0
_PLACE_GAIN = 15.0  # A place is one number, and at the weights' learning rate would hardly move.


class PatchPooling(nn.Module):
    """Log-sum-exp pooling of each output's scores over the patches, with a learnt prior over places."""

    def __init__(self, patches: int, outputs: int) -> None:
        super().__init__()
        self.places = nn.Parameter(torch.zeros(patches, outputs))

    def attention_logits(self, scores: Tensor) -> Tensor:
        """[B, G, outputs]. Their softmax over G is each patch's share in the result."""
        return _SHARPNESS * scores + (_PLACE_GAIN * self.places).log_softmax(dim=0)

    def forward(self, scores: Tensor) -> Tensor:
        """[B, G, outputs] to [B, outputs]"""
        return self.attention_logits(scores).logsumexp(dim=1) / _SHARPNESS


class PatchComparison(nn.Module):
    """How each finding changed. Swapping the two images swaps better and worse, exactly."""

    def __init__(self, patches: int, width: int, findings: int) -> None:
        super().__init__()
        self.findings = findings
        self.project = nn.Linear(width, findings * _CHANNELS)
        self.places = nn.Parameter(torch.zeros(patches, findings * _CHANNELS))
        self.mix = nn.Parameter(torch.randn(findings, 6 * _CHANNELS + 2, _HIDDEN) * (6 * _CHANNELS) ** -0.5)
        self.bias = nn.Parameter(torch.zeros(findings, _HIDDEN))
        self.decide = nn.Linear(_HIDDEN, CHANGES - 1)

    def forward(self, current: Tensor, prior: Tensor, current_present: Tensor, prior_present: Tensor) -> Tensor:
        """Patches [F, G, V] and each finding's probability [F, K], to logits [F, K, CHANGES]."""
        now, before = (
            functional.gelu(self.project(patches) + self.places).unflatten(-1, (self.findings, _CHANNELS))
            for patches in (current, prior)
        )
        first, second = (
            torch.cat(
                [each.mean(dim=1), each.max(dim=1).values, (each - other).max(dim=1).values, present[..., None]], -1
            )
            for each, other, present in ((now, before, current_present), (before, now, prior_present))
        )
        (worse, stable, silent), (better, stable_too, silent_too) = self._grew(first, second), self._grew(second, first)
        return torch.stack([better, worse, stable + stable_too, silent + silent_too], dim=-1)

    def _grew(self, later: Tensor, earlier: Tensor) -> tuple[Tensor, ...]:
        hidden = torch.einsum("fki,kih->fkh", torch.cat([later - earlier, later + earlier], dim=-1), self.mix)
        return self.decide(functional.gelu(hidden + self.bias)).unbind(dim=-1)
