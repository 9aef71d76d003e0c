"""How large an image may be."""

from pathlib import Path

from recap.core.errors import RecapError

MAX_PIXELS = 64_000_000  # A full-size detector has about 18 million.
MAX_DICOM_BYTES = 1 << 29


def check_size(width: int, height: int, name: str | Path) -> None:
    if not 0 < width * height <= MAX_PIXELS:
        raise RecapError(f"{name} has {width:,} x {height:,} pixels; the limit is {MAX_PIXELS:,} in all. Resize it.")
