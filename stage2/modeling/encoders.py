"""The observation encoder and the progression encoder (Section 3.3): one design, with weights of its own for each.

    h^c = Encoder_o([X^c; [F*V]; O^c])    the current image, the first- or follow-up-visit token, the observations
    h^p = Encoder_p([X^p; Y^p])           the prior image and report

Shapes: B records, N image tokens, L text tokens, D width.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from recap.core.settings.schema import Stage2Settings
from stage2.modeling.layers import EncoderLayer, Positions


@dataclass(frozen=True)
class EncoderOutput:
    """h^c or h^p, with its attention mask."""

    states: Tensor  # [B, N + L, D]
    mask: Tensor  # [B, N + L], False at padding and at an absent image.


class RecordEncoder(nn.Module):
    """A transformer encoder over a record's image tokens and then its text tokens."""

    def __init__(self, settings: Stage2Settings) -> None:
        super().__init__()
        self.positions = Positions(settings)
        self.layers = nn.ModuleList(EncoderLayer(settings) for _ in range(settings.encoder_layers))

    def forward(self, image_tokens: Tensor, text: Tensor, mask: Tensor) -> EncoderOutput:
        """`image_tokens` is [B, N, D]; `text` is [B, L, D], embedded."""
        states = self.positions(torch.cat([image_tokens.to(text.dtype), text], dim=1))
        for layer in self.layers:
            states = layer(states, mask)
        return EncoderOutput(states, mask)
