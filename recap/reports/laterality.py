"""Laterality labels: the side of each finding, from a study's report or its boxes. Left is the patient's left."""

from collections import defaultdict
from typing import Literal

from recap.core.studies.observations import NEGATIVE, NO_FINDING
from recap.core.studies.study import Box, Study
from recap.reports.labellers.rules import mentions

SideName = Literal["left", "right", "both"]
SIDES: tuple[SideName, ...] = ("left", "right", "both")
NO_LATERALITY = frozenset({"Cardiomegaly", "Enlarged Cardiomediastinum", "Hernia", NO_FINDING})


def _box_side(box: Box) -> SideName | None:
    """None if it crosses the midline, as a box around one lung's finding often does by a little."""
    return "right" if box.right <= 0.5 else "left" if box.left >= 0.5 else None


def study_sides(study: Study) -> dict[str, SideName]:
    stated: dict[str, set[SideName]] = defaultdict(set)
    for mention in mentions(study.report):
        if mention.side and mention.label != NEGATIVE:
            stated[mention.finding].add("both" if mention.side == "bilateral" else mention.side)
    for box in study.boxes:
        if side := _box_side(box):
            stated[box.finding].add(side)
    return {
        finding: sides.pop() if len(sides) == 1 else "both"
        for finding, sides in stated.items()
        if finding not in NO_LATERALITY
    }
