import numpy as np
from PIL import Image

from recap.core.images.transforms import crop_and_flip, shift, with_margin


def test_the_papers_augmentation_crops_the_resized_image_and_flips_half():
    ramp = Image.fromarray(np.tile(np.arange(256, dtype=np.uint8), (300, 1)))  # Its shorter side is already 256.
    rng = np.random.default_rng(0)
    rows = [crop_and_flip(with_margin(ramp, 224), 224, rng)[0, :, 0].tolist() for _ in range(200)]
    assert all(sorted(row) == list(range(min(row), min(row) + 224)) for row in rows)
    assert {min(row) for row in rows} >= {0, 32}
    assert 80 < sum(row[0] > row[-1] for row in rows) < 120


def test_a_shift_moves_a_spot_by_at_most_two_of_64_pixels():
    pixels = np.zeros((64, 64, 3), np.uint8)
    pixels[20, 10] = 255
    rng = np.random.default_rng(0)
    places = {tuple(np.argwhere(shift(pixels, rng)[..., 0])[0]) for _ in range(300)}
    assert places == {(row, column) for row in range(18, 23) for column in range(8, 13)}
