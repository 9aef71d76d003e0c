"""The built-in rule-based labeller of CheXpert's 14 observations. It is neither CheXbert nor CheXpert's labeller.

Each sentence passes through `paraphrases` and `comparatives` (normalisation), `lexicon` (mention extraction), `phrases`
(chunking), `scopes` (negation and uncertainty) and `reading` (mention classification).
This module aggregates the mentions into a report's labels.
"""

from collections.abc import Iterable, Sequence

from recap.core.studies.observations import FINDINGS, NEGATIVE, POSITIVE, SUPPORT_DEVICES, UNCERTAIN, Labels
from recap.reports.labellers.reading import Mention, read_report

_PRECEDENCE = {None: 0, NEGATIVE: 1, UNCERTAIN: 2, POSITIVE: 3}


def mentions(report: str) -> list[Mention]:
    """Every finding that the report affirms, doubts or denies, in the order of the text."""
    return [mention for reading in read_report(report) for mention in reading.mentions]


def _aggregate(found: Iterable[Mention]) -> Labels:
    labels: dict[str, int] = {}
    healthy = True
    for mention in found:
        if _PRECEDENCE[mention.label] > _PRECEDENCE[labels.get(mention.finding)]:
            labels[mention.finding] = mention.label
        if mention.label != NEGATIVE and mention.finding != SUPPORT_DEVICES:
            healthy = False
    return (*map(labels.get, FINDINGS[:-1]), POSITIVE if healthy else None)


def label_sentence(sentence: str) -> Labels:
    """The labels that a report of this one sentence would get."""
    return _aggregate(mentions(sentence))


class RuleLabeller:
    """The default `Labeller`. Among a finding's mentions, positive outranks uncertain, which outranks negative."""

    name = "rules-v2"

    def label(self, reports: Sequence[str]) -> list[Labels]:
        return [_aggregate(mentions(report)) for report in reports]
