"""Resized pixels of image files, decoded once."""

import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from recap.core.images.cache import ImageCache
from recap.core.images.limits import MAX_RADIOGRAPH_RATIO
from recap.core.images.loading import load_image
from recap.core.images.transforms import margin_size, squash, with_margin

ImageRef = str | Image.Image

_HEADER = 4  # Bytes: height and width, or zeros for an image that is not stored.
_LONGEST_RATIO = 1.4  # Of an image's sides, for which a row with a margin has room.


def read_resized(images: Sequence[ImageRef], resize: Callable[[Image.Image], np.ndarray]) -> list[np.ndarray]:
    """In threads, since Pillow releases the interpreter while it decodes."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(lambda image: resize(load_image(image, MAX_RADIOGRAPH_RATIO)), images))


def read_pixels(images: Sequence[ImageRef], size: int) -> np.ndarray:
    """[images, size, size, 3]"""
    return np.stack(read_resized(images, partial(squash, size=size)))


class PixelCache:
    """Resized images on disk, in one channel. The rare one in colour, or too long for a row, is decoded when read."""

    def __init__(self, root: Path, paths: Iterable[str], *, size: int, margin: bool = False) -> None:
        self._resize = partial(with_margin if margin else squash, size=size)
        self._room = int(margin_size(size) ** 2 * _LONGEST_RATIO) if margin else size**2
        self._rows = ImageCache(
            root,
            paths,
            kind="pixels",
            recipe={"size": size, "margin": margin},
            shape=(_HEADER + self._room,),
            dtype=np.uint8,
            compute=self._pack,
        )

    def _pack(self, paths: Sequence[str]) -> np.ndarray:
        rows = np.zeros((len(paths), _HEADER + self._room), np.uint8)
        for row, pixels in zip(rows, read_resized(paths, self._resize), strict=True):
            grey = pixels[..., 0]
            if grey.size <= self._room and (pixels == grey[..., None]).all():
                row[:_HEADER] = np.array(grey.shape, "<u2").view(np.uint8)
                row[_HEADER : _HEADER + grey.size] = grey.ravel()
        return rows

    def read(self, paths: Sequence[str]) -> list[np.ndarray]:
        """[height, width, 3] each."""
        images = []
        for path, row in zip(paths, self._rows.read(paths), strict=True):
            height, width = row[:_HEADER].view("<u2").tolist()
            grey = row[_HEADER : _HEADER + height * width].reshape(height, width, 1)
            images.append(grey.repeat(3, axis=2) if height else self._resize(load_image(path)))
        return images
