"""One study to draft, with its history, as read from a user's files."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image

from recap.dicom.header import Header

if TYPE_CHECKING:
    from pydicom import Dataset


@dataclass(frozen=True)
class SourceImage:
    """A radiograph's pixels, with what its file says of it."""

    path: Path
    pixels: Image.Image  # As `load_image` gives them.
    dataset: "Dataset | None" = None  # Without pixel data; None for a PNG or JPEG.
    header: Header = Header(path="")  # noqa: RUF009 (it is frozen)


@dataclass(frozen=True, kw_only=True)
class SourcePrior:
    """An earlier study: its frontal image, its report, or both."""

    image: SourceImage | None = None
    report: str | None = None
    sections: Mapping[str, str] = field(default_factory=dict)  # Of the report, once it is checked.
    days_before: float | None = None
    report_path: Path | None = None
    report_header: Header = Header(path="The prior report")  # noqa: RUF009 (it is frozen)
    found: bool = False  # By its date, not named by the user. If it is wrong, it is left out and not refused.
    reduced: bool = False  # A doubtful half is gone. If the model needs both, the other goes too.


@dataclass(frozen=True, kw_only=True)
class Request:
    """All that one draft is made from."""

    image: SourceImage  # The frontal view.
    lateral: SourceImage | None = None
    priors: tuple[SourcePrior, ...] = ()  # The latest first.
    warnings: tuple[str, ...] = ()  # They hold no patient name and no report text.
    force: bool = False  # Draft even a picture that is refused as no frontal chest radiograph.
