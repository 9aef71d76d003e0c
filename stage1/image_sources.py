"""Where a stage gets image features: from a running encoder, or from the cache of a frozen one."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import cast

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from recap.core.images.cache import ImageCache
from recap.core.images.loading import load_image
from recap.core.images.transforms import crop_and_flip, shift, squash
from recap.core.settings.schema import Augmentation, Precision
from recap.core.studies.corpus import Corpus
from recap.core.studies.study import Study
from recap.core.training.devices import autocast, device_of, uses_bfloat16
from recap.core.training.weights import digest_weights
from stage1.encoder import ImageFeatures, VisionEncoder

ImageRef = str | Image.Image

_SAMPLE_SIZE = 1024


def image_paths(corpus: Corpus, studies: Iterable[Study]) -> list[str]:
    """The images that these studies need, their priors' included."""
    records = (record for study in studies for record in (study, corpus.prior_of(study)) if record is not None)
    return list(dict.fromkeys(record.image for record in records))


def read_pixels(images: Sequence[ImageRef], size: int) -> np.ndarray:
    return np.stack([squash(load_image(image), size) for image in images])


class LiveImages(nn.Module):
    """Runs the encoder, which is trained with whatever holds this module."""

    def __init__(self, encoder: VisionEncoder, augmentation: Augmentation = "none") -> None:
        super().__init__()
        self.encoder = encoder
        self.augmentation = augmentation
        self.size = encoder.settings.image_size
        self.pixels: ImageCache | None = None

    def cache_pixels(self, folder: Path, paths: Iterable[str]) -> None:
        """Decode and resize these images once. Afterwards no others can be read."""
        self.pixels = ImageCache(
            folder,
            paths,
            kind="pixels",
            recipe="squash",
            shape=(self.size, self.size, 3),
            dtype=np.uint8,
            compute=lambda batch: read_pixels(batch, self.size),
        )

    def forward(self, images: Sequence[ImageRef], rng: np.random.Generator | None = None) -> ImageFeatures:
        """Augments if given `rng`."""
        if rng is not None and self.augmentation == "paper":
            pixels = np.stack([crop_and_flip(load_image(image), self.size, rng) for image in images])
        else:
            pixels = self.pixels.read(cast(list[str], images)) if self.pixels else read_pixels(images, self.size)
            if rng is not None and self.augmentation == "shift":
                pixels = np.stack([shift(image, rng) for image in pixels])
        return self.encoder(torch.from_numpy(pixels))


class CachedImages(nn.Module):
    """A frozen encoder's features of `paths`, computed once for all stages and runs that share `folder`."""

    anchor: Tensor

    def __init__(self, encoder: VisionEncoder, paths: Iterable[str], *, folder: Path, precision: Precision) -> None:
        super().__init__()
        device, size = device_of(encoder), encoder.settings.image_size
        self.summary_width, self.token_shape = encoder.summary_width, (encoder.token_count, encoder.width)
        self.register_buffer("anchor", torch.empty(0, device=device), persistent=False)  # Follows `.to(device)`.

        @torch.no_grad()
        def compute(batch: Sequence[str]) -> np.ndarray:
            with autocast(precision, device):
                features = encoder.eval()(torch.from_numpy(read_pixels(batch, size)))
            return torch.cat([features.summary, features.tokens.flatten(1)], dim=1).cpu().numpy()

        recipe = {
            "weights": digest_weights(encoder),
            "settings": encoder.settings.model_dump(include={"image_size", "pooling", "token_grid"}),
            "normalisation": asdict(encoder.normalisation),
            "bfloat16": uses_bfloat16(precision, device),
        }
        shape = (encoder.summary_width + encoder.token_count * encoder.width,)
        self.cache = ImageCache(
            folder, paths, kind="features", recipe=recipe, shape=shape, dtype=np.float32, compute=compute
        )

    def forward(self, images: Sequence[str], rng: np.random.Generator | None = None) -> ImageFeatures:
        rows = torch.from_numpy(self.cache.read(images)).to(self.anchor.device)
        return ImageFeatures(
            rows[:, : self.summary_width], rows[:, self.summary_width :].unflatten(1, self.token_shape)
        )


class RememberedImages(nn.Module):
    """The features of a few images, computed once each, however many studies and stages ask for them."""

    def __init__(self, source: "ImageSource", images: Sequence[ImageRef]) -> None:
        super().__init__()
        distinct = {self._key(image): image for image in images}
        self.rows = {key: row for row, key in enumerate(distinct)}
        self.features = source(list(distinct.values()))

    @staticmethod
    def _key(image: ImageRef) -> str | int:
        return image if isinstance(image, str) else id(image)

    def forward(self, images: Sequence[ImageRef], rng: np.random.Generator | None = None) -> ImageFeatures:
        rows = [self.rows[self._key(image)] for image in images]
        return ImageFeatures(self.features.summary[rows], self.features.tokens[rows])


ImageSource = LiveImages | CachedImages | RememberedImages


def sample_features(images: ImageSource, studies: Sequence[Study]) -> ImageFeatures:
    """Of enough of `studies`, evenly spread, to standardise by."""
    return images([study.image for study in studies[:: 1 + len(studies) // _SAMPLE_SIZE]])


def training_images(
    encoder: VisionEncoder,
    paths: Sequence[str],
    *,
    tuned: bool,
    folder: Path,
    precision: Precision,
    augmentation: Augmentation = "none",
) -> ImageSource:
    if not tuned:
        return CachedImages(encoder, paths, folder=folder, precision=precision)
    images = LiveImages(encoder, augmentation)
    if augmentation != "paper":  # That one crops from the file's own aspect ratio.
        images.cache_pixels(folder, paths)
    return images
