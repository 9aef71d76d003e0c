"""Reads one of a user's inputs: a radiograph, or a report."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image

from recap.core.errors import RecapError
from recap.core.files import read_text
from recap.core.images.loading import check_image, load_image
from recap.core.studies.study import MAX_REPORT_CHARACTERS
from recap.core.studies.views import view_in_name
from recap.dicom.files import is_dicom, open_dataset
from recap.dicom.header import Header, read_header
from recap.dicom.kinds import Kind
from recap.dicom.reports import read_report_text
from recap.inference.draft import ImageInput
from recap.inference.intake.request import SourceImage

_HINTS = {
    Kind.REPORT: "Give it as the prior report.",
    Kind.DICOMDIR: "Name the folder that holds it.",
    Kind.FOR_PROCESSING: "Export its FOR PRESENTATION copy.",
    Kind.OTHER_BODY_PART: "If the header is wrong, correct it or export the image as PNG.",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class _InMemoryImage(Header):
    """Stands for an image that is in memory, and has no file."""

    pixels: Image.Image = field(compare=False)


def refusal(header: Header) -> RecapError:
    hint = _HINTS.get(header.kind, "Name a chest radiograph.")
    return RecapError(f"{header.path} is not a chest radiograph to draft from: it is {header.description}. {hint}")


def radiograph_header(source: ImageInput, name: str = "The image") -> Header:
    """`name` is what messages call an image that has no file."""
    if isinstance(source, Image.Image):
        return _InMemoryImage(path=name, pixels=source)
    if not isinstance(source, str | os.PathLike):
        raise RecapError(f"An image must be a path or a PIL image, not a {type(source).__name__}.")
    path = Path(source).expanduser()
    header = read_header(path) if is_dicom(path) else Header(path=str(path), view=view_in_name(path))
    if header.kind is not Kind.RADIOGRAPH:
        raise refusal(header)
    check_image(header.path)
    return header


def read_image(header: Header) -> SourceImage:
    path = Path(header.path)
    pixels = load_image(header.pixels if isinstance(header, _InMemoryImage) else path)
    if not header.is_dicom:
        return SourceImage(path, pixels, header=header)
    with open_dataset(path) as dataset:
        return SourceImage(path, pixels, dataset, header)


def read_report(path: Path) -> tuple[str, Header]:
    """The text of a structured report or a text file, and what else the file says."""
    if path.is_file() and path.stat().st_size and is_dicom(path):
        header = read_header(path)
        if header.kind not in (Kind.REPORT, Kind.OWN_DRAFT):
            raise RecapError(f"{path} is not a report: it is {header.description}. Give a DICOM SR or plain text.")
        return read_report_text(path), header
    text = read_text(path, max_bytes=4 * MAX_REPORT_CHARACTERS)
    if "\0" in text or text.startswith(("%PDF-", "{\\rtf")):
        raise RecapError(f"{path} is not a text file. Save the prior report as plain text.")
    return text, Header(path=str(path))
