"""The vision encoder of both stages (Section 3.1).

Shapes: B images, S pixels a side, N tokens (the class token, then patches), V encoder width, P summary width.
"""

import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from recap.core.errors import RecapError
from recap.core.files import damage_reported, read_versioned, write_versioned
from recap.core.settings.schema import SCRATCH, EncoderSettings
from stage1.backbones import (
    Backbone,
    Normalisation,
    load_backbone,
    published_normalisation,
    save_backbone,
    scratch_backbone,
    use_quick_kernels,
)

FORMAT_VERSION = 1
_NORMALISATION_FILE = "normalisation.json"
_CPU_ACTIVATIONS = 4 * 196 * 768  # Four images of ViT-B.


@dataclass(frozen=True)
class ImageFeatures:
    summary: Tensor  # [B, P], for Stage 1's heads.
    tokens: Tensor  # [B, N, V], for Stage 2.


class VisionEncoder(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, backbone: Backbone, settings: EncoderSettings, normalisation: Normalisation) -> None:
        super().__init__()
        config = backbone.config
        if config.model_type == "vit" and config.image_size != settings.image_size:
            raise RecapError(f"The encoder reads {config.image_size} pixels a side. Set encoder.image_size to that.")
        use_quick_kernels(backbone)
        self.backbone = backbone
        self.settings = settings
        self.normalisation = normalisation
        self.width: int = config.hidden_size
        self.patch_grid: int = settings.image_size // config.patch_size
        self.token_grid = min(settings.token_grid or self.patch_grid, self.patch_grid)
        self.token_count = 1 + self.token_grid**2
        self.summary_width = self.width * (3 if settings.pooling == "class_mean_max" else 1)
        self.register_buffer("mean", torch.tensor(normalisation.mean).view(-1, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(normalisation.std).view(-1, 1, 1), persistent=False)

    @classmethod
    def from_settings(cls, settings: EncoderSettings) -> "VisionEncoder":
        """The encoder that training starts from."""
        if settings.name == SCRATCH:
            return cls(scratch_backbone(settings), settings, Normalisation())
        backbone = load_backbone(settings.name, needs_pooler=settings.pooling == "pooler")
        return cls(backbone, settings, published_normalisation(settings.name))

    @classmethod
    def load(cls, folder: Path, settings: EncoderSettings) -> "VisionEncoder":
        path = folder / _NORMALISATION_FILE
        stored = read_versioned(path, version=FORMAT_VERSION)
        with damage_reported(path):
            normalisation = Normalisation(tuple(stored["mean"]), tuple(stored["std"]))
        return cls(load_backbone(str(folder), needs_pooler=True, exact=True), settings, normalisation).eval()

    def save(self, folder: Path) -> None:
        save_backbone(self.backbone, folder)
        write_versioned(folder / _NORMALISATION_FILE, asdict(self.normalisation), version=FORMAT_VERSION)

    def normalise(self, pixels: Tensor) -> Tensor:
        """8-bit [B, S, S, 3] to float [B, 3, S, S]."""
        return (pixels.to(self.mean.device).permute(0, 3, 1, 2) / 255 - self.mean) / self.std

    def forward(self, pixels: Tensor) -> ImageFeatures:
        if torch.is_grad_enabled() or not self.mean.is_cpu:
            return self._encode(pixels)
        # A few images at a time stay in the processor's cache, and in memory that the allocator already holds.
        size = max(1, _CPU_ACTIVATIONS // (self.patch_grid**2 * self.width))
        parts = [self._encode(part) for part in pixels.split(size)]
        return ImageFeatures(torch.cat([part.summary for part in parts]), torch.cat([part.tokens for part in parts]))

    def traced(self, pixels: Tensor) -> tuple[ImageFeatures, Tensor]:
        """The features, and the last states whose patches they depend on. A pooler reads the class token alone."""
        output = self.backbone(pixel_values=self.normalise(pixels).requires_grad_(), output_hidden_states=True)
        states = output.hidden_states[-2] if self.settings.pooling == "pooler" else output.last_hidden_state
        return self._features(output), states

    def patches_of(self, states: Tensor) -> Tensor:
        """Register tokens, where a model has them, stand between the class token and the patches."""
        return states[:, -(self.patch_grid**2) :]

    def _encode(self, pixels: Tensor) -> ImageFeatures:
        return self._features(self.backbone(pixel_values=self.normalise(pixels)))

    def _features(self, output: Any) -> ImageFeatures:
        states = output.last_hidden_state.float()
        if states.shape[1] <= self.patch_grid**2:
            raise RecapError(f"The encoder {self.settings.name} has no class token. Choose a ViT or DINOv2 model.")
        class_token, patches = states[:, :1], self.patches_of(states)
        if self.settings.pooling == "pooler":
            summary = output.pooler_output.float()
        else:
            summary = torch.cat([class_token[:, 0], patches.mean(dim=1), patches.max(dim=1).values], dim=-1)
        return ImageFeatures(summary, torch.cat([class_token, _pool_patches(patches, self.token_grid)], dim=1))


def _pool_patches(patches: Tensor, grid: int) -> Tensor:
    """[B, any square, V] to [B, grid², V]."""
    side = math.isqrt(patches.shape[1])
    if side == grid:
        return patches
    plane = patches.unflatten(1, (side, side)).permute(0, 3, 1, 2)
    return functional.adaptive_avg_pool2d(plane, grid).flatten(2).transpose(1, 2)
