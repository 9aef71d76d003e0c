"""Error analysis: how each draft and its reference disagree on each finding, by the scorer's own definitions.

Every case is counted, and a seeded few are shown.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cache

from recap.core.files import digest
from recap.core.studies.observations import FINDINGS, NO_FINDING, POSITIVE, UNCERTAIN, Labels, Progression
from recap.metrics.clinical import read_attributes, read_labels, readable_text
from recap.metrics.pairs import DraftPair
from recap.metrics.protocols import Uncertain
from recap.reports.details import is_resolution
from recap.reports.labellers import Labeller
from recap.reports.labellers.comparisons import read_progressions
from recap.reports.labellers.reading import read_report

SAMPLE = "sample"


class ErrorType(StrEnum):
    """The ways in which a draft can be wrong about a finding."""

    MISSED = "missed"
    INVENTED = "invented"
    WRONG_SIDE = "wrong_side"
    SIDE_LEFT_OUT = "side_left_out"  # `side_accuracy` counts it as wrong, but it would bury the swapped sides.
    WRONG_RESOLVED_SIDE = "wrong_resolved_side"  # No score counts it.
    WRONG_SIZE = "wrong_size"
    SIZE_LEFT_OUT = "size_left_out"  # Likewise part of `severity_accuracy`.
    WRONG_DIRECTION = "wrong_direction"


@dataclass(frozen=True, slots=True)
class Statement:
    """What one report says of one finding."""

    label: int | None
    present: bool
    sides: frozenset[str] | None  # None unless the rules read the finding as affirmed or suspected.
    sizes: frozenset[str] | None  # Likewise.
    resolved_sides: frozenset[str]
    direction: Progression | None


@dataclass(frozen=True, slots=True)
class Comparison:
    """What a study's draft and reference say of one finding."""

    case: DraftPair
    draft: Statement
    reference: Statement
    disputed: bool  # The labeller of the drafts reads the reference otherwise than the corpus's label.

    @property
    def errors(self) -> list[ErrorType]:
        draft, reference = self.draft, self.reference
        kinds = []
        if draft.present != reference.present:
            kinds.append(ErrorType.INVENTED if draft.present else ErrorType.MISSED)
        if reference.sides and draft.sides not in (None, reference.sides):
            kinds.append(ErrorType.WRONG_SIDE if draft.sides else ErrorType.SIDE_LEFT_OUT)
        if draft.resolved_sides and reference.resolved_sides and draft.resolved_sides != reference.resolved_sides:
            kinds.append(ErrorType.WRONG_RESOLVED_SIDE)
        if reference.sizes and draft.sizes not in (None, reference.sizes):
            kinds.append(ErrorType.WRONG_SIZE if draft.sizes else ErrorType.SIZE_LEFT_OUT)
        if self.case.follow_up and reference.direction and draft.direction not in (None, reference.direction):
            kinds.append(ErrorType.WRONG_DIRECTION)
        return kinds


def compare_findings(
    cases: Sequence[DraftPair], labeller: Labeller, uncertain: Uncertain
) -> dict[str, list[Comparison]]:
    """For each of the 14 findings, a comparison of every case. The cases come from a corpus, with its labels."""
    texts = list(dict.fromkeys(text for case in cases for text in (case.draft, case.reference)))
    labelled = dict(zip(texts, read_labels(labeller.label, list(map(readable_text, texts))), strict=True))
    present = (POSITIVE, UNCERTAIN) if uncertain == "positive" else (POSITIVE,)

    @cache
    def statements(report: str, labels: Labels) -> list[Statement]:
        attributes, directions = read_attributes(report), read_progressions(report).by_finding
        sides = {finding: frozenset(stated) for finding, (stated, _) in attributes.items()}
        sizes = {finding: frozenset(stated) for finding, (_, stated) in attributes.items()}
        gone = _resolved_sides(report)
        return [
            Statement(label, label in present, sides.get(name), sizes.get(name), gone[name], directions.get(name))
            for name, label in zip(FINDINGS, labels, strict=True)
        ]

    comparisons: dict[str, list[Comparison]] = {finding: [] for finding in FINDINGS}
    for case in cases:
        second_opinions = labelled[case.reference]
        drafts, references = statements(case.draft, labelled[case.draft]), statements(case.reference, case.labels)
        for finding, draft, reference, opinion in zip(FINDINGS, drafts, references, second_opinions, strict=True):
            comparisons[finding].append(Comparison(case, draft, reference, (opinion in present) != reference.present))
    return comparisons


def _resolved_sides(report: str) -> defaultdict[str, frozenset[str]]:
    found: defaultdict[str, frozenset[str]] = defaultdict(frozenset)
    for reading in read_report(report):
        for mention in reading.mentions:
            if mention.side and is_resolution(mention, reading):
                found[mention.finding] |= {"left", "right"} if mention.side == "bilateral" else {mention.side}
    return found


@dataclass(frozen=True, slots=True)
class Group:
    """The cases of one section of a page."""

    name: str  # A ErrorType, or SAMPLE.
    members: list[Comparison]
    shown: list[Comparison]

    @property
    def disputed(self) -> int:
        return sum(comparison.disputed for comparison in self.members)

    @property
    def hedged(self) -> int:
        """Missed or invented findings that their one report only suspects."""
        if self.name not in (ErrorType.MISSED, ErrorType.INVENTED):
            return 0
        statements = (each.reference if self.name == ErrorType.MISSED else each.draft for each in self.members)
        return sum(statement.label == UNCERTAIN for statement in statements)


@dataclass(frozen=True, slots=True)
class FindingReview:
    """The content of one finding's page."""

    finding: str
    in_references: int
    in_drafts: int
    groups: dict[str, Group]

    @property
    def page(self) -> str:
        return f"{self.finding.lower().replace(' ', '-')}.html"


def choose(name: str, members: Sequence[Comparison], *, most: int, seed: int, salt: str = "") -> Group:
    """In the order of a hash, so that a higher limit adds cases and keeps those that were shown."""
    shuffled = sorted(members, key=lambda comparison: digest([seed, salt, name, comparison.case.id]))
    return Group(name, list(members), shuffled[:most])


def review_finding(finding: str, comparisons: Sequence[Comparison], *, most: int, seed: int) -> FindingReview:
    members: dict[str, list[Comparison]] = {kind: [] for kind in ErrorType}
    for comparison in comparisons:
        for kind in comparison.errors:
            members[kind].append(comparison)
    members[SAMPLE] = [
        comparison for comparison in comparisons if comparison.draft.present or comparison.reference.present
    ]
    return FindingReview(
        finding,
        in_references=sum(comparison.reference.present for comparison in comparisons),
        in_drafts=sum(comparison.draft.present for comparison in comparisons),
        groups={name: choose(name, found, most=most, seed=seed, salt=finding) for name, found in members.items()},
    )


def errors_by_study(reviews: Sequence[FindingReview]) -> dict[str, list[tuple[str, ErrorType]]]:
    """Findings and kinds. No Finding is named only if it alone is wrong, since it repeats the others' errors."""
    found = defaultdict(list)
    for review in sorted(reviews, key=lambda review: review.finding == NO_FINDING):
        for kind in ErrorType:
            for study in (comparison.case.id for comparison in review.groups[kind].members):
                if review.finding != NO_FINDING or study not in found:
                    found[study].append((review.finding, kind))
    return dict(found)
