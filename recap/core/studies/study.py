"""One examination: its images, its report, and what is known of both."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from recap.core.studies.observations import FINDINGS, Labels, Progression

SPLITS = ("train", "val", "test")
MAX_REPORT_CHARACTERS = 20_000


class View(StrEnum):
    """A radiograph's projection."""

    PA = "PA"
    AP = "AP"
    FRONTAL = "frontal"  # The source does not say whether PA or AP.
    LATERAL = "lateral"
    UNKNOWN = "unknown"


@dataclass(frozen=True, slots=True)
class StudyImage:
    """One radiograph of a study."""

    path: str  # Absolute.
    view: View = View.UNKNOWN


@dataclass(frozen=True, slots=True)
class Box:
    """Where a finding is in the frontal image, in shares of its width and height from the top left corner."""

    finding: str
    left: float
    top: float
    right: float
    bottom: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Study:
    """One examination. In a corpus of labels alone, its report is empty."""

    id: str
    patient_id: str
    split: str
    images: tuple[StudyImage, ...]  # Never empty. The frontal view is first.
    report: str  # The target, raw: cleaning belongs to the model and to the protocol.
    sections: Mapping[str, str] = field(default_factory=dict)  # Raw, by lower-case name.
    time: str | None = None  # ISO 8601, as precise as the source.
    order: float | None = None  # Position among the patient's studies, where the source gives that.
    prior_id: str | None = None
    prior_only: bool = False  # Serves as another study's history; never trained on or scored.
    labels: Labels = (None,) * len(FINDINGS)
    progressions: tuple[Progression, ...] = ()  # Of the whole study, against its prior.
    finding_progressions: Mapping[str, Progression] = field(default_factory=dict)  # Where known.
    # A label table's values, for findings of any name. One that is missing is unknown, not absent.
    finding_labels: Mapping[str, int] = field(default_factory=dict)
    boxes: tuple[Box, ...] = ()
    extra: Mapping[str, str] = field(default_factory=dict)  # The source's other columns.

    @property
    def indication(self) -> str:
        """The reason for the examination, and the clinical history."""
        return " ".join(filter(None, map(self.sections.get, ("indication", "history"))))

    @property
    def impression(self) -> str:
        return self.sections.get("impression", "")

    @property
    def image(self) -> str:
        return self.images[0].path

    @property
    def lateral(self) -> str | None:
        """Where a source names no views, as R2Gen's does not, the second image."""
        others = self.images[1:]
        named = (image.path for image in others if image.view is View.LATERAL)
        return next(named, others[0].path if others and others[0].view is View.UNKNOWN else None)
