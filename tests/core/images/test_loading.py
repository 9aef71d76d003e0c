import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from recap.core.errors import RecapError
from recap.core.images.loading import check_image, load_image

RAMP = np.arange(256, dtype=np.uint8).reshape(8, 32)
NOISE = np.random.default_rng(0).integers(0, 256, (40, 48, 3), dtype=np.uint8)


def through_file(image, path, **options):
    image.save(path, **options)
    return np.asarray(load_image(path))


@pytest.mark.parametrize("pixels", [RAMP, RAMP // 4, NOISE])
def test_eight_bit_images_keep_every_pixel(tmp_path, pixels):
    assert np.array_equal(through_file(Image.fromarray(pixels), tmp_path / "a.png"), pixels)
    assert np.array_equal(load_image(Image.fromarray(pixels)), pixels)


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 15, 16])
def test_deep_grey_matches_its_eight_bit_twin(tmp_path, bits):
    deep = np.round(RAMP / 255 * (2**bits - 1)).astype(np.uint16)
    assert np.array_equal(through_file(Image.fromarray(deep), tmp_path / "a.png"), RAMP)


@pytest.mark.parametrize("factor", [256, 257])
def test_a_dark_widened_image_is_not_brightened(tmp_path, factor):
    dark = RAMP // 4
    assert np.array_equal(through_file(Image.fromarray(dark.astype(np.uint16) * factor), tmp_path / "a.png"), dark)


def test_exif_rotation_is_applied_once(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    assert np.array_equal(through_file(Image.fromarray(RAMP), tmp_path / "a.png", exif=exif), np.rot90(RAMP, -1))
    Image.fromarray(RAMP).save(tmp_path / "a.jpg", exif=exif)
    assert load_image(load_image(tmp_path / "a.jpg")).size == (8, 32)


@pytest.mark.parametrize("mode", ["LA", "RGBA"])
def test_transparent_pixels_are_black(tmp_path, mode):
    image = Image.fromarray(RAMP).convert(mode)
    image.putalpha(Image.fromarray(np.where(RAMP < 128, 255, 0).astype(np.uint8)))
    pixels = through_file(image, tmp_path / "a.png")
    assert np.array_equal(np.atleast_3d(pixels)[..., 0], np.where(RAMP < 128, RAMP, 0))


def test_palette_one_bit_and_cmyk(tmp_path):
    palette = Image.fromarray(RAMP)
    palette.putpalette([255 - index for index in range(256) for _ in range(3)])
    assert np.array_equal(through_file(palette, tmp_path / "p.png")[..., 1], 255 - RAMP)
    assert np.array_equal(through_file(Image.fromarray(RAMP > 99), tmp_path / "b.png"), (RAMP > 99) * 255)
    grey = through_file(Image.new("RGB", (8, 8), (60, 60, 60)).convert("CMYK"), tmp_path / "c.jpg")
    assert np.allclose(grey, np.full((8, 8, 3), 60), atol=2)


def test_the_content_decides_the_format_and_padding_is_harmless(tmp_path):
    path = tmp_path / "a.jpg"
    Image.fromarray(RAMP).save(path, format="PNG")
    path.write_bytes(path.read_bytes() + b"\0\0")
    check_image(path)
    assert np.array_equal(load_image(path), RAMP)


@pytest.mark.parametrize("read", [load_image, check_image])
def test_bad_files_are_named_with_their_cause(tmp_path, read):
    for name in ("cut.png", "cut.jpg", "huge.png"):
        Image.fromarray(NOISE).save(tmp_path / name)
    for name in ("cut.png", "cut.jpg"):
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-600])
    png = (tmp_path / "huge.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", 50_000, 50_000) + png[24:29]
    (tmp_path / "huge.png").write_bytes(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])
    (tmp_path / "header.png").write_bytes(png[:20])
    (tmp_path / "empty.png").touch()
    (tmp_path / "page.png").write_text("<html>Not found</html>")
    (tmp_path / "folder.png").mkdir()
    causes = {
        "cut.png": "cut short",
        "cut.jpg": "cut short",
        "header.png": "cut short",
        "huge.png": "limit is 64,000,000",
        "empty.png": "is empty",
        "page.png": "not a PNG, JPEG or DICOM",
        "folder.png": "is a folder",
        "absent.png": "does not exist",
    }
    for name, cause in causes.items():
        with pytest.raises(RecapError, match=f"{name} .*{cause}"):
            read(tmp_path / name)


def test_pixels_of_unknown_range_are_refused():
    with pytest.raises(RecapError, match="no known range"):
        load_image(Image.new("F", (4, 4), 0.5))
