"""Where a stage gets image features: from a running encoder, or from the cache of a frozen one."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from recap.core.extensions import is_extension, source_digest
from recap.core.images.cache import ImageCache
from recap.core.images.pixels import ImageRef, PixelCache, read_pixels, read_resized
from recap.core.images.transforms import crop_and_flip, shift, squash, with_margin
from recap.core.settings.schema import Augmentation, Precision, Settings
from recap.core.studies.corpus import Corpus
from recap.core.studies.study import Study
from recap.core.training.devices import autocast, device_of, to_device, uses_bfloat16
from recap.core.training.weights import digest_weights
from stage1.backbones import is_plain_vit
from stage1.encoder import ImageFeatures, VisionEncoder

# A generator per image to augment it with, so that the result does not depend on the rest of the batch.
Randomness = Sequence[np.random.Generator] | None

_SAMPLE_SIZE = 1024


def image_paths(corpus: Corpus, studies: Iterable[Study], settings: Settings | None = None) -> list[str]:
    """The images that these studies need, their priors' included. Without `settings`, one view and one prior."""
    views, priors = (settings.encoder.views, settings.history.priors) if settings else (1, 1)
    paths = (
        path
        for study in studies
        for path in (study.image, views > 1 and study.lateral, *(each.image for each in corpus.history(study, priors)))
    )
    return list(dict.fromkeys(path for path in paths if path))


def _as_tensor(pixels: np.ndarray, *, mirrored: bool) -> Tensor:
    return torch.from_numpy(pixels).flip(2) if mirrored else torch.from_numpy(pixels)


def _recipe(encoder: VisionEncoder, settings: set[str], precision: Precision, *, mirrored: bool) -> dict[str, object]:
    """All that cached states depend on, but the image."""
    recipe = {
        "weights": digest_weights(encoder),
        "settings": encoder.settings.model_dump(include=settings),
        "normalisation": asdict(encoder.normalisation),
        "bfloat16": uses_bfloat16(precision, device_of(encoder)),
        "mirrored": mirrored,
    }
    if is_extension(encoder.settings.name):
        recipe["code"] = source_digest(encoder.settings.name)
    return recipe


class ImageSource(nn.Module, ABC):
    """Features of images, in two halves, of which a loader's worker can do the first."""

    @abstractmethod
    def load(self, images: Sequence[ImageRef], rngs: Randomness = None) -> Tensor:
        """A row an image, on the CPU."""

    @abstractmethod
    def encode(self, loaded: Tensor) -> ImageFeatures: ...

    def forward(self, images: Sequence[ImageRef], rngs: Randomness = None) -> ImageFeatures:
        return self.encode(self.load(images, rngs))


class LiveImages(ImageSource):
    """Runs the encoder, which is trained with whatever holds this module."""

    def __init__(self, encoder: VisionEncoder, augmentation: Augmentation = "none", *, mirrored: bool = False) -> None:
        super().__init__()
        self.encoder, self.mirrored = encoder, mirrored
        self.augmentation = augmentation
        self.size = encoder.image_size
        self.caches: dict[bool, PixelCache] = {}  # By whether the images have a margin to crop from.

    def cache_pixels(self, folder: Path, paths: Sequence[str]) -> None:
        """Decode and resize these images once. Afterwards no others can be read."""
        for margin in (False, True) if self.augmentation == "paper" else (False,):
            self.caches[margin] = PixelCache(folder, paths, size=self.size, margin=margin)

    def load(self, images: Sequence[ImageRef], rngs: Randomness = None) -> Tensor:
        margin = rngs is not None and self.augmentation == "paper"
        if margin in self.caches:
            pixels = self.caches[margin].read(cast(Sequence[str], images))
        else:
            pixels = read_resized(images, partial(with_margin if margin else squash, size=self.size))
        if rngs is not None and self.augmentation != "none":
            pairs = zip(pixels, rngs, strict=True)
            pixels = [crop_and_flip(image, self.size, rng) if margin else shift(image, rng) for image, rng in pairs]
        return _as_tensor(np.stack(pixels), mirrored=self.mirrored)

    def encode(self, loaded: Tensor) -> ImageFeatures:
        return self.encoder(loaded)


