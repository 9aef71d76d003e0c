"""The 14 findings, their labels, and the three progressions."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

# CheXbert's order, which checkpoints and token ids depend on.
FINDINGS = (
    "Enlarged Cardiomediastinum",
    "Cardiomegaly",
    "Lung Opacity",
    "Lung Lesion",
    "Edema",
    "Consolidation",
    "Pneumonia",
    "Atelectasis",
    "Pneumothorax",
    "Pleural Effusion",
    "Pleural Other",
    "Fracture",
    "Support Devices",
    "No Finding",
)
NO_FINDING = FINDINGS[-1]
SUPPORT_DEVICES = FINDINGS[-2]

POSITIVE, NEGATIVE, UNCERTAIN = 1, 0, -1

# One CheXpert value per finding, in the order of FINDINGS. None means that the report does not mention it.
Labels = tuple[int | None, ...]


class Progression(StrEnum):
    """The change since the prior study. Values and order are those of the original's files and checkpoints."""

    BETTER = "Better"
    WORSE = "Worse"
    STABLE = "No status change"


PROGRESSIONS = tuple(Progression)
PROGRESSION_NAMES = {"stable": Progression.STABLE, **{str(change).lower(): change for change in Progression}}


@dataclass(frozen=True, slots=True)
class Observation:
    """A finding that a report mentions, as present (or uncertain) or as absent."""

    finding: str
    positive: bool

    def __str__(self) -> str:
        return f"{self.finding}:{'Positive' if self.positive else 'Negative'}"


OBSERVATIONS = tuple(Observation(finding, positive) for finding in FINDINGS for positive in (True, False))


def observations_of(labels: Labels) -> tuple[Observation, ...]:
    """Section 2.2: uncertain counts as positive and blanks are dropped, but No Finding is always observed."""
    return tuple(
        OBSERVATIONS[2 * index + (label not in (POSITIVE, UNCERTAIN))]
        for index, label in enumerate(labels)
        if label is not None or FINDINGS[index] == NO_FINDING
    )


def in_order(progressions: Iterable[Progression]) -> tuple[Progression, ...]:
    """Each progression once, in the order of PROGRESSIONS."""
    present = set(progressions)
    return tuple(progression for progression in PROGRESSIONS if progression in present)
