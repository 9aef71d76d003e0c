"""The cases of each page: every one is counted, and a seeded few are shown."""

from collections.abc import Sequence
from dataclasses import dataclass

from recap.core.files import digest
from recap.core.studies.observations import UNCERTAIN
from recap.experiments.review.readings import Kind, Reading

SAMPLE = "sample"


@dataclass(frozen=True, slots=True)
class Group:
    name: str  # A Kind, or SAMPLE.
    members: list[Reading]
    shown: list[Reading]

    @property
    def disputed(self) -> int:
        return sum(reading.disputed for reading in self.members)

    @property
    def hedged(self) -> int:
        """Missed or invented findings that their one report only suspects."""
        if self.name not in (Kind.MISSED, Kind.INVENTED):
            return 0
        statements = (each.reference if self.name == Kind.MISSED else each.draft for each in self.members)
        return sum(statement.label == UNCERTAIN for statement in statements)


@dataclass(frozen=True, slots=True)
class FindingReview:
    finding: str
    in_references: int
    in_drafts: int
    groups: dict[str, Group]

    @property
    def page(self) -> str:
        return f"{self.finding.lower().replace(' ', '-')}.html"


def choose(name: str, members: Sequence[Reading], *, most: int, seed: int, salt: str = "") -> Group:
    """In the order of a hash, so that a higher limit adds cases and keeps those that were shown."""
    shuffled = sorted(members, key=lambda reading: digest([seed, salt, name, reading.case.id]))
    return Group(name, list(members), shuffled[:most])


def review_finding(finding: str, readings: Sequence[Reading], *, most: int, seed: int) -> FindingReview:
    members: dict[str, list[Reading]] = {kind: [] for kind in Kind}
    for reading in readings:
        for kind in reading.errors:
            members[kind].append(reading)
    members[SAMPLE] = [reading for reading in readings if reading.draft.present or reading.reference.present]
    return FindingReview(
        finding,
        in_references=sum(reading.reference.present for reading in readings),
        in_drafts=sum(reading.draft.present for reading in readings),
        groups={name: choose(name, found, most=most, seed=seed, salt=finding) for name, found in members.items()},
    )
