"""Per-study statistics, from which every figure, subset and interval follows without the reports."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from recap.core.files import damage_reported, read_versioned, write_text
from recap.metrics.meteor import COUNTS as METEOR_COUNTS
from recap.metrics.signature import format_signature, parse_signature

FORMAT_VERSION = 1

# The columns of each array. `drafted`, `expected` and the optional `ceiling` have one for each finding.
_WIDTHS = {
    "patient": 1,  # A number that the patient's studies share.
    "draft": 1,  # A number that equal drafts share.
    "visit": 2,  # Whether a first visit, whether a follow-up. Neither where unknown.
    "bleu": 10,
    "rouge_l": 1,
    "temporal": 3,
    "attributes": 4,
    "direction": 2,
    "compares": 2,  # Whether the draft makes a comparison, whether the reference does.
    "repeats": 1,
}
_OPTIONAL_WIDTHS = {
    "cider": 1,
    "unread": 2,  # Whether the labeller cannot read the draft; whether the reference has no labels for that reason.
}


@dataclass(frozen=True, eq=False)
class Statistics:
    """One system's counts for each study."""

    signature: str
    ids: tuple[str, ...]  # Sorted.
    findings: tuple[str, ...]
    arrays: Mapping[str, np.ndarray]  # Each is [studies, columns].
    meteor_unavailable: str | None = None  # The reason.

    def __post_init__(self) -> None:
        widths = _WIDTHS | {"drafted": len(self.findings), "expected": len(self.findings)}
        optional = _OPTIONAL_WIDTHS | {"ceiling": len(self.findings)}
        widths |= {name: width for name, width in optional.items() if name in self.arrays}
        if self.meteor_unavailable is None:
            widths["meteor"] = METEOR_COUNTS
        for name, width in widths.items():
            if self.arrays[name].shape != (len(self), width):
                raise ValueError(f"{name} has shape {self.arrays[name].shape}, not {(len(self), width)}")

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def cider_unavailable(self) -> str | None:
        """The reason."""
        return None if "cider" in self.arrays else "it weighs words by their rarity, and needs references that differ."

    @property
    def unread(self) -> np.ndarray:
        return self.arrays.get("unread", np.zeros((len(self), 2)))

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
            return cls(str(content["signature"]), ids, findings, arrays, content["meteor_unavailable"])
