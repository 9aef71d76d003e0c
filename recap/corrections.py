"""Corrections as people type them."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

from recap.core.errors import RecapError, unknown_name
from recap.core.studies.observations import FINDINGS, NO_FINDING, SUPPORT_DEVICES, Progression, in_order

if TYPE_CHECKING:
    from stage2.corrections import Corrections

Meaning = TypeVar("Meaning")

_STATUSES = {"positive": True, "negative": False, "unmentioned": None}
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


def parse_corrections(
    observations: Mapping[str, str] | None, progressions: Sequence[str] | Mapping[str, str] | None
) -> "Corrections":
    from stage2.corrections import Corrections

    if not isinstance(observations, Mapping | None):
        raise RecapError("observations must map findings to statuses, as in {'Pleural Effusion': 'positive'}.")
    states = _by_finding(observations or {}, "status", _STATUSES)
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
    names = [progressions] if isinstance(progressions, str) else progressions
    return Corrections(states, in_order(_look_up("progression", name, _CHANGES) for name in names))
