"""From a decoded image to the square of 8-bit pixels that an encoder reads. Arrays are [height, width, 3]."""

import numpy as np
from PIL import Image

_CROP_MARGIN = 256 / 224


def squash(image: Image.Image, size: int) -> np.ndarray:
    """Resize to a square whatever the aspect ratio, as the original does."""
    return np.asarray(image.resize((size, size), Image.Resampling.BILINEAR).convert("RGB"))


def margin_size(size: int) -> int:
    return round(size * _CROP_MARGIN)


def with_margin(image: Image.Image, size: int) -> np.ndarray:
    """The shorter side to 256 for a size of 224, keeping the aspect ratio."""
    width, height = (margin_size(size) * side // min(image.size) for side in image.size)
    return np.asarray(image.resize((width, height), Image.Resampling.BILINEAR).convert("RGB"))


def crop_and_flip(pixels: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """The original's augmentation of an image `with_margin`: a random crop, and a flip half of the time."""
    height, width, _ = pixels.shape
    top, left = rng.integers(height - size + 1), rng.integers(width - size + 1)
    crop = pixels[top : top + size, left : left + size]
    return crop[:, ::-1] if rng.random() < 0.5 else crop


def shift(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Move by up to a thirty-second of the side, repeating the edge. Unlike a flip, it keeps left and right."""
    size = len(pixels)
    reach = max(1, size // 32)
    rows, columns = (np.clip(np.arange(size) + step, 0, size - 1) for step in rng.integers(-reach, reach + 1, 2))
    return pixels.take(rows, axis=0).take(columns, axis=1)
