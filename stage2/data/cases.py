"""What is known of a study when its report is written."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from recap.core.images.pixels import ImageRef
from recap.core.studies.corpus import Corpus
from recap.core.studies.observations import FINDINGS, Observation, Progression, observations_of
from recap.core.studies.study import Study
from stage1.predictor import Assessment, Views

_MOST_PRIORS = 8  # The limit of history.priors. A model reads as many as it was trained for.


@dataclass(frozen=True)
class PriorRecord:
    """It has an image, a report, or both."""

    image: ImageRef | None
    report: str | None
    observations: tuple[Observation, ...]  # Those of the report.
    days_before: float | None = None


@dataclass(frozen=True)
class Case:
    """All that Stage 2 may know of a study. Its own report is not part of that."""

    image: ImageRef
    prior: PriorRecord | None = None
    observations: tuple[Observation, ...] = ()  # The report's in training; Stage 1's otherwise.
    progressions: tuple[Progression, ...] = ()
    finding_progressions: tuple[tuple[str, Progression], ...] = ()
    lateral: ImageRef | None = None
    older: tuple[PriorRecord, ...] = ()  # Before `prior`, the latest first.
    not_assessed: tuple[str, ...] = ()  # The findings of which its report must say nothing.

    @classmethod
    def of(cls, corpus: Corpus, study: Study) -> "Case":
        """The images and the history alone."""
        priors = [
            PriorRecord(each.image, each.report, observations_of(each.labels), _days_between(each, study))
            for each in corpus.history(study, _MOST_PRIORS)
        ]
        return cls(study.image, lateral=study.lateral).with_priors(priors)

    @property
    def priors(self) -> tuple[PriorRecord, ...]:
        return () if self.prior is None else (self.prior, *self.older)

    @property
    def views(self) -> Views:
        return Views(self.image, self.lateral, self.prior.image if self.prior else None)

    def with_priors(self, priors: Sequence[PriorRecord]) -> "Case":
        return replace(self, prior=priors[0] if priors else None, older=tuple(priors[1:]))

    def assessed(self, assessment: Assessment | None) -> "Case":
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
