"""The one image loader, for training and inference alike."""

import os
import re
import stat
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageOps
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile

from recap.core.errors import RecapError
from recap.core.images.limits import MAX_PICTURE_RATIO, MAX_RADIOGRAPH_RATIO, check_size

# How a file starts, its decoder, and the marker that ends it. Names are not trusted, and no other decoder is reachable.
_FORMATS = ((b"\x89PNG\r\n\x1a\n", PngImageFile, b"IEND\xaeB`\x82"), (b"\xff\xd8\xff", JpegImageFile, b"\xff\xd9"))
# Without its preamble, DICOM starts with an early element of group 2 or 8, in either byte order.
_DICOM = re.compile(rb".{128}DICM|[\x02\x08]\0.\0|\0\x08\0.[A-Z]{2}", re.DOTALL)
_DECODING_ERRORS = (OSError, SyntaxError, ValueError, EOFError, IndexError, struct.error)


class MissingImageError(RecapError):
    """There is no such file, as opposed to one that cannot be read."""


def load_image(source: str | Path | Image.Image, max_ratio: int = MAX_PICTURE_RATIO) -> Image.Image:
    """An upright 8-bit image of mode L or RGB. One that is so already keeps every pixel."""
    if isinstance(source, Image.Image):
        name = getattr(source, "filename", "") or "The image"
        check_size(*source.size, name, max_ratio)
        with _damage_reported(name):
            return _to_eight_bits(ImageOps.exif_transpose(source), name)
    with open_file(source) as stream, _damage_reported(source):
        if starts_as_dicom(stream):
            from recap.core.images.dicom import read_dicom

            return Image.fromarray(read_dicom(stream, source))
        image, _ = _read_header(stream, source, max_ratio)
        return _to_eight_bits(ImageOps.exif_transpose(image), source)


def check_image(path: str | Path) -> None:
    """Raise unless a model could read it, as far as the file's two ends show: cheap enough for a whole data set."""
    with open_file(path) as stream, _damage_reported(path):
        if starts_as_dicom(stream):
            from recap.core.images.dicom import check_dicom

            check_dicom(stream, path)
            return
        image, end_marker = _read_header(stream, path, MAX_RADIOGRAPH_RATIO)
        stream.seek(-len(end_marker), os.SEEK_END)
        if stream.read() != end_marker:
            image.load()  # Cut short, or only padded: decoding tells which.


def open_file(name: str | Path) -> BinaryIO:
    path = Path(name)
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            raise RecapError(f"{path} is a folder. Name an image file.")
        if status.st_size == 0:
            raise RecapError(f"{path} is empty. Copy or export the image again.")
        return path.open("rb")
    except (FileNotFoundError, NotADirectoryError, ValueError):
        raise MissingImageError(f"{path} does not exist. Check the path.") from None
    except OSError as error:
        raise RecapError(f"{path} cannot be read: {error.strerror}.") from None


@contextmanager
def _damage_reported(name: str | Path) -> Iterator[None]:
    try:
        yield
    except _DECODING_ERRORS as error:
        raise RecapError(f"{name} is damaged or cut short ({error}). Copy or export the image again.") from None


def starts_as_dicom(stream: BinaryIO) -> bool:
    start = stream.read(132)
    stream.seek(0)
    return _DICOM.match(start) is not None


def _read_header(stream: BinaryIO, name: str | Path, max_ratio: int) -> tuple[Image.Image, bytes]:
    start = stream.read(8)
    stream.seek(0)
    for signature, decoder, end_marker in _FORMATS:
        if start.startswith(signature):
            image = decoder(stream)
            check_size(*image.size, name, max_ratio)
            return image, end_marker
    raise RecapError(f"{name} is not a PNG, JPEG or DICOM image. Export it as one.")


def _to_eight_bits(image: Image.Image, name: str | Path) -> Image.Image:
    if image.mode in ("L", "RGB"):
        return image
    if image.mode.startswith(("I", "F")):
        values = np.asarray(image)
        if image.mode == "F" or values.min() < 0 or values.max() > 0xFFFF:
            raise RecapError(f"{name} has pixel values with no known range. Convert it to unsigned 8 or 16 bits.")
        return Image.fromarray((values >> (_bits_in_use(values) - 8)).astype(np.uint8))
    mode = "L" if image.mode in ("1", "LA") else "RGB"
    if image.has_transparency_data:
        # What lies around a radiograph is black, as air is.
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return image.convert(mode)


def _bits_in_use(values: np.ndarray) -> int:
    """Detectors give 10 to 15 bits, which exporters store unscaled in 16. Read as 16, such an image is near black."""
    bits = max(8, int(values.max()).bit_length())
    # An 8-bit image widened by 257 or 256 uses the whole range, however dark it is.
    widened = bits < 16 and not ((values % 257).any() and (values % 256).any())
    return 16 if widened else bits
