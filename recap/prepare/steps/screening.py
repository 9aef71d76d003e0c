"""What makes a record unusable: its report or its images."""

import re
from collections.abc import Mapping
from pathlib import Path

from recap.core.console import progress
from recap.core.errors import RecapError
from recap.core.images.loading import MissingImageError, check_image
from recap.core.studies.corpus import Exclusion
from recap.core.studies.study import MAX_REPORT_CHARACTERS, StudyImage
from recap.prepare.records import Record
from recap.reports.sections import prior_text

_WORD = re.compile(r"[^\W_]")


def report_fault(record: Record) -> Exclusion | None:
    if record.fault:
        return Exclusion(record.id, record.fault, record.origin)
    if len(record.report) > MAX_REPORT_CHARACTERS:
        return Exclusion(record.id, f"report over {MAX_REPORT_CHARACTERS:,} characters", record.origin)
    if _WORD.search(record.report):
        return None
    elsewhere = any(map(_WORD.search, record.sections.values()))
    return Exclusion(record.id, "empty target section (see --sections)" if elsewhere else "empty report", record.origin)


def text_as_prior(record: Record) -> str | None:
    """The target if it has one, else another section that describes the image."""
    text = next(filter(_WORD.search, (record.report, prior_text(record.sections))), None)
    return text if text and len(text) <= MAX_REPORT_CHARACTERS else None


def check_images(records: Mapping[str, Record], folder: Path) -> tuple[list[Exclusion], list[Exclusion]]:
    """The studies whose first image is unusable, and the later images that the others have lost."""
    imageless, lost = [], []
    with progress("Checking images", len(records)) as advance:
        for record in records.values():
            advance()
            if fault := _image_fault(record.images[0]) if record.images else ("image missing", record.origin):
                imageless.append(Exclusion(record.id, *fault))
                continue
            faults = {image: fault for image in record.images[1:] if (fault := _image_fault(image))}
            lost += [Exclusion(record.id, f"later {reason} (study kept)", why) for reason, why in faults.values()]
            record.images = tuple(image for image in record.images if image not in faults)
    if records and len(imageless) == len(records):
        raise RecapError(
            f"None of the {len(records):,} studies has a readable image in {folder}. The first: {imageless[0].reason}: "
            f"{imageless[0].detail.removesuffix('.')}. Name the folder that image paths start from with --images."
        )
    return imageless, lost


def _image_fault(image: StudyImage) -> tuple[str, str] | None:
    try:
        check_image(image.path)
    except MissingImageError:
        return "image missing", image.path
    except RecapError as error:
        return "image unreadable", str(error)
    return None
