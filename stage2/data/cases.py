"""A study's inputs as Stage 2 gets them, and the one way to drop some: for ablations, controls and history dropout."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal, NamedTuple

from recap.core.images.pixels import ImageRef
from recap.core.studies.corpus import Corpus
from recap.core.studies.observations import FINDINGS, Observation, Progression, observations_of
from recap.core.studies.study import Study
from recap.reports.details import Detail
from stage1.predictor import Assessment, Views

Input = Literal["lateral", "observations", "priors", "prior_images", "prior_reports"]

_MOST_PRIORS = 8  # The limit of history.priors. A model reads as many as it was trained for.


class Evidence(NamedTuple):
    """A detail that a draft may state, and where it comes from."""

    detail: Detail
    source: str  # "image", "prior report", "prior study" or "user".


@dataclass(frozen=True)
class PriorRecord:
    """An earlier study, the paper's D^p = {X^p, Y^p}. It has an image, a report, or both."""

    image: ImageRef | None
    report: str | None
    observations: tuple[Observation, ...]  # Those of the report.
    days_before: float | None = None


@dataclass(frozen=True)
class Case:
    """What a report is conditioned on in p(Y^c | X^c, D^p, O, P). It never holds the study's own report."""

    image: ImageRef
    prior: PriorRecord | None = None
    observations: tuple[Observation, ...] = ()  # The report's in training; Stage 1's otherwise.
    progressions: tuple[Progression, ...] = ()
    finding_progressions: tuple[tuple[str, Progression], ...] = ()
    lateral: ImageRef | None = None
    older: tuple[PriorRecord, ...] = ()  # Before `prior`, the latest first.
    not_assessed: tuple[str, ...] = ()  # The findings of which its report must say nothing.
    indication: str = ""
    section: Literal["findings", "impression"] = "findings"  # What is to be written.
    # For a grounded model (stage2/data/evidence.py).
    evidence: tuple[Evidence, ...] = ()
    hedged: tuple[str, ...] = ()  # Present findings that are only to be suspected.
    prior_findings: frozenset[str] = frozenset()
    corrected: frozenset[str] = frozenset()  # The findings that the user has set.

    @classmethod
    def of(cls, corpus: Corpus, study: Study) -> "Case":
        """The images, the indication and the history alone."""
        priors = [
            PriorRecord(each.image, each.report, observations_of(each.labels), _days_between(each, study))
            for each in corpus.history(study, _MOST_PRIORS)
        ]
        return cls(study.image, lateral=study.lateral, indication=study.indication).with_priors(priors)

    @property
    def priors(self) -> tuple[PriorRecord, ...]:
        return () if self.prior is None else (self.prior, *self.older)

    @property
    def details(self) -> frozenset[Detail]:
        return frozenset(each.detail for each in self.evidence)

    @property
    def views(self) -> Views:
        return Views(self.image, self.lateral, self.prior.image if self.prior else None)

    def with_priors(self, priors: Sequence[PriorRecord]) -> "Case":
        return replace(self, prior=priors[0] if priors else None, older=tuple(priors[1:]))

    def without(self, *inputs: Input) -> "Case":
        """What derives from an input goes with it: progressions need a prior image, prior observations its report."""
        case = replace(self, lateral=None) if "lateral" in inputs else self
        if "observations" in inputs:
            case = replace(case, observations=(), finding_progressions=(), evidence=())
        if "prior_reports" in inputs:
            case = case.with_priors([replace(prior, report=None, observations=()) for prior in case.priors])
        if "priors" in inputs or "prior_images" in inputs:
            priors = [] if "priors" in inputs else [replace(prior, image=None) for prior in case.priors]
            case = replace(case, progressions=(), finding_progressions=()).with_priors(priors)
        return case

    def limited_to(self, *, priors: int, views: int) -> "Case":
        """For a model that reads so many priors and views."""
        kept = self.priors[:priors]
        case = self.with_priors(kept) if kept else self.without("priors")
        return case if views > 1 else case.without("lateral")

    def assessed(self, assessment: Assessment | None) -> "Case":
        """With Stage 1's predictions."""
        if assessment is None:
            return self
        return replace(
            self,
            observations=assessment.observations,
            progressions=assessment.progressions,
            finding_progressions=assessment.finding_progressions,
            not_assessed=assessment.not_assessed,
        )


def gold_case(corpus: Corpus, study: Study) -> Case:
    """With the reference report's own observations and progressions, as in training."""
    changes = study.finding_progressions
    return replace(
        Case.of(corpus, study),
        observations=observations_of(study.labels),
        progressions=study.progressions,
        finding_progressions=tuple((finding, changes[finding]) for finding in FINDINGS if finding in changes),
    )


def _days_between(earlier: Study, later: Study) -> float | None:
    """None unless both have a full date."""
    try:
        first, last = (datetime.fromisoformat(study.time or "").replace(tzinfo=None) for study in (earlier, later))
    except ValueError:
        return None
    return (last - first).total_seconds() / 86_400
