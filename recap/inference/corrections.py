"""Corrections as people type them."""

from collections.abc import Container, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from recap.core.errors import Meaning, RecapError, look_up
from recap.core.studies.observations import (
    FINDINGS,
    NO_FINDING,
    PROGRESSION_NAMES,
    SUPPORT_DEVICES,
    Progression,
    in_order,
)
from recap.reports.details import SIZES, DetailKind
from recap.reports.laterality import NO_LATERALITY

if TYPE_CHECKING:
    from stage2.decoding.corrections import Corrections

_STATUSES = {"positive": True, "negative": False, "unmentioned": None}
_AS_SHOWN = {"present": True, "absent": False}  # As the page, the SR and the FHIR report say it.
_SIDES = {"left": ("left",), "right": ("right",), "both": ("left", "right"), "bilateral": ("left", "right"), "none": ()}
_SIZES: dict[str, tuple[str, ...]] = {
    **{size: (size,) for size in SIZES},
    "small": SIZES[:1],
    "large": SIZES[2:],
    "none": (),
}
_UNSIZED = (SUPPORT_DEVICES, NO_FINDING)
_FINDINGS = {finding: finding for finding in FINDINGS}


def _by_finding(given: Mapping[str, str], kind: str, known: Mapping[str, Meaning]) -> dict[str, Meaning]:
    parsed: dict[str, Meaning] = {}
    for name, value in given.items():
        finding, meaning = look_up("finding", name, _FINDINGS), look_up(kind, value, known)
        if parsed.setdefault(finding, meaning) != meaning:
            raise RecapError(f"{finding} is given more than one {kind}. Keep one.")
    return parsed


def split_observations(typed: Sequence[str]) -> dict[str, str] | None:
    """FINDING=STATUS, as the command and the API take it."""
    return _split(typed, "Pleural Effusion=positive") or None


def split_details(typed: Sequence[str], example: str) -> dict[str, str] | None:
    """FINDING=SIDE or FINDING=SIZE, of which `example` is a value."""
    return _split(typed, f"Pleural Effusion={example}") or None


def split_progressions(typed: Sequence[str]) -> Sequence[str] | dict[str, str] | None:
    """CHANGE, or FINDING=CHANGE."""
    by_finding = ["=" in value for value in typed]
    if any(by_finding) and not all(by_finding):
        raise RecapError("Set either the whole study's progression or each finding's, not both.")
    return _split(typed, "Edema=better") if any(by_finding) else typed or None


def _split(typed: Sequence[str], example: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for value in typed:
        finding, _, setting = map(str.strip, value.partition("="))
        if not (finding and setting):
            raise RecapError(f'The correction {value!r} lacks a finding or its value. Write "{example}".')
        if pairs.setdefault(finding, setting).lower() != setting.lower():
            raise RecapError(f"{finding} is corrected twice. Give one value.")
    return pairs


def _details(
    states: Mapping[str, bool | None], sides: Mapping[str, str] | None, sizes: Mapping[str, str] | None
) -> dict[tuple[str, DetailKind], tuple[str, ...]]:
    details: dict[tuple[str, DetailKind], tuple[str, ...]] = {}
    kinds: list[tuple[DetailKind, Mapping[str, str] | None, Mapping[str, tuple[str, ...]], Container[str]]] = [
        ("side", sides, _SIDES, NO_LATERALITY),
        ("size", sizes, _SIZES, _UNSIZED),
    ]
    for kind, given, known, without in kinds:
        if not isinstance(given, Mapping | None):
            raise RecapError(f"{kind}s must map findings to theirs, as in {{'Atelectasis': '{next(iter(known))}'}}.")
        for finding, values in _by_finding(given or {}, kind, known).items():
            if values and finding in without:
                raise RecapError(f"{finding} has no {kind}. Leave it out.")
            if values and not states.get(finding, not states.get(NO_FINDING) or finding == SUPPORT_DEVICES):
                raise RecapError(f"{finding} is given a {kind}, but is also set as not present. Keep one.")
            details[finding, kind] = values
    return details


def parse_corrections(
    observations: Mapping[str, str] | None,
    progressions: Sequence[str] | Mapping[str, str] | None,
    sides: Mapping[str, str] | None = None,
    sizes: Mapping[str, str] | None = None,
) -> "Corrections":
    from stage2.decoding.corrections import Corrections

    if not isinstance(observations, Mapping | None):
        raise RecapError("observations must map findings to statuses, as in {'Pleural Effusion': 'positive'}.")
    states = _by_finding(observations or {}, "status", _STATUSES | _AS_SHOWN)
    diseases = [finding for finding, state in states.items() if state and finding not in (NO_FINDING, SUPPORT_DEVICES)]
    if states.get(NO_FINDING) and diseases:
        raise RecapError(f"No Finding and {diseases[0]} cannot both be positive. Keep one.")
    details = _details(states, sides, sizes)
    if isinstance(progressions, Mapping):
        changes: dict[str, Progression | None] = _by_finding(
            progressions, "progression", {**PROGRESSION_NAMES, "none": None}
        )
        if NO_FINDING in changes:
            raise RecapError("No Finding has no progression. Set that of a finding, or of the whole study.")
        return Corrections(states, None, changes, details)
    if progressions is None:
        return Corrections(states, details=details)
    if not isinstance(progressions, Iterable):
        raise RecapError("progressions must list changes, as in ['worse'], or map findings to theirs.")
    names = [progressions] if isinstance(progressions, str) else progressions
    return Corrections(
        states, in_order(look_up("progression", name, PROGRESSION_NAMES) for name in names), details=details
    )
