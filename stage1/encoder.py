"""The vision encoder of both stages (Section 3.1).

Shapes: B images, S pixels a side, N tokens (the class token, then patches), G patches on Stage 1's grid, V encoder
width, P summary width.
"""

import math
from dataclasses import asdict, dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from recap.core.errors import RecapError
from recap.core.extensions import is_extension
from recap.core.files import damage_reported, read_versioned, write_versioned
from recap.core.settings.schema import SCRATCH, EncoderSettings
from recap.core.training.devices import to_device
from recap.core.training.weights import load_weights, write_tensors
from stage1.backbones import (
    Backbone,
    Normalisation,
    blocks_of,
    convolutional_stem,
    freeze_all_but,
    load_backbone,
    published_normalisation,
    published_size,
    save_backbone,
    scratch_backbone,
    use_quick_kernels,
)
from stage1.own_backbone import WEIGHTS_FILE, OwnBackbone

FORMAT_VERSION = 1
_NORMALISATION_FILE = "normalisation.json"
_STEM_FILE = "stem.safetensors"
_CPU_ACTIVATIONS = 4 * 196 * 768  # Four images of ViT-B.


@dataclass(frozen=True)
class ImageFeatures:
    """What the encoder makes of a batch of images."""

    summary: Tensor  # [B, P], for Stage 1's heads.
    tokens: Tensor  # [B, N, V], for Stage 2.
    patches: Tensor  # [B, G, V], for Stage 1's heads; G is 0 where they read none.

    def __iter__(self) -> Any:
        return iter((self.summary, self.tokens, self.patches))

    def __getitem__(self, rows: slice | Tensor) -> "ImageFeatures":
        return ImageFeatures(*(part[rows] for part in self))


