"""`Metric`, the interface of every report metric, and what its two methods are given."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import ClassVar

import numpy as np

from recap.core.studies.observations import Labels
from recap.metrics.protocols import Uncertain
from recap.metrics.ratios import share

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True, kw_only=True)
class ScoringInput:
    """The studies to score. Each sequence has one item a study."""

    hypotheses: Sequence[str]  # Tokenised by the protocol, as are the references.
    references: Sequence[str]
    raw_hypotheses: Sequence[str]  # As written, with punctuation. Empty where not in English.
    raw_references: Sequence[str]
    hypothesis_labels: Sequence[Labels]
    reference_labels: Sequence[Labels]  # The corpus's, where there is one.
    relabelled_references: Sequence[Labels]  # By the labeller of the hypotheses.
    findings: Sequence[str]
    uncertain: Uncertain
    meteor: Callable[[Sequence[str], Sequence[str]], np.ndarray]  # Asks the Java program.


@dataclass(frozen=True)
class Samples:
    """Per-study statistics under many weightings at once: all ones for a score, or a bootstrap resample a row."""

    arrays: Mapping[str, np.ndarray]  # Each is [studies, columns].
    findings: Sequence[str]
    weights: np.ndarray  # [samples, studies]: the copies of each study.

    @property
    def first_visits(self) -> np.ndarray:
        return self.arrays["visit"][:, :1]

    @property
    def follow_ups(self) -> np.ndarray:
        return self.arrays["visit"][:, 1:]

    def total(self, values: np.ndarray) -> np.ndarray:
        """[studies, columns] to [samples, columns]."""
        # Of one type and layout, so that saved statistics give the very same last digits.
        return self.weights @ np.ascontiguousarray(values, dtype=float)

    def mean(self, values: np.ndarray, among: np.ndarray | int = 1) -> np.ndarray:
        """Over the studies where the mask `among` is 1, and NaN without any."""
        counted = np.broadcast_to(among, values.shape)
        return share(self.total(values * counted), self.total(counted), of_nothing=np.nan)

    def accuracy(self, counts: np.ndarray) -> np.ndarray:
        """[samples], from each study's right answers and questions, [studies, 2]."""
        right, asked = self.total(counts).T
        return share(right, asked, of_nothing=np.nan)


@dataclass(frozen=True)
class Display:
    """Where a score is shown, beside metrics.json."""

    title: str = ""  # Of its line in the terminal.
    column: str = ""  # Its heading in tables. With one, results.json holds its interval and paired test.
    tables: tuple[str, ...] = ()  # Of "main", "paired", "unmeasured" and "details". The others are fixed.
    undefined: str = ""  # Why it can be not available.


class Metric(ABC):
    """One or more scores that share per-study statistics."""

    widths: ClassVar[Mapping[str, int]]  # The arrays that `extract` gives, and the columns of each.
    scores: ClassVar[Mapping[str, Display]]  # The keys that `compute` gives.

    @abstractmethod
    def extract(self, studies: ScoringInput) -> Arrays:
        """The sufficient statistics, each [studies, columns], or none where the metric does not apply."""

    @abstractmethod
    def compute(self, samples: Samples) -> Arrays:
        """Each score, [samples], with NaN where it is undefined."""


def per_study(measure: Callable[..., object], *texts: Sequence[str]) -> np.ndarray:
    """[studies, columns]. Reports repeat a great deal, so each distinct input is measured once."""
    return np.array(list(map(cache(measure), *texts)), dtype=float).reshape(len(texts[0]), -1)
