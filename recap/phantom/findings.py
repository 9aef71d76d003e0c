"""The disease model: the findings that can be planted, and the Markov chain by which they change between visits."""

from dataclasses import dataclass, replace
from enum import StrEnum

from numpy.random import Generator

from recap.core.studies.observations import FINDINGS, NO_FINDING
from recap.phantom.sampling import pick

SIDES = ("left", "right")
_SEVERITIES = ("mild", "moderate", "severe")
_EXTENTS = ("small", "moderate", "large")
LESION_DIAMETERS_CM = (2.5, 3.5, 4.5)
_FIRST_VISIT_PREVALENCE = 0.18
_MIN_CONTRAST = 0.45  # The lowest contrast of a finding: the main control of how hard the images are.
_MAX_FINDINGS = 4  # At one visit, resolved ones included: it bounds the length of a report.


@dataclass(frozen=True, slots=True)
class FindingType:
    """The attributes that one of the observations can take."""

    sided: bool = True
    sizes: tuple[str, ...] = ()  # Three words, smallest first, or none.
    natures: tuple[str, ...] = ()  # Named in reports and never drawn, so that only the prior report tells them.
    transience: float = 1.0  # Scales the probability of resolving, and so that of appearing.


# In the order in which reports describe them.
FINDING_TYPES = {
    "Support Devices": FindingType(natures=("dialysis", "infusion", "apheresis")),
    "Cardiomegaly": FindingType(sided=False, sizes=_SEVERITIES, transience=0.5),
    "Edema": FindingType(sided=False, sizes=_SEVERITIES, natures=("cardiogenic", "noncardiogenic")),
    "Consolidation": FindingType(sizes=_EXTENTS),
    "Atelectasis": FindingType(sizes=_SEVERITIES),
    "Lung Lesion": FindingType(sizes=_EXTENTS, natures=("benign", "malignant", "metastatic"), transience=0.5),
    "Pleural Effusion": FindingType(sizes=_EXTENTS),
    "Pneumothorax": FindingType(sizes=_EXTENTS, natures=("spontaneous", "iatrogenic")),
    "Fracture": FindingType(natures=("traumatic", "pathologic"), transience=0.6),
}

PHANTOM_FINDINGS = tuple(finding for finding in FINDINGS if finding in FINDING_TYPES or finding == NO_FINDING)


class Change(StrEnum):
    """What a finding has done since the prior visit."""

    NEW = "new"
    INCREASED = "increased"
    DECREASED = "decreased"
    UNCHANGED = "unchanged"
    RESOLVED = "resolved"


@dataclass(frozen=True, slots=True, kw_only=True)
class PlantedFinding:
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
        return None if self.grade is None else FINDING_TYPES[self.finding].sizes[self.grade]


@dataclass(frozen=True, slots=True)
class _Trend:
    """Transition probabilities. A patient's findings tend to move together, but need not."""

    appear: float
    resolve: float
    grow: float
    shrink: float


_TRENDS = (
    _Trend(appear=0.16, resolve=0.08, grow=0.75, shrink=0.10),
    _Trend(appear=0.04, resolve=0.12, grow=0.20, shrink=0.20),
    _Trend(appear=0.03, resolve=0.45, grow=0.10, shrink=0.80),
)


def _plant(finding: str, change: Change | None, rng: Generator) -> PlantedFinding:
    kind = FINDING_TYPES[finding]
    return PlantedFinding(
        finding=finding,
        side=pick(rng, SIDES) if kind.sided else None,
        grade=pick(rng, range(3)) if kind.sizes else None,
        nature=pick(rng, kind.natures) if kind.natures else None,
        offset=(rng.uniform(-1, 1), rng.uniform(-1, 1)),
        contrast=rng.uniform(_MIN_CONTRAST, 1),
        change=change,
    )


def _evolve(before: PlantedFinding, trend: _Trend, rng: Generator) -> PlantedFinding:
    if rng.random() < trend.resolve * FINDING_TYPES[before.finding].transience:
        return replace(before, change=Change.RESOLVED)
    if before.grade is not None:
        step = pick(rng, (1, -1, 0), (trend.grow, trend.shrink, 1 - trend.grow - trend.shrink))
        reachable = [grade for grade in range(3) if (grade - before.grade) * step > 0]
        if reachable:
            return replace(
                before, grade=pick(rng, reachable), change=Change.INCREASED if step > 0 else Change.DECREASED
            )
    return replace(before, change=Change.UNCHANGED)


def _with_onsets(
    carried: list[PlantedFinding], onsets: list[PlantedFinding], rng: Generator
) -> tuple[PlantedFinding, ...]:
    while len(carried) + len(onsets) > _MAX_FINDINGS:
        onsets.remove(pick(rng, onsets))
    by_finding = {planted.finding: planted for planted in carried + onsets}
    return tuple(by_finding[finding] for finding in FINDING_TYPES if finding in by_finding)


def first_findings(rng: Generator) -> tuple[PlantedFinding, ...]:
    onsets = [_plant(finding, None, rng) for finding in FINDING_TYPES if rng.random() < _FIRST_VISIT_PREVALENCE]
    return _with_onsets([], onsets, rng)


def next_findings(prior: tuple[PlantedFinding, ...], rng: Generator) -> tuple[PlantedFinding, ...]:
    trend = pick(rng, _TRENDS)
    carried = [_evolve(planted, trend, rng) for planted in prior if planted.present]
    taken = {planted.finding for planted in carried}
    onsets = [
        _plant(finding, Change.NEW, rng)
        for finding, kind in FINDING_TYPES.items()
        if finding not in taken and rng.random() < trend.appear * kind.transience
    ]
    return _with_onsets(carried, onsets, rng)
