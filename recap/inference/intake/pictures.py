"""What an image's pixels, and its stated view, say against it."""

import numpy as np
from PIL import Image

from recap.core.studies.study import View
from recap.inference.intake.request import SourceImage

# In levels of 255, on a thumbnail.
_LEAST_CONTRAST = 8
_MOST_COLOUR = 40
# Recompressed or halved, a radiograph stays above this. Different ones of one patient stay below 0.98.
_SAME_PICTURE = 0.998


def picture_fault(image: SourceImage, *, frontal: bool = True) -> tuple[str, str] | None:
    """Why the image is no chest radiograph to read, in words that complete "The image ...", and a hint."""
    if frontal and image.header.view is View.LATERAL:
        source = "header" if image.header.is_dicom else "name"
        return f"is a lateral view by its {source}", f"Give the frontal view, or correct the {source} if it is wrong."
    small = _thumbnail(image)
    # Percentiles, so that a marker burnt into an empty plate does not count as content.
    darkest, brightest = np.percentile(small.mean(axis=2), (2, 98))
    if brightest - darkest < _LEAST_CONTRAST:
        return "is blank, or nearly so", "Export the radiograph again."
    if np.ptp(small, axis=2).mean() > _MOST_COLOUR:
        return "is in colour", "Give a radiograph, in greyscale and without overlays."
    return None


def is_same_picture(one: SourceImage, other: SourceImage) -> bool:
    """Whatever its format, size, brightness or contrast. A blank one is like no other."""
    with np.errstate(invalid="ignore"):
        return bool(
            np.corrcoef([_thumbnail(image).mean(axis=2).ravel() for image in (one, other)])[0, 1] > _SAME_PICTURE
        )


def _thumbnail(image: SourceImage) -> np.ndarray:
    return np.asarray(image.pixels.resize((64, 64), Image.Resampling.BOX).convert("RGB"), np.float32)
