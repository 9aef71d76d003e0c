import numpy as np
import pytest
from PIL import Image

from recap.core.images import pixels
from recap.core.images.transforms import squash, with_margin


@pytest.mark.parametrize(
    ("margin", "resize", "decoded_again"), [(False, squash, ["colour"]), (True, with_margin, ["colour", "long"])]
)
def test_cached_pixels_equal_decoded_ones(tmp_path, monkeypatch, margin, resize, decoded_again):
    rng = np.random.default_rng(0)
    shapes = {"tall": (50, 40), "wide": (40, 50), "colour": (40, 40, 3), "long": (40, 90)}
    images = {name: Image.fromarray(rng.integers(0, 256, shape, np.uint8)) for name, shape in shapes.items()}
    paths = [str(tmp_path / f"{name}.png") for name in images]
    for path, image in zip(paths, images.values(), strict=True):
        image.save(path)
    cache = pixels.PixelCache(tmp_path / "cache", paths, size=28, margin=margin)

    opened, load = [], pixels.load_image
    monkeypatch.setattr(pixels, "load_image", lambda path: opened.append(path) or load(path))
    for cached, image in zip(cache.read(paths), images.values(), strict=True):
        np.testing.assert_array_equal(cached, resize(image, 28))
    assert opened == [str(tmp_path / f"{name}.png") for name in decoded_again]