class CachedImages(ImageSource):
    """A frozen encoder's features of `paths`, computed once for all stages and runs that share `folder`."""

    anchor: Tensor

    def __init__(
        self,
        encoder: VisionEncoder,
        paths: Iterable[str],
        *,
        folder: Path,
        precision: Precision,
        mirrored: bool = False,
    ) -> None:
        super().__init__()
        device, size = device_of(encoder), encoder.image_size
        self.width = encoder.width
        self.sizes = (encoder.summary_width, encoder.token_count * self.width, encoder.finding_grid**2 * self.width)
        self.register_buffer("anchor", torch.empty(0, device=device), persistent=False)  # Follows `.to(device)`.

        @torch.no_grad()
        def compute(batch: Sequence[str]) -> np.ndarray:
            with autocast(precision, device):
                features = encoder.eval()(_as_tensor(read_pixels(batch, size), mirrored=mirrored))
            return torch.cat([part.flatten(1) for part in features], dim=1).cpu().numpy()

        recipe = _recipe(encoder, {"image_size", "pooling", "token_grid"}, precision, mirrored=mirrored)
        shape = (sum(self.sizes),)
        self.cache = ImageCache(
            folder, paths, kind="features", recipe=recipe, shape=shape, dtype=np.float32, compute=compute
        )

    def load(self, images: Sequence[ImageRef], rngs: Randomness = None) -> Tensor:
        return torch.from_numpy(self.cache.read(cast(Sequence[str], images)))

    def encode(self, loaded: Tensor) -> ImageFeatures:
        summary, *grids = to_device(loaded, self.anchor.device).split(self.sizes, dim=1)
        return ImageFeatures(summary, *(grid.unflatten(1, (grid.shape[1] // self.width, self.width)) for grid in grids))


class CachedLowerBlocks(ImageSource):
    """Runs a plain ViT's tuned blocks on the states of its frozen ones, which are computed once."""

    def __init__(
        self,
        encoder: VisionEncoder,
        paths: Iterable[str],
        *,
        folder: Path,
        precision: Precision,
        mirrored: bool = False,
    ) -> None:
        super().__init__()
        self.encoder, size = encoder, encoder.image_size

        @torch.no_grad()
        def states(pixels: np.ndarray) -> np.ndarray:
            with autocast(precision, device_of(encoder)):
                return encoder.eval().lower_states(_as_tensor(pixels, mirrored=mirrored)).float().cpu().numpy()

        self.cache = ImageCache(
            folder,
            paths,
            kind="states",
            recipe=_recipe(encoder, {"image_size", "tuned_layers"}, precision, mirrored=mirrored),
            shape=states(np.zeros((1, size, size, 3), np.uint8)).shape[1:],
            dtype=np.float16,
            compute=lambda batch: states(read_pixels(batch, size)),
        )

    def load(self, images: Sequence[ImageRef], rngs: Randomness = None) -> Tensor:
        return torch.from_numpy(self.cache.read(cast(Sequence[str], images)))

    def encode(self, loaded: Tensor) -> ImageFeatures:
        return self.encoder.from_lower_states(to_device(loaded, device_of(self.encoder)).float())


class PrecomputedImages(ImageSource):
    """The features of a few images, computed once each, however many studies and stages ask for them."""

    def __init__(self, source: ImageSource, images: Sequence[ImageRef]) -> None:
        super().__init__()
        distinct = {self._key(image): image for image in images}
        self.rows = {key: row for row, key in enumerate(distinct)}
        self.features = source(list(distinct.values()))

    @staticmethod
    def _key(image: ImageRef) -> str | int:
        return image if isinstance(image, str) else id(image)

    def load(self, images: Sequence[ImageRef], rngs: Randomness = None) -> Tensor:
        return torch.tensor([self.rows[self._key(image)] for image in images], dtype=torch.long)

    def encode(self, loaded: Tensor) -> ImageFeatures:
        return self.features[to_device(loaded, self.features.summary.device)]


def sample_features(images: ImageSource, studies: Sequence[Study], *, lateral: bool = False) -> ImageFeatures | None:
    """Of enough of `studies`, evenly spread, to standardise by. None if none has that view."""
    paths = [path for study in studies if (path := study.lateral if lateral else study.image)]
    return images(paths[:: 1 + len(paths) // _SAMPLE_SIZE]) if paths else None


def training_images(
    encoder: VisionEncoder,
    paths: Sequence[str],
    *,
    tuned: bool,
    folder: Path,
    precision: Precision,
    augmentation: Augmentation = "none",
    mirrored: bool = False,
) -> ImageSource:
    if not tuned:
        return CachedImages(encoder, paths, folder=folder, precision=precision, mirrored=mirrored)
    if augmentation == "none" and encoder.settings.tuned_layers and is_plain_vit(encoder.backbone):
        return CachedLowerBlocks(encoder, paths, folder=folder, precision=precision, mirrored=mirrored)
    images = LiveImages(encoder, augmentation, mirrored=mirrored)
    images.cache_pixels(folder, paths)
    return images
