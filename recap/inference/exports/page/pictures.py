"""Radiographs and heat maps as data URLs."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from io import BytesIO

import numpy as np
from PIL import Image, ImageOps

_RADIOGRAPH_SIDE = 900
_HEAT_MAP_SIDE = 240
_MOST_OPAQUE = 0.6  # The anatomy stays visible under the hottest spot.


def radiograph(image: Image.Image) -> str:
    return _data_url(_fitted(image, min(_RADIOGRAPH_SIDE, max(image.size))))


def heat_maps(image: Image.Image, maps: Mapping[str, Sequence[Sequence[float]]]) -> dict[str, str]:
    background = _fitted(image, _HEAT_MAP_SIDE).convert("L").convert("RGB")
    return {finding: _data_url(_overlaid(background, values)) for finding, values in maps.items()}


def _overlaid(background: Image.Image, values: Sequence[Sequence[float]]) -> Image.Image:
    grid = Image.fromarray((np.clip(np.nan_to_num(values), 0, 1) * 255).astype(np.uint8))
    heat = grid.resize(background.size, Image.Resampling.BICUBIC)
    colours = ImageOps.colorize(heat, black="#7a1fa2", mid="#f0501e", white="#ffe632")
    return Image.composite(colours, background, heat.point(lambda level: round(level * _MOST_OPAQUE)))


def _fitted(image: Image.Image, side: int) -> Image.Image:
    width, height = (max(1, round(length * side / max(image.size))) for length in image.size)
    return image.resize((width, height), Image.Resampling.LANCZOS, reducing_gap=2)


def _data_url(image: Image.Image) -> str:
    image.info.clear()  # Pillow would copy a JPEG's comment, which may name the patient.
    content = BytesIO()
    image.save(content, "JPEG", quality=88)
    return f"data:image/jpeg;base64,{b64encode(content.getvalue()).decode()}"
