"""What can be planted in a phantom patient."""

from dataclasses import dataclass
from enum import StrEnum

from recap.core.studies.observations import FINDINGS, NO_FINDING

SIDES = ("left", "right")
_SEVERITIES = ("mild", "moderate", "severe")
_EXTENTS = ("small", "moderate", "large")

LESION_DIAMETERS_CM = (2.5, 3.5, 4.5)


@dataclass(frozen=True, slots=True)
class Kind:
    sided: bool = True
    sizes: tuple[str, ...] = ()  # Three words, smallest first, or none.
    natures: tuple[str, ...] = ()  # Named in reports and never drawn, so that only the prior report tells them.
    transience: float = 1.0  # Scales the chance of resolving, and so that of appearing.


# In the order in which reports describe them.
KINDS = {
    "Support Devices": Kind(natures=("dialysis", "infusion", "apheresis")),
    "Cardiomegaly": Kind(sided=False, sizes=_SEVERITIES, transience=0.5),
    "Edema": Kind(sided=False, sizes=_SEVERITIES, natures=("cardiogenic", "noncardiogenic")),
    "Consolidation": Kind(sizes=_EXTENTS),
    "Atelectasis": Kind(sizes=_SEVERITIES),
    "Lung Lesion": Kind(sizes=_EXTENTS, natures=("benign", "malignant", "metastatic"), transience=0.5),
    "Pleural Effusion": Kind(sizes=_EXTENTS),
    "Pneumothorax": Kind(sizes=_EXTENTS, natures=("spontaneous", "iatrogenic")),
    "Fracture": Kind(natures=("traumatic", "pathologic"), transience=0.6),
}

PHANTOM_FINDINGS = tuple(finding for finding in FINDINGS if finding in KINDS or finding == NO_FINDING)


class Change(StrEnum):
    NEW = "new"
    INCREASED = "increased"
    DECREASED = "decreased"
    UNCHANGED = "unchanged"
    RESOLVED = "resolved"


@dataclass(frozen=True, slots=True, kw_only=True)
class Planted:
    """One finding at one visit. A resolved one keeps the attributes that it last had."""

    finding: str
    side: str | None  # The patient's.
    grade: int | None  # 0 to 2.
    nature: str | None
    offset: tuple[float, float]  # From its typical place, outwards and downwards, each within ±1.
    contrast: float  # Up to 1. Some findings are faint, as real ones are.
    change: Change | None  # None at a first visit.

    @property
    def present(self) -> bool:
        return self.change is not Change.RESOLVED

    @property
    def size(self) -> str | None:
        return None if self.grade is None else KINDS[self.finding].sizes[self.grade]
