"""Corrections as people type them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

from recap.core.errors import RecapError, unknown_name
from recap.core.studies.observations import FINDINGS, NO_FINDING, SUPPORT_DEVICES, Progression, in_order

if TYPE_CHECKING:
    from stage2.decoding.corrections import Corrections

Meaning = TypeVar("Meaning")

_STATUSES = {"positive": True, "negative": False, "unmentioned": None}
_AS_SHOWN = {"present": True, "absent": False}  # As the page, the SR and the FHIR report say it.
_CHANGES = {"stable": Progression.STABLE, **{str(change).lower(): change for change in Progression}}
_FINDINGS = {finding: finding for finding in FINDINGS}


def _look_up(kind: str, text: object, known: Mapping[str, Meaning]) -> Meaning:
    """Whatever the letter case, and with a hyphen or an underscore for a space."""
    wanted = " ".join(re.split(r"[\s_-]+", str(text).strip().lower()))
    for name, meaning in known.items():
        if name.lower() == wanted:
            return meaning
    raise unknown_name(kind, str(text), known)


def _by_finding(given: Mapping[str, str], kind: str, known: Mapping[str, Meaning]) -> dict[str, Meaning]:
    parsed: dict[str, Meaning] = {}
    for name, value in given.items():
        finding, meaning = _look_up("finding", name, _FINDINGS), _look_up(kind, value, known)
        if parsed.setdefault(finding, meaning) != meaning:
            raise RecapError(f"{finding} is given more than one {kind}. Keep one.")
    return parsed


def split_observations(typed: Sequence[str]) -> dict[str, str] | None:
    """FINDING=STATUS, as the command and the API take it."""
    return _split(typed, "Pleural Effusion=positive") or None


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


def parse_corrections(
    observations: Mapping[str, str] | None, progressions: Sequence[str] | Mapping[str, str] | None
) -> "Corrections":
    from stage2.decoding.corrections import Corrections

    if not isinstance(observations, Mapping | None):
        raise RecapError("observations must map findings to statuses, as in {'Pleural Effusion': 'positive'}.")
    states = _by_finding(observations or {}, "status", _STATUSES | _AS_SHOWN)
    diseases = [finding for finding, state in states.items() if state and finding not in (NO_FINDING, SUPPORT_DEVICES)]
    if states.get(NO_FINDING) and diseases:
        raise RecapError(f"No Finding and {diseases[0]} cannot both be positive. Keep one.")
    if isinstance(progressions, Mapping):
        changes: dict[str, Progression | None] = _by_finding(progressions, "progression", {**_CHANGES, "none": None})
        if NO_FINDING in changes:
            raise RecapError("No Finding has no progression. Set that of a finding, or of the whole study.")
        return Corrections(states, None, changes)
    if progressions is None:
        return Corrections(states)
    if not isinstance(progressions, Iterable):
        raise RecapError("progressions must list changes, as in ['worse'], or map findings to theirs.")
    names = [progressions] if isinstance(progressions, str) else progressions
    return Corrections(states, in_order(_look_up("progression", name, _CHANGES) for name in names))
