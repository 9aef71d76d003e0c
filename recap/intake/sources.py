"""Reads one of a user's files: a radiograph, or a report."""

from pathlib import Path

import numpy as np
from PIL import Image

from recap.core.dicom.files import is_dicom, open_dataset
from recap.core.dicom.header import Header, read_header
from recap.core.dicom.kinds import Kind
from recap.core.dicom.reports import read_report_text
from recap.core.errors import RecapError
from recap.core.files import read_text
from recap.core.images.loading import load_image
from recap.core.readers.personal.identifiers import Identifiers
from recap.core.readers.personal.scrubbing import scrub_report
from recap.core.studies.study import View
from recap.intake.request import SourceImage
from recap.intake.sections import without_context
from recap.pipeline import MAX_REPORT_CHARACTERS

_CURES = {
    Kind.REPORT: "Give it as the prior report.",
    Kind.DICOMDIR: "Name the folder that holds it.",
    Kind.FOR_PROCESSING: "Export its FOR PRESENTATION copy.",
    Kind.OTHER_BODY_PART: "If the header is wrong, correct it or export the image as PNG.",
}
# In levels of 255, on a thumbnail.
_LEAST_CONTRAST = 8
_MOST_COLOUR = 40


def header_of(path: Path) -> Header:
    return read_header(path) if is_dicom(path) else Header(path=str(path))


def refusal(header: Header) -> RecapError:
    cure = _CURES.get(header.kind, "Name a chest radiograph.")
    return RecapError(f"{header.path} is not a chest radiograph to draft from: it is {header.description}. {cure}")


def radiograph_header(path: Path) -> Header:
    if (header := header_of(path)).kind is not Kind.RADIOGRAPH:
        raise refusal(header)
    return header


def read_image(header: Header) -> SourceImage:
    path = Path(header.path)
    pixels = load_image(path)
    if not header.is_dicom:
        return SourceImage(path, pixels)
    with open_dataset(path) as dataset:
        return SourceImage(path, pixels, dataset)


def image_warnings(image: SourceImage, header: Header, role: str) -> list[str]:
    """`role` is how a message calls the image; a file's name may hold the patient's."""
    small = np.asarray(image.pixels.resize((64, 64), Image.Resampling.BOX).convert("RGB"), np.float32)
    # Percentiles, so that a marker burnt into an empty plate does not count as content.
    darkest, brightest = np.percentile(small.mean(axis=2), (2, 98))
    faults = {
        "is a lateral view, and the model expects a frontal one": header.view is View.LATERAL,
        "is blank, or nearly so": brightest - darkest < _LEAST_CONTRAST,
        "is in colour, and may not be a radiograph": np.ptp(small, axis=2).mean() > _MOST_COLOUR,
    }
    return [f"The {role} {fault}." for fault, present in faults.items() if present]


def read_report(path: Path, known: Identifiers | None = None) -> tuple[str, Header]:
    """The text of a structured report or a text file, and what else the file says."""
    if path.is_file() and path.stat().st_size and is_dicom(path):
        header = read_header(path)
        if header.kind not in (Kind.REPORT, Kind.OWN_DRAFT):
            raise RecapError(f"{path} is not a report: it is {header.description}. Give a DICOM SR or plain text.")
        text = read_report_text(path)
    else:
        header, text = Header(path=str(path)), read_text(path, max_bytes=4 * MAX_REPORT_CHARACTERS)
        if "\0" in text or text.startswith(("%PDF-", "{\\rtf")):
            raise RecapError(f"{path} is not a text file. Save the prior report as plain text.")
    return report_body(text, str(path), header.identifiers | (known or Identifiers())), header


def report_body(text: str, name: str, known: Identifiers) -> str:
    """Scrubbed as the reports of a hospital's corpus are, so that the model reads what it was trained on."""
    if len(text) > MAX_REPORT_CHARACTERS:
        raise RecapError(f"{name} has {len(text):,} characters; the limit is {MAX_REPORT_CHARACTERS:,}.")
    if not text.strip():
        raise RecapError(f"{name} is empty. Give the prior report's text, or leave the prior study out.")
    if not (text := scrub_report(text, known)):
        raise RecapError(f"{name} holds only names, dates or a signature. Give the prior report's findings.")
    return without_context(text)
