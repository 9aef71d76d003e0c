"""What two reports say of the patient, as per-study statistics: findings, their attributes, and their change."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from recap.core.studies.observations import FINDINGS, NEGATIVE, POSITIVE, UNCERTAIN, Labels
from recap.metrics.protocols import UNKNOWN_MARK, Uncertain
from recap.reports.details import read_details
from recap.reports.labellers.comparisons import read_progressions
from recap.reports.labellers.language import is_english
from recap.reports.labellers.rules import mentions

UNLABELLED: Labels = (None,) * len(FINDINGS)

_WORD = re.compile(r"(?![xX]+\b)\b[^\W\d_]{2,}")  # Not a redaction.


def readable_text(report: str) -> str:
    """The report, or nothing if it has no word or is not in English."""
    known = UNKNOWN_MARK.sub(" ", report)
    return report if _WORD.search(known) and is_english(known) else ""


def read_labels(label: Callable[[Sequence[str]], Sequence[Labels]], reports: Sequence[str]) -> list[Labels]:
    """Of `readable_text`s. An empty one gets no labels: a labeller says No Finding wherever it finds no disease."""
    readable = list(filter(None, dict.fromkeys(reports)))
    labels = dict(zip(readable, label(readable), strict=True)) if readable else {}
    return [labels.get(report, UNLABELLED) for report in reports]


def positives(labels: Sequence[Labels], findings: Sequence[str], uncertain: Uncertain) -> np.ndarray:
    """[studies, findings]: 1 where the finding counts as present."""
    present = (POSITIVE, UNCERTAIN) if uncertain == "positive" else (POSITIVE,)
    columns = [FINDINGS.index(finding) for finding in findings]
    return np.array([[row[column] in present for column in columns] for row in labels], dtype=int)


def attribute_counts(draft: str, reference: str) -> list[int]:
    """Sides that agree, sides that the reference states, and the same two for severities.

    Only findings that both reports affirm or suspect count. A draft that leaves the attribute out is wrong, or
    saying nothing would score best.
    """
    drafted, expected = read_attributes(draft), read_attributes(reference)
    shared = drafted.keys() & expected.keys()
    counts = []
    for kind in range(2):
        stated = [finding for finding in shared if expected[finding][kind]]
        counts += [sum(drafted[finding][kind] == expected[finding][kind] for finding in stated), len(stated)]
    return counts


def coverage_counts(draft: str, reference: str) -> list[int]:
    """Of the sides that `attribute_counts` asks for, those to which the draft gives any answer; then of severities."""
    drafted, expected = read_attributes(draft), read_attributes(reference)
    shared = drafted.keys() & expected.keys()
    return [sum(bool(drafted[each][kind] and expected[each][kind]) for each in shared) for kind in range(2)]


def nature_counts(draft: str, reference: str) -> list[int]:
    """Of the shared findings to which the reference gives a nature: where the draft agrees, gives any, and all."""
    drafted, expected = read_details(draft), read_details(reference)
    asked = [(finding, kind) for finding, kind in expected if kind == "nature" and finding in read_attributes(draft)]
    return [sum(drafted.get(key) == expected[key] for key in asked), sum(key in drafted for key in asked), len(asked)]


def detail_counts(draft: str, reference: str) -> list[int]:
    """The draft's details: those that the reference confirms, those that it contradicts, and all.

    It contradicts one by giving the finding only other details of that kind. "Bilateral" is two details.
    """
    drafted, expected = read_details(draft), read_details(reference)
    verdicts = [value in expected[key] for key in drafted.keys() & expected.keys() for value in drafted[key]]
    return [verdicts.count(True), verdicts.count(False), sum(map(len, drafted.values()))]


def read_attributes(report: str) -> dict[str, tuple[set[str], set[str]]]:
    """Each finding's sides and severities."""
    found: dict[str, tuple[set[str], set[str]]] = {}
    for mention in mentions(report):
        if mention.label != NEGATIVE:
            sides, severities = found.setdefault(mention.finding, (set(), set()))
            if mention.side:
                sides.update(("left", "right") if mention.side == "bilateral" else (mention.side,))
            if mention.severity:
                severities.add(mention.severity)
    return found


def direction_counts(draft: str, reference: str) -> list[int]:
    """Findings that change in the same direction in both reports, and findings to which both give a direction."""
    drafted, expected = read_progressions(draft).by_finding, read_progressions(reference).by_finding
    shared = drafted.keys() & expected.keys()
    return [sum(drafted[finding] == expected[finding] for finding in shared), len(shared)]
