"""What size and shape an image may have."""

from pathlib import Path

from recap.core.errors import RecapError

MAX_PIXELS = 64_000_000  # A full-size detector has about 18 million.
MAX_DICOM_BYTES = 1 << 29
MIN_SIDE = 4
# Of the longer side to the shorter. A chest is nearly square, and a stitched whole leg reaches about 4.
MAX_RADIOGRAPH_RATIO = 5
MAX_PICTURE_RATIO = 100  # For what is only shown.


def check_size(width: int, height: int, name: str | Path, max_ratio: int = MAX_RADIOGRAPH_RATIO) -> None:
    has = f"{name} has {width:,} x {height:,} pixels"
    if width * height > MAX_PIXELS:
        raise RecapError(f"{has}; the limit is {MAX_PIXELS:,} in all. Resize it.")
    if max(width, height) > max_ratio * min(width, height):
        raise RecapError(f"{has}, which is too narrow for a radiograph. Export the whole image.")
    if min(width, height) < MIN_SIDE:
        raise RecapError(f"{has}, which is too few for a radiograph. Export it at its full size.")
