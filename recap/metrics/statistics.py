"""Per-study sufficient statistics, from which every score, subset and interval follows without the reports."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from recap.core.errors import RecapError
from recap.core.files import damage_reported, read_versioned, write_text
from recap.metrics.added import AddedMetric
from recap.metrics.base import Samples
from recap.metrics.pairs import DraftPair
from recap.metrics.ratios import defined, rates_by_name
from recap.metrics.registry import METRICS
from recap.metrics.signature import format_signature, parse_signature

FORMAT_VERSION = 1

_STUDY_WIDTHS = {
    "patient": 1,  # A number that the patient's studies share.
    "draft": 1,  # A number that equal drafts share.
    "visit": 2,  # Whether a first visit, whether a follow-up. Neither where unknown.
}
# Every stored file has these. A metric whose arrays are absent is not available.
_REQUIRED = {"bleu", "rouge_l", "drafted", "expected", "temporal", "attributes", "direction", "compares", "repeats"}
_ADDED = "added.{}"  # The array of an added metric.
# What metrics.json and the per-study table hold beside scores and counts.
_OTHER_KEYS = {
    *("added_metrics", "ceiling", "cider_unavailable", "corpus_format", "format_version", "id", "intervals"),
    *("meteor_unavailable", "per_finding", "resamples", "seen_in_training", "signature", "slices", "trial"),
}


@dataclass(frozen=True, eq=False)
class Statistics:
    """What every metric extracted from each of one system's drafts."""

    signature: str
    ids: tuple[str, ...]  # Sorted.
    findings: tuple[str, ...]
    arrays: Mapping[str, np.ndarray]  # Each is [studies, columns].
    meteor_unavailable: str | None = None  # The reason.
    added: Mapping[str, str] = field(default_factory=dict)  # The definition of each added metric, by its key.

    def __post_init__(self) -> None:
        widths = _STUDY_WIDTHS | dict.fromkeys(("drafted", "expected", "ceiling"), len(self.findings))
        widths |= {name: width for metric in METRICS for name, width in metric.widths.items()}
        widths |= (added := dict.fromkeys(map(_ADDED.format, self.added), 1))
        required = {*_STUDY_WIDTHS, *_REQUIRED, *added, *(() if self.meteor_unavailable else ("meteor",))}
        for name, width in widths.items():
            if (name in required or name in self.arrays) and self.arrays[name].shape != (len(self), width):
                raise ValueError(f"{name} has shape {self.arrays[name].shape}, not {(len(self), width)}")

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def cider_unavailable(self) -> str | None:
        """The reason."""
        return None if "cider" in self.arrays else "it weighs words by their rarity, and needs references that differ."

    def weighted_scores(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        """Each score, [samples], where `weights`, [samples, studies], counts a study's copies. NaN means undefined."""
        samples = Samples(self.arrays, self.findings, weights)
        scores: dict[str, np.ndarray] = {}
        for metric in METRICS:
            available = len(self) and metric.widths.keys() <= self.arrays.keys()
            undefined = dict.fromkeys(metric.scores, np.full(len(weights), np.nan))
            scores |= metric.compute(samples) if available else undefined
        return scores | {key: samples.mean(self.arrays[_ADDED.format(key)])[:, 0] for key in self.added}

    def with_added(self, metrics: Sequence[AddedMetric], pairs: Sequence[DraftPair]) -> "Statistics":
        """`pairs` are these studies, in order."""
        taken = {*self.scores(), *self.counts(), *_OTHER_KEYS} if metrics else set()
        if clashing := [metric.key for metric in metrics if metric.key in taken]:
            raise RecapError(f"recap has a figure of its own called {clashing[0]!r}. Rename your column or function.")
        return replace(
            self,
            arrays={**self.arrays, **{_ADDED.format(each.key): each.values(pairs)[:, None] for each in metrics}},
            added={**self.added, **{each.key: each.definition for each in metrics}},
        )

    def scores(self) -> dict[str, float | None]:
        """With each study counted once. None means undefined."""
        return {key: defined(values[0]) for key, values in self.weighted_scores(np.ones((1, len(self)))).items()}

    def counts(self) -> dict[str, int | None]:
        """What the scores rest on. Counts are not resampled: a resample repeats drafts by its nature."""
        arrays = self.arrays
        first_visits, follow_ups = arrays["visit"].T
        return {
            "distinct_reports": len(np.unique(arrays["draft"])),
            "empty_drafts": int((arrays["bleu"][:, 0] == 0).sum()),
            "unread_drafts": int(arrays["unread"][:, 0].sum()),
            "unread_references": int(arrays["unread"][:, 1].sum()),
            "studies": len(self),
            "patients": len(np.unique(arrays["patient"])),
            "first_visits": int(first_visits.sum()),
            "follow_ups": int(follow_ups.sum()),
            "side_support": int(arrays["attributes"][:, 1].sum()),
            "severity_support": int(arrays["attributes"][:, 3].sum()),
            "nature_support": int(arrays["nature"][:, 2].sum()) if "nature" in arrays else None,
            "direction_support": int(arrays["direction"][:, 1] @ follow_ups),
        }

    def per_finding(self) -> dict[str, dict[str, float]]:
        """Precision, recall, F1 and support."""
        return rates_by_name(self.findings, self.arrays["drafted"].astype(bool), self.arrays["expected"].astype(bool))

    def ceiling(self) -> "Statistics | None":
        """With the findings that the drafts' labeller reads in the references. Only its clinical figures differ."""
        if "ceiling" not in self.arrays:
            return None
        return replace(self, arrays={**self.arrays, "drafted": self.arrays["ceiling"]})

    def select(self, chosen: np.ndarray, name: str) -> "Statistics":
        """The studies where `chosen` is True, which may be none. The signature gains the subset's name."""
        chosen = np.asarray(chosen, dtype=bool)
        fields = parse_signature(self.signature)
        fields["subset"] = f"{fields['subset']},{name}" if "subset" in fields else name
        return replace(
            self,
            signature=format_signature(fields),
            ids=tuple(study for study, kept in zip(self.ids, chosen, strict=True) if kept),
            arrays={key: array[chosen] for key, array in self.arrays.items()},
        )

    def first_visits(self) -> "Statistics":
        return self.select(self.arrays["visit"][:, 0], "first-visits")

    def follow_ups(self) -> "Statistics":
        return self.select(self.arrays["visit"][:, 1], "follow-ups")

    def save(self, path: Path) -> None:
        """JSON with no report text. It does hold the studies' ids and findings, so it is patient data."""
        content = {
            "format_version": FORMAT_VERSION,
            "signature": self.signature,
            "findings": self.findings,
            "meteor_unavailable": self.meteor_unavailable,
            "added": self.added,
            "ids": self.ids,
            "columns": {name: array.T.tolist() for name, array in self.arrays.items()},
        }
        write_text(path, json.dumps(content, separators=(",", ":"), allow_nan=False) + "\n")

    @classmethod
    def load(cls, path: Path) -> "Statistics":
        content = read_versioned(path, version=FORMAT_VERSION)
        with damage_reported(path):
            arrays = {name: np.array(columns, dtype=float).T for name, columns in content["columns"].items()}
            ids, findings = tuple(content["ids"]), tuple(content["findings"])
            arrays.setdefault("unread", np.zeros((len(ids), 2)))  # Files of version 0.1.0 lack it.
            added = dict(content.get("added", {}))
            return cls(str(content["signature"]), ids, findings, arrays, content["meteor_unavailable"], added)
