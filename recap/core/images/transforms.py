"""From a decoded image to the square of 8-bit pixels that an encoder reads. Arrays are [height, width, 3]."""

import numpy as np
from PIL import Image

_CROP_MARGIN = 256 / 224


def squash(image: Image.Image, size: int) -> np.ndarray:
    """Resize to a square whatever the aspect ratio, as the original does."""
    return np.asarray(image.resize((size, size), Image.Resampling.BILINEAR).convert("RGB"))


def crop_and_flip(image: Image.Image, size: int, rng: np.random.Generator) -> np.ndarray:
    """The original's augmentation: the shorter side to 256, a random crop of 224, and a flip half of the time."""
    shorter = round(size * _CROP_MARGIN)
    width, height = (shorter * side // min(image.size) for side in image.size)
    pixels = np.asarray(image.resize((width, height), Image.Resampling.BILINEAR).convert("RGB"))
    top, left = rng.integers(height - size + 1), rng.integers(width - size + 1)
    crop = pixels[top : top + size, left : left + size]
    return crop[:, ::-1] if rng.random() < 0.5 else crop


def shift(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Move by up to a thirty-second of the side, repeating the edge. Unlike a flip, it keeps left and right."""
    size = len(pixels)
    reach = max(1, size // 32)
    rows, columns = (np.clip(np.arange(size) + step, 0, size - 1) for step in rng.integers(-reach, reach + 1, 2))
    return pixels.take(rows, axis=0).take(columns, axis=1)
