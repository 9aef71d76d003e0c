"""Progression labels (better, worse, stable): what a report says of change since the prior study."""

from dataclasses import dataclass

from recap.core.studies.observations import Progression, in_order
from recap.reports.labellers.reading import read_report


@dataclass(frozen=True, slots=True)
class Comparisons:
    """A report's progressions, overall and for each finding."""

    overall: tuple[Progression, ...]  # Includes change in what is none of the 14 observations.
    by_finding: dict[str, Progression]


# Where one finding moves in two ways, as effusions on two sides can, the more alarming stands.
_URGENCY = {None: 0, Progression.STABLE: 1, Progression.BETTER: 2, Progression.WORSE: 3}


def read_progressions(report: str) -> Comparisons:
    overall: list[Progression] = []
    by_finding: dict[str, Progression] = {}
    for reading in read_report(report):
        overall += reading.progressions
        for mention in reading.mentions:
            if mention.progression and _URGENCY[mention.progression] > _URGENCY[by_finding.get(mention.finding)]:
                by_finding[mention.finding] = mention.progression
    return Comparisons(in_order(overall), by_finding)


def makes_comparison(report: str) -> bool:
    """Whether the text refers to an earlier study, or says something that only an earlier study could show."""
    return any(reading.compares for reading in read_report(report))
