"""What a user sets in place of Stage 1's decisions, and whether a draft follows it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from recap.core.studies.observations import (
    FINDINGS,
    NO_FINDING,
    SUPPORT_DEVICES,
    Observation,
    Progression,
    in_order,
    observations_of,
)
from recap.reports.details import Detail, DetailKind, read_details
from recap.reports.labellers.comparisons import read_progressions
from recap.reports.labellers.rules import RuleLabeller
from stage2.data.cases import Case, Evidence
from stage2.data.evidence import positive_findings


@dataclass(frozen=True)
class Corrections:
    """A user's overrides of Stage 1's observations and progressions. False if there are none."""

    observations: Mapping[str, bool | None] = field(default_factory=dict)  # Present, absent, or not to be mentioned.
    progressions: tuple[Progression, ...] | None = None  # Of the whole study.
    finding_progressions: Mapping[str, Progression | None] = field(default_factory=dict)
    details: Mapping[tuple[str, DetailKind], tuple[str, ...]] = field(default_factory=dict)  # Empty withdraws one.

    def __bool__(self) -> bool:
        return bool(self.observations or self.finding_progressions or self.details) or self.progressions is not None

    def apply(self, case: Case) -> Case:
        """No Finding and the diseases stay consistent with each other, as they are in every training report."""
        states: dict[str, bool | None] = {each.finding: each.positive for each in case.observations}
        changes: dict[str, Progression | None] = dict(case.finding_progressions)
        diseases = [finding for finding in FINDINGS if finding not in (NO_FINDING, SUPPORT_DEVICES)]
        wanted = {finding: False for finding in diseases if self.observations.get(NO_FINDING) and states.get(finding)}
        for finding, change in self.finding_progressions.items():
            if change is not None and (change is not Progression.BETTER or states.get(finding) is None):
                wanted[finding] = change is not Progression.BETTER
        wanted |= {finding: True for (finding, _), values in self.details.items() if values}
        for finding, state in (wanted | dict(self.observations)).items():
            if state != states.get(finding):
                changes[finding] = _change_since_prior(case, finding, state) if case.finding_progressions else None
            states[finding] = state
        if NO_FINDING not in self.observations and {*wanted, *self.observations} & set(diseases):
            states[NO_FINDING] = not any(map(states.get, diseases))
        states[NO_FINDING] = bool(states.get(NO_FINDING))

        changes |= self.finding_progressions
        if self.progressions is not None:
            changes = {name: _among(self.progressions, change, states.get(name)) for name, change in changes.items()}
        by_finding = tuple((name, change) for name in FINDINGS if (change := changes.get(name)))
        overall = case.progressions
        if by_finding != case.finding_progressions:
            overall = in_order(change for _, change in by_finding) or (Progression.STABLE,)
        return replace(
            case,
            observations=tuple(
                Observation(name, state) for name in FINDINGS if (state := states.get(name)) is not None
            ),
            progressions=overall if self.progressions is None else self.progressions,
            finding_progressions=by_finding,
            not_assessed=tuple(name for name in case.not_assessed if states.get(name) is None),
            corrected=frozenset({*wanted, *self.observations, *self.finding_progressions}),
        )

    def apply_details(self, case: Case) -> Case:
        """The user's sides and sizes, in place of the model's."""
        kept = [each for each in case.evidence if each.detail[:2] not in self.details]
        given = [Evidence(Detail(*key, value), "user") for key, values in self.details.items() for value in values]
        return replace(
            case, evidence=(*kept, *(each for each in given if each.detail.finding in positive_findings(case)))
        )

    def reversed(self) -> "Corrections":
        """The opposite of each, which guidance steers away from."""

        def opposite(change: Progression | None) -> Progression:
            return Progression.BETTER if change is Progression.WORSE else Progression.WORSE

        return Corrections(
            {finding: not state for finding, state in self.observations.items()},
            self.progressions and in_order(map(opposite, self.progressions)),
            {finding: opposite(change) for finding, change in self.finding_progressions.items()},
        )

    def unmet(self, draft: str) -> list[str]:
        """The corrections that the built-in labeller does not find in `draft`."""
        present = {each.finding for each in observations_of(RuleLabeller().label([draft])[0]) if each.positive}
        stated = read_progressions(draft)
        return [
            *(finding for finding, state in self.observations.items() if bool(state) != (finding in present)),
            *(str(change) for change in self.progressions or () if change not in stated.overall),
            *(
                f"the change of {finding}"
                for finding, change in self.finding_progressions.items()
                if stated.by_finding.get(finding) != change
            ),
            *(
                f"the {kind} of {finding}"
                for (finding, kind), values in self.details.items()
                if read_details(draft).get((finding, kind), frozenset()) != frozenset(values)
            ),
        ]


def _change_since_prior(case: Case, finding: str, present: bool | None) -> Progression | None:
    """What the prior report implies of a finding that the user turned on or off."""
    before = case.prior is not None and Observation(finding, True) in case.prior.observations
    if present:
        return Progression.STABLE if before else Progression.WORSE
    return Progression.BETTER if before and present is not None else None


def _among(allowed: tuple[Progression, ...], change: Progression | None, present: bool | None) -> Progression | None:
    """A finding's change, made to agree with the study's."""
    if change is None or change in allowed:
        return change
    return allowed[0] if allowed and present else None
