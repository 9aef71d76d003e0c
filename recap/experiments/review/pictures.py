"""The radiographs of the pages, as small files that hold pixels and nothing else."""

from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from recap.core.console import progress, warn
from recap.core.errors import RecapError
from recap.core.images.loading import load_image

_FOLDER = "images"
_SIDE = 1024


def write_pictures(paths: Sequence[str], folder: Path) -> dict[str, str]:
    """The address of each that could be read. Files are numbered, since an image's name may hold a patient's."""
    (folder / _FOLDER).mkdir()
    addresses, faults = {}, []
    with progress("Writing images", len(paths)) as advance:
        for number, path in enumerate(paths, 1):
            advance()
            try:
                image = load_image(path)
            except RecapError as error:
                faults.append(error)
                continue
            image.thumbnail((_SIDE, _SIDE), Image.Resampling.LANCZOS)
            image.info.clear()  # Pillow would copy a JPEG's comment.
            addresses[path] = f"{_FOLDER}/{number}.jpg"
            image.save(folder / addresses[path], quality=90)
    if faults:
        warn(f"{len(faults):,} of {len(paths):,} images cannot be shown, and the pages say so. The first: {faults[0]}")
    return addresses
