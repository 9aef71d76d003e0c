"""Subgroup analysis (`recap score --by`): sensitivity and precision in each slice of the studies."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from recap.core.studies.observations import NO_FINDING
from recap.metrics.proportions import Proportion, clustered_proportion
from recap.metrics.statistics import Statistics

_NO_VALUE = "(no value)"
_MAX_NAME_WIDTH = 40


@dataclass(frozen=True, slots=True)
class Rates:
    """How the drafts' positives agree with the references'."""

    sensitivity: Proportion  # Of the references' positives, those that the drafts have.
    precision: Proportion  # Of the drafts' positives, those that the references have.


@dataclass(frozen=True, slots=True)
class Slice:
    """The studies that share one value of a column."""

    value: str | None  # None for the studies that have none.
    studies: int
    patients: int
    overall: Rates  # Pooled over the findings, without No Finding: on normal studies it would drown the rest.
    per_finding: dict[str, Rates]


def score_slices(statistics: Statistics, groups: Mapping[str, str | None]) -> list[Slice]:
    """`groups` gives each study's value. In their natural order, and those without one last."""
    values = [groups[study] for study in statistics.ids]
    return [
        _score(statistics.select(np.array([each == value for each in values]), "slice"), value)
        for value in sorted(set(values), key=_natural_order)
    ]


def _natural_order(value: str | None) -> tuple[bool, list[str], str]:
    parts = re.split(r"([0-9]+)", (value or "").casefold())
    return value is None, [part.zfill(20) if index % 2 else part for index, part in enumerate(parts)], value or ""


def _score(statistics: Statistics, value: str | None) -> Slice:
    patients, patient_of = np.unique(statistics.arrays["patient"][:, 0], return_inverse=True)
    drafted, expected = statistics.arrays["drafted"], statistics.arrays["expected"]

    def rates(columns: Sequence[int]) -> Rates:
        agreed, in_references, in_drafts = (
            np.bincount(patient_of, weights=counts[:, columns].sum(axis=1))
            for counts in (drafted * expected, expected, drafted)
        )
        return Rates(clustered_proportion(agreed, in_references), clustered_proportion(agreed, in_drafts))

    abnormal = [index for index, finding in enumerate(statistics.findings) if finding != NO_FINDING]
    per_finding = {finding: rates([index]) for index, finding in enumerate(statistics.findings)}
    return Slice(value, len(statistics), len(patients), rates(abnormal), per_finding)


def describe_slices(column: str, slices: Sequence[Slice]) -> str:
    """A block for each finding, so that its slices stand next to each other."""
    names = [_NO_VALUE if each.value is None else _printable(each.value) for each in slices]
    width = min(_MAX_NAME_WIDTH, max(24, *map(len, names))) + 2

    def line(name: str, sensitivity: str, precision: str, tail: str = "") -> str:
        return f"{name:<{width + 1}} {sensitivity:<34} {precision:<34}{tail}".rstrip()

    def row(name: str, rates: Rates, tail: str = "") -> str:
        return line(f"  {name}", _proportion(rates.sensitivity), _proportion(rates.precision), tail)

    lines = [
        f"By {column}: shares, their 95% intervals, and their counts.",
        "",
        line("All but No Finding", "sensitivity", "precision", "studies  patients"),
    ]
    for name, each in zip(names, slices, strict=True):
        lines.append(row(name, each.overall, f"{each.studies:>7,}  {each.patients:>8,}"))
    unseen = []
    for finding in slices[0].per_finding:
        found = [each.per_finding[finding] for each in slices]
        if any(rates.sensitivity.of or rates.precision.of for rates in found):
            lines += ["", line(finding, "sensitivity", "precision"), *map(row, names, found)]
        else:
            unseen.append(finding)
    return "\n".join(lines + (["", f"In no reference and no draft: {', '.join(unseen)}."] if unseen else []))


def _proportion(share: Proportion) -> str:
    if share.value is None:
        return f"{'-':<21}0/0"
    return f"{share.value:.3f} [{share.low:.3f}, {share.high:.3f}] {share.count:,}/{share.of:,}"


def _printable(text: str) -> str:
    """A cell must not steer the terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)
