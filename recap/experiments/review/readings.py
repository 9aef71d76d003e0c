"""What a draft and its reference say of each finding, and how they disagree. The definitions are the scorer's."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cache

from recap.core.studies.observations import FINDINGS, POSITIVE, UNCERTAIN, Labels, Progression
from recap.metrics.cases import DraftPair
from recap.metrics.clinical import read_attributes, read_labels, readable_text
from recap.metrics.protocols import Uncertain
from recap.reports.labellers import Labeller
from recap.reports.labellers.comparisons import read_progressions


class Kind(StrEnum):
    MISSED = "missed"
    INVENTED = "invented"
    WRONG_SIDE = "wrong_side"
    SIDE_LEFT_OUT = "side_left_out"  # `side_accuracy` counts it as wrong, but it would bury the swapped sides.
    WRONG_DIRECTION = "wrong_direction"


@dataclass(frozen=True, slots=True)
class Statement:
    """What one report says of one finding."""

    label: int | None
    present: bool
    sides: frozenset[str] | None  # None unless the rules read the finding as affirmed or suspected.
    direction: Progression | None


@dataclass(frozen=True, slots=True)
class Reading:
    case: DraftPair
    draft: Statement
    reference: Statement
    disputed: bool  # The labeller of the drafts reads the reference otherwise than the corpus's label.

    @property
    def errors(self) -> list[Kind]:
        draft, reference = self.draft, self.reference
        kinds = []
        if draft.present != reference.present:
            kinds.append(Kind.INVENTED if draft.present else Kind.MISSED)
        if reference.sides and draft.sides not in (None, reference.sides):
            kinds.append(Kind.WRONG_SIDE if draft.sides else Kind.SIDE_LEFT_OUT)
        if self.case.follow_up and reference.direction and draft.direction not in (None, reference.direction):
            kinds.append(Kind.WRONG_DIRECTION)
        return kinds


def read_cases(cases: Sequence[DraftPair], labeller: Labeller, uncertain: Uncertain) -> dict[str, list[Reading]]:
    """For each of the 14 findings, a reading of every case. The cases come from a corpus, with its labels."""
    texts = list(dict.fromkeys(text for case in cases for text in (case.draft, case.reference)))
    labelled = dict(zip(texts, read_labels(labeller, list(map(readable_text, texts))), strict=True))
    present = (POSITIVE, UNCERTAIN) if uncertain == "positive" else (POSITIVE,)

    @cache
    def statements(report: str, labels: Labels) -> list[Statement]:
        sides = {finding: frozenset(stated) for finding, (stated, _) in read_attributes(report).items()}
        directions = read_progressions(report).by_finding
        return [
            Statement(label, label in present, sides.get(finding), directions.get(finding))
            for finding, label in zip(FINDINGS, labels, strict=True)
        ]

    readings: dict[str, list[Reading]] = {finding: [] for finding in FINDINGS}
    for case in cases:
        second_opinions = labelled[case.reference]
        drafts, references = statements(case.draft, labelled[case.draft]), statements(case.reference, case.labels)
        for finding, draft, reference, opinion in zip(FINDINGS, drafts, references, second_opinions, strict=True):
            readings[finding].append(Reading(case, draft, reference, (opinion in present) != reference.present))
    return readings