class VisionEncoder(nn.Module):
    """A pretrained or scratch backbone, from 8-bit pixels to a summary, tokens and patches."""

    mean: Tensor
    std: Tensor

    def __init__(self, backbone: Backbone, settings: EncoderSettings, normalisation: Normalisation) -> None:
        """`settings.image_size` is a number by now."""
        super().__init__()
        use_quick_kernels(backbone)
        if settings.tuned_layers is not None:
            freeze_all_but(backbone, settings.tuned_layers)
        self.stem = convolutional_stem(backbone) or nn.Identity()
        self.stem.requires_grad_(settings.tuned_layers is None)
        self.backbone = backbone
        self.settings = settings
        self.normalisation = normalisation
        self.image_size = int(settings.image_size)
        self.register_buffer("mean", torch.tensor(normalisation.mean).view(-1, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(normalisation.std).view(-1, 1, 1), persistent=False)
        self.width, self.patch_grid = self._measure()
        self.token_grid = min(settings.token_grid or self.patch_grid, self.patch_grid)
        self.token_count = 1 + self.token_grid**2
        self.finding_grid = min(settings.finding_grid or 0, self.patch_grid)
        self.summary_width = self.width * (3 if settings.pooling == "class_mean_max" else 1)

    @torch.no_grad()
    def _measure(self) -> tuple[int, int]:
        """The width and the patches a side. Architectures describe themselves in too many ways to ask them."""
        config, name, size = self.backbone.config, self.settings.name, self.image_size
        training = self.backbone.training
        try:
            output = self.backbone.eval()(pixel_values=self.stem(torch.zeros(1, 3, size, size)))
        except (ValueError, RuntimeError, TypeError) as error:
            if getattr(config, "image_size", None) not in (None, size):
                raise RecapError(
                    f"The encoder reads {config.image_size} pixels a side. Set encoder.image_size to that, or to own."
                ) from None
            raise RecapError(f"{name} cannot encode an image of {size} pixels a side: {error}") from None
        self.backbone.train(training)
        states = output.last_hidden_state
        square = isinstance(states, Tensor) and states.ndim == 4 and states.shape[2] == states.shape[3]
        if not (square or (isinstance(states, Tensor) and states.ndim == 3)):
            raise RecapError(f"{name} must return a tensor [images, tokens, width] or [images, width, side, side].")
        _, count, width = _as_tokens(states).shape
        if self.settings.pooling == "pooler" and getattr(output, "pooler_output", None) is None:
            raise RecapError(f"The vision encoder {name} has no pooler. Set encoder.pooling=class_mean_max.")
        patch_size = getattr(config, "patch_size", None)
        stated = size // patch_size if isinstance(patch_size, int) else count
        return width, min(stated, math.isqrt(count))

    @classmethod
    def from_settings(cls, settings: EncoderSettings) -> "VisionEncoder":
        """The encoder that training starts from."""
        if settings.name == SCRATCH:
            settings = _sized(settings, EncoderSettings().image_size)
            return cls(scratch_backbone(settings), settings, Normalisation())
        if is_extension(settings.name):
            own = OwnBackbone(settings.name)
            return cls(own, _sized(settings, own.config.image_size or EncoderSettings().image_size), Normalisation())
        backbone = load_backbone(settings.name, needs_pooler=settings.pooling == "pooler")
        settings = _sized(settings, published_size(settings.name, backbone))
        return cls(backbone, settings, published_normalisation(settings.name))._with_stem_of(Path(settings.name))

    def _with_stem_of(self, folder: Path) -> "VisionEncoder":
        if self.stem.state_dict():
            load_weights(self.stem, folder.expanduser() / _STEM_FILE)
        return self

    @classmethod
    def load(cls, folder: Path, settings: EncoderSettings) -> "VisionEncoder":
        """Runs the user's file if `settings` name one. Whoever read them from a stranger's folder must ask first."""
        path = folder / _NORMALISATION_FILE
        stored = read_versioned(path, version=FORMAT_VERSION)
        with damage_reported(path):
            normalisation = Normalisation(tuple(stored["mean"]), tuple(stored["std"]))
            settings = _sized(settings, stored["image_size"])
        if is_extension(settings.name):
            backbone = OwnBackbone(settings.name)
            load_weights(backbone, folder / WEIGHTS_FILE)
        else:
            backbone = load_backbone(str(folder), needs_pooler=True, exact=True)
        return cls(backbone, settings, normalisation)._with_stem_of(folder).eval()

    def save(self, folder: Path) -> None:
        save_backbone(self.backbone, folder)
        if self.stem.state_dict():
            write_tensors(folder / _STEM_FILE, self.stem.state_dict())
        stored = asdict(self.normalisation) | {"image_size": self.image_size}
        write_versioned(folder / _NORMALISATION_FILE, stored, version=FORMAT_VERSION)

    def normalise(self, pixels: Tensor) -> Tensor:
        """8-bit [B, S, S, 3] to float [B, 3, S, S]."""
        return (to_device(pixels, self.mean.device).permute(0, 3, 1, 2) / 255 - self.mean) / self.std

    def forward(self, pixels: Tensor) -> ImageFeatures:
        if torch.is_grad_enabled() or not self.mean.is_cpu:
            return self._encode(pixels)
        # A few images at a time stay in the processor's cache, and in memory that the allocator already holds.
        size = max(1, _CPU_ACTIVATIONS // (self.patch_grid**2 * self.width))
        return ImageFeatures(*map(torch.cat, zip(*map(self._encode, pixels.split(size)), strict=True)))

    def traced(self, pixels: Tensor) -> tuple[ImageFeatures, Tensor]:
        """The features, and the last states whose patches they depend on. A pooler reads the class token alone."""
        output = self.backbone(
            pixel_values=self.stem(self.normalise(pixels).requires_grad_()), output_hidden_states=True
        )
        has_class_token = _as_tokens(output.last_hidden_state).shape[1] > self.patch_grid**2
        before_last = self.settings.pooling == "pooler" and has_class_token
        return self._features(output), output.hidden_states[-2] if before_last else output.last_hidden_state

    def lower_states(self, pixels: Tensor) -> Tensor:
        """Of a plain ViT, what enters its first tuned block."""
        states = self.backbone.embeddings(self.stem(self.normalise(pixels)))
        for block in blocks_of(self.backbone)[: self._frozen_blocks]:
            states = block(states)
        return states

    def from_lower_states(self, states: Tensor) -> ImageFeatures:
        for block in blocks_of(self.backbone)[self._frozen_blocks :]:
            states = block(states)
        states = self.backbone.layernorm(states)
        pooled = self.backbone.pooler(states) if getattr(self.backbone, "pooler", None) else states[:, 0]
        return self._features(SimpleNamespace(last_hidden_state=states, pooler_output=pooled))

    @property
    def _frozen_blocks(self) -> int:
        return len(blocks_of(self.backbone)) - self.settings.tuned_layers if self.settings.tuned_layers else 0

    def patches_of(self, states: Tensor) -> Tensor:
        """Register tokens, where a model has them, stand between the class token and the patches."""
        return _as_tokens(states)[:, -(self.patch_grid**2) :]

    def _encode(self, pixels: Tensor) -> ImageFeatures:
        return self._features(self.backbone(pixel_values=self.stem(self.normalise(pixels))))

    def _features(self, output: Any) -> ImageFeatures:
        states = _as_tokens(output.last_hidden_state).float()
        patches = self.patches_of(states)
        mean = patches.mean(dim=1)
        class_token = states[:, 0] if states.shape[1] > patches.shape[1] else mean
        if self.settings.pooling == "pooler":
            summary = output.pooler_output.float().flatten(1)
        else:
            summary = torch.cat([class_token, mean, patches.max(dim=1).values], dim=-1)
        tokens = torch.cat([class_token[:, None], _pool_patches(patches, self.token_grid)], dim=1)
        return ImageFeatures(summary, tokens, _pool_patches(patches, self.finding_grid))


def _sized(settings: EncoderSettings, own_size: object) -> EncoderSettings:
    return settings.model_copy(update={"image_size": own_size}) if settings.image_size == "own" else settings


def _as_tokens(states: Tensor) -> Tensor:
    """A convolutional network gives [B, V, side, side]."""
    return states.flatten(2).transpose(1, 2) if states.ndim == 4 else states


def _pool_patches(patches: Tensor, grid: int) -> Tensor:
    """[B, any square, V] to [B, grid², V]."""
    side = math.isqrt(patches.shape[1])
    if grid in (0, side):
        return patches[:, : grid**2]
    plane = patches.unflatten(1, (side, side)).permute(0, 3, 1, 2)
    if plane.device.type == "cpu":
        return functional.adaptive_avg_pool2d(plane, grid).flatten(2).transpose(1, 2)
    # Apple's MPS pools only to a size that divides, so on an accelerator the same averages are a matrix product.
    weights = to_device(functional.adaptive_avg_pool1d(torch.eye(side), grid), plane.device)
    return torch.einsum("bvhw,hi,wj->bijv", plane, weights, weights).flatten(1, 2).float()
