"""Aggregate figures, from which every table is laid out. They hold nothing of any one study."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from recap.core.files import damage_reported, read_versioned, write_versioned
from recap.metrics.signature import parse_signature

FORMAT_VERSION = 1
CEILING = "Reference itself (ceiling)"  # The name of its row.

Role = Literal["model", "ablation", "system", "control"]
Subset = Literal["all", "first_visits", "follow_ups"]


class Figure(BaseModel, frozen=True):
    """One cell's number, with what is known of its uncertainty."""

    value: float  # The mean over seeds.
    deviation: float | None = None  # Over seeds.
    low: float | None = None  # The 95% interval.
    high: float | None = None
    p_value: float | None = None  # Of a difference.


class Row(BaseModel):
    """One system's figures."""

    name: str
    role: Role
    published: bool = False
    uses_prior: bool | None = None  # None where unknown.
    seeds: int = 1
    seen_in_training: int = 0  # Test studies whose patients were.
    # By the keys of metrics.json, and by `stage1.KEY` and `FINDING.RATE`.
    figures: dict[Subset, dict[str, Figure]] = {}
    differences: dict[Subset, dict[str, Figure]] = {}  # This row minus `Results.against`.

    @property
    def label(self) -> str:
        return f"{self.name} (published)" if self.published else self.name


class Results(BaseModel):
    """The content of results.json."""

    signature: str
    trial: bool
    resamples: int
    against: str
    studies: dict[Subset, int]
    support: dict[str, int]  # Of each finding.
    rows: list[Row]
    added: dict[str, str] = {}  # The definition of each metric that --metric added, by its key.
    published_source: str | None = None
    remarks: list[str] = []  # What is missing, and why.
    # Only `recap tables` knows the rest. Counts are of train, val and test.
    observations: dict[str, list[int]] = {}
    progressions: dict[str, list[int]] = {}
    settings: dict[str, Any] = {}
    versions: dict[str, str] = {}
    hardware: dict[str, Any] = {}

    @property
    def fields(self) -> dict[str, str]:
        return parse_signature(self.signature)

    @property
    def marks(self) -> list[str]:
        marks = {
            "trial": self.trial,
            "synthetic": self.fields["data"].startswith("synthetic"),
            "contaminated": any(row.seen_in_training for row in self.rows),
        }
        return [mark for mark, applies in marks.items() if applies]

    def save(self, path: Path) -> None:
        write_versioned(path, self.model_dump(exclude_defaults=True), version=FORMAT_VERSION)

    @classmethod
    def load(cls, path: Path) -> "Results":
        content = read_versioned(path, version=FORMAT_VERSION)
        with damage_reported(path):
            return cls.model_validate(content)
