"""Scores per-study probabilities against labels: ranking, decisions and calibration, with intervals over patients."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from recap.metrics.bootstrap import RESAMPLES, Interval, bootstrap, intervals
from recap.metrics.classification.ranking import ranking_figures
from recap.metrics.proportions import Proportion
from recap.metrics.ratios import share

MIN_POSITIVES = 20  # Of a finding in the macro average.
BINS = 10  # Of equal width.
FIGURES = ("auroc", "average_precision", "precision", "recall", "calibration_error", "brier")


@dataclass(frozen=True, slots=True)
class Bin:
    """A point of the reliability diagram."""

    studies: int
    probability: float  # Their mean.
    observed: Interval  # The share of them that are positive.


@dataclass(frozen=True)
class FindingScores:
    """One finding, on the studies where its label is known."""

    positives: int
    negatives: int
    figures: Mapping[str, Interval]  # Those of FIGURES that are defined.
    reliability: Sequence[Bin]  # Without the empty bins.

    def as_dict(self) -> dict[str, Any]:
        counts = {"positives": self.positives, "negatives": self.negatives}
        values = {key: self.figures[key].value if key in self.figures else None for key in FIGURES}
        bounds = {key: [figure.low, figure.high] for key, figure in self.figures.items()}
        return counts | values | {"intervals": bounds, "reliability": list(map(asdict, self.reliability))}


@dataclass(frozen=True, slots=True)
class ChangeScore:
    """How well a score ranks findings that appeared above findings that went."""

    appeared: int
    went: int
    auroc: Interval


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """All the figures of a classifier on a corpus. Add the last three with `dataclasses.replace`."""

    studies: int
    patients: int
    resamples: int
    findings: Mapping[str, FindingScores]
    macro_auroc: Interval | None
    macro_findings: Sequence[str]
    macro_min_positives: int  # MIN_POSITIVES, or 1 if no finding has so many.
    side_accuracy: Proportion | None = None
    pointing_accuracy: Proportion | None = None
    change_auroc: ChangeScore | None = None

    @property
    def accuracies(self) -> dict[str, Proportion]:
        """Those that rest on any case."""
        shares = {"side_accuracy": self.side_accuracy, "pointing_accuracy": self.pointing_accuracy}
        return {key: each for key, each in shares.items() if each is not None and each.of}

    def as_dict(self) -> dict[str, Any]:
        """An undefined figure is None. The accuracies and the change are left out where nothing measures them."""
        figures: dict[str, Interval | Proportion | None] = {"macro_auroc": self.macro_auroc, **self.accuracies}
        counts = {key: {"right": each.count, "of": each.of} for key, each in self.accuracies.items()}
        if (change := self.change_auroc) is not None:
            figures["change_auroc"] = change.auroc
            counts["change_auroc"] = {"appeared": change.appeared, "went": change.went}
        return {
            "studies": self.studies,
            "patients": self.patients,
            **{key: figure and figure.value for key, figure in figures.items()},
            "macro_findings": list(self.macro_findings),
            "macro_min_positives": self.macro_min_positives,
            "counts": counts,
            "resamples": self.resamples,
            "intervals": {key: [figure.low, figure.high] for key, figure in figures.items() if figure},
            "findings": {name: scores.as_dict() for name, scores in self.findings.items()},
        }


def evaluate(
    *,
    findings: Sequence[str],
    probabilities: np.ndarray,
    gold: np.ndarray,
    patients: Sequence[str],
    decisions: Mapping[str, np.ndarray] | None = None,
    not_averaged: Collection[str] = (),
    resamples: int = RESAMPLES,
) -> Evaluation:
    """Every figure shares the same resamples of patients.

    Args:
        findings: The names of the columns.
        probabilities: [studies, findings].
        gold: [studies, findings]: 1, 0, or NaN where the label is unknown. Such a study is left out of that finding.
        patients: Each study's.
        decisions: By finding, whether each study is called positive. One without has no precision or recall.
        not_averaged: Findings to keep out of the macro average, such as No Finding.
        resamples: For the intervals.
    """
    probabilities, gold = np.asarray(probabilities, dtype=float), np.asarray(gold, dtype=float)
    if not probabilities.shape == gold.shape == (len(patients), len(findings)):
        raise ValueError(f"{probabilities.shape} and {gold.shape} must be {(len(patients), len(findings))}")
    if not ((probabilities >= 0) & (probabilities <= 1)).all() or not (np.isin(gold, (0, 1)) | np.isnan(gold)).all():
        raise ValueError("Probabilities must be from 0 to 1, and labels 1, 0 or NaN")
    columns = {
        name: _BinaryTask(probabilities[:, index], gold[:, index], (decisions or {}).get(name))
        for index, name in enumerate(findings)
    }
    ranked = {name: each.positives for name, each in columns.items() if each.negatives and name not in not_averaged}
    least = MIN_POSITIVES if max(ranked.values(), default=0) >= MIN_POSITIVES else 1
    averaged = [name for name, positives in ranked.items() if positives >= least]

    def figures(weights: np.ndarray) -> dict[Any, np.ndarray]:
        by_study = np.ascontiguousarray(weights.T)
        found = {
            (name, key): values for name, each in columns.items() for key, values in each.figures(by_study).items()
        }
        # A resample that lacks a rare finding's positives averages the other findings.
        aurocs = np.array([found[name, "auroc"] for name in averaged]).reshape(len(averaged), len(weights))
        macro = share(np.nansum(aurocs, axis=0), (~np.isnan(aurocs)).sum(axis=0), of_nothing=np.nan)
        return {**found, "macro_auroc": macro}

    bounds = intervals(bootstrap(np.asarray(patients), figures, resamples=resamples))
    return Evaluation(
        studies=len(patients),
        patients=len(set(patients)),
        resamples=resamples,
        findings={name: column.scores(name, bounds) for name, column in columns.items()},
        macro_auroc=bounds.get("macro_auroc"),
        macro_findings=averaged,
        macro_min_positives=least,
    )


def change_auroc(
    scores: np.ndarray, appeared: np.ndarray, patients: Sequence[str], *, resamples: int = RESAMPLES
) -> ChangeScore | None:
    """Each case is a finding that appeared (True) or went (False) between two studies. None without both kinds."""
    scores, appeared = np.asarray(scores, dtype=float), np.asarray(appeared, dtype=bool)
    if not scores.shape == appeared.shape == (len(patients),) or np.isnan(scores).any():
        raise ValueError(f"Each of the {len(patients)} cases needs one score and one direction")
    replicates = bootstrap(
        np.asarray(patients), lambda weights: ranking_figures(scores, appeared, weights.T), resamples=resamples
    )
    found = intervals(replicates)
    return ChangeScore(int(appeared.sum()), int((~appeared).sum()), found["auroc"]) if "auroc" in found else None


class _BinaryTask:
    """One finding's labelled studies, in the order of their probabilities, so that each bin is a slice."""

    def __init__(self, probabilities: np.ndarray, gold: np.ndarray, decisions: np.ndarray | None) -> None:
        order = np.argsort(probabilities)
        self._studies = order[~np.isnan(gold[order])]
        self._probabilities, self._positive = probabilities[self._studies], gold[self._studies] == 1
        self.positives, self.negatives = int(self._positive.sum()), int((~self._positive).sum())
        self._called = (
            None if decisions is None else np.asarray(decisions, dtype=bool).reshape(len(gold))[self._studies]
        )
        edges = np.searchsorted(self._probabilities, np.linspace(0, 1, BINS + 1)[1:-1], side="right").tolist()
        self._bins = list(map(slice, [0, *edges], [*edges, len(self._studies)]))

    def figures(self, weights: np.ndarray) -> dict[str | int, np.ndarray]:
        """FIGURES by name, and each bin's share of positives by its number. `weights` is [studies, samples]."""
        weights, probabilities, positive = weights[self._studies], self._probabilities, self._positive
        called = np.zeros_like(positive) if self._called is None else self._called
        errors = probabilities - positive
        terms = np.array([np.ones_like(errors), positive, errors, errors**2, called, called & positive])
        by_bin = np.stack([terms[:, part] @ weights[part] for part in self._bins], axis=1)  # [terms, bins, samples]
        studies, positives, _, squares, calls, hits = by_bin.sum(axis=1)
        ratios: dict[str | int, tuple[np.ndarray, np.ndarray]] = {
            "calibration_error": (np.abs(by_bin[2]).sum(axis=0), studies),
            "brier": (squares, studies),
            **{number: (by_bin[1, number], by_bin[0, number]) for number in range(BINS)},
        }
        if self._called is not None:
            ratios |= {"precision": (hits, calls), "recall": (hits, positives)}
        shares = {key: share(part, whole, of_nothing=np.nan) for key, (part, whole) in ratios.items()}
        return shares | ranking_figures(probabilities, positive, weights)

    def scores(self, name: str, bounds: Mapping[Any, Interval]) -> FindingScores:
        figures = {key: bounds[name, key] for key in FIGURES if (name, key) in bounds}
        reliability = [
            Bin(part.stop - part.start, float(self._probabilities[part].mean()), bounds[name, number])
            for number, part in enumerate(self._bins)
            if (name, number) in bounds
        ]
        return FindingScores(self.positives, self.negatives, figures, reliability)
