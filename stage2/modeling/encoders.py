"""The observation encoder and the progression encoder (Section 3.3): one design, over image tokens and then text.

Shapes: B records, N image tokens, L text tokens, D width.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from recap.core.settings.schema import Stage2Settings
from stage2.modeling.layers import EncoderLayer, Positions


@dataclass(frozen=True)
class Encoded:
    """An encoder's output."""

    states: Tensor  # [B, N + L, D]
    mask: Tensor  # [B, N + L], False at padding and at an absent image.


class RecordEncoder(nn.Module):
    """Reads a study's image tokens together with its text tokens."""

    def __init__(self, settings: Stage2Settings) -> None:
        super().__init__()
        self.positions = Positions(settings)
        self.layers = nn.ModuleList(EncoderLayer(settings) for _ in range(settings.encoder_layers))

    def forward(self, image_tokens: Tensor, text: Tensor, mask: Tensor) -> Encoded:
        """`image_tokens` is [B, N, D]; `text` is [B, L, D], embedded."""
        states = self.positions(torch.cat([image_tokens.to(text.dtype), text], dim=1))
        for layer in self.layers:
            states = layer(states, mask)
        return Encoded(states, mask)
