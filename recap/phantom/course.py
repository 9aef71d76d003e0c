"""The course of disease: how findings appear, grow, shrink, persist and resolve from visit to visit."""

from dataclasses import dataclass, replace

from numpy.random import Generator

from recap.phantom.chance import pick
from recap.phantom.findings import KINDS, SIDES, Change, Planted

_FIRST_VISIT_PREVALENCE = 0.18
_FAINTEST = 0.45  # The lowest contrast of a finding: the main control of how hard the images are.
MAX_FINDINGS = 4  # At one visit, resolved ones included: it bounds the length of a report.


@dataclass(frozen=True, slots=True)
class _Trend:
    """The chances of each change. A patient's findings tend to move together, but need not."""

    appear: float
    resolve: float
    grow: float
    shrink: float


_TRENDS = (
    _Trend(appear=0.16, resolve=0.08, grow=0.75, shrink=0.10),
    _Trend(appear=0.04, resolve=0.12, grow=0.20, shrink=0.20),
    _Trend(appear=0.03, resolve=0.45, grow=0.10, shrink=0.80),
)


def _plant(finding: str, change: Change | None, rng: Generator) -> Planted:
    kind = KINDS[finding]
    return Planted(
        finding=finding,
        side=pick(rng, SIDES) if kind.sided else None,
        grade=pick(rng, range(3)) if kind.sizes else None,
        nature=pick(rng, kind.natures) if kind.natures else None,
        offset=(rng.uniform(-1, 1), rng.uniform(-1, 1)),
        contrast=rng.uniform(_FAINTEST, 1),
        change=change,
    )


def _evolve(before: Planted, trend: _Trend, rng: Generator) -> Planted:
    if rng.random() < trend.resolve * KINDS[before.finding].transience:
        return replace(before, change=Change.RESOLVED)
    if before.grade is not None:
        step = pick(rng, (1, -1, 0), (trend.grow, trend.shrink, 1 - trend.grow - trend.shrink))
        reachable = [grade for grade in range(3) if (grade - before.grade) * step > 0]
        if reachable:
            return replace(
                before, grade=pick(rng, reachable), change=Change.INCREASED if step > 0 else Change.DECREASED
            )
    return replace(before, change=Change.UNCHANGED)


def _with_onsets(carried: list[Planted], onsets: list[Planted], rng: Generator) -> tuple[Planted, ...]:
    while len(carried) + len(onsets) > MAX_FINDINGS:
        onsets.remove(pick(rng, onsets))
    by_finding = {planted.finding: planted for planted in carried + onsets}
    return tuple(by_finding[finding] for finding in KINDS if finding in by_finding)


def first_findings(rng: Generator) -> tuple[Planted, ...]:
    onsets = [_plant(finding, None, rng) for finding in KINDS if rng.random() < _FIRST_VISIT_PREVALENCE]
    return _with_onsets([], onsets, rng)


def next_findings(prior: tuple[Planted, ...], rng: Generator) -> tuple[Planted, ...]:
    trend = pick(rng, _TRENDS)
    carried = [_evolve(planted, trend, rng) for planted in prior if planted.present]
    taken = {planted.finding for planted in carried}
    onsets = [
        _plant(finding, Change.NEW, rng)
        for finding, kind in KINDS.items()
        if finding not in taken and rng.random() < trend.appear * kind.transience
    ]
    return _with_onsets(carried, onsets, rng)
