"""The corpus: studies, and a record of where they came from and what was left out."""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, field
from functools import cached_property
from typing import Any

from recap.core.errors import RecapError, unknown_name
from recap.core.studies.observations import FINDINGS
from recap.core.studies.study import SPLITS, Study


@dataclass(frozen=True, slots=True)
class Exclusion:
    """Something in the source that is not in the corpus."""

    id: str
    reason: str  # Short and the same for all its cases, which are counted by it.
    detail: str = ""  # The file or row. Never report text.


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """Where a corpus's studies, labels, priors and progressions came from."""

    format: str  # A reader's name, or "phantom-v<N>".
    source: str = ""
    sections: str = "findings"  # What `Study.report` holds; "none" in a corpus of labels alone.
    unit: str = "study"  # Or "image".
    labels: str  # Who labelled the reports: a labeller's name, or "file:<name>".
    priors: str = "none"  # How priors were found.
    progressions: str = "none"
    entities: str = "reports"  # Where the graph's spatial entities come from; or "radgraph".
    findings: tuple[str, ...] = FINDINGS  # Those that can occur, and that clinical scores average over.
    synthetic: bool = False
    details: Mapping[str, Any] = field(default_factory=dict)  # Options and counts of the reader.

    @property
    def has_reports(self) -> bool:
        return self.sections != "none"


@dataclass(frozen=True, kw_only=True)
class Corpus:
    """A prepared data set: what training, generation and scoring read."""

    studies: Sequence[Study]
    provenance: Provenance
    exclusions: Sequence[Exclusion] = ()
    # Training reports, by id, of studies excluded for their image alone. Published vocabularies count them.
    imageless_training_reports: Mapping[str, str] = field(default_factory=dict)
    spatial_entities: tuple[str, ...] = ()  # RadGraph's, for the training reports, where `provenance.entities` says so.

    @cached_property
    def by_id(self) -> dict[str, Study]:
        return {study.id: study for study in self.studies}

    def split(self, name: str) -> list[Study]:
        """The studies to train on or score, in the corpus's order."""
        if name not in SPLITS:
            raise unknown_name("split", name, SPLITS)
        return [study for study in self.studies if study.split == name and not study.prior_only]

    def prior_of(self, study: Study) -> Study | None:
        return None if study.prior_id is None else self.by_id[study.prior_id]

    def history(self, study: Study, most: int) -> list[Study]:
        """Its prior, that one's prior, and so on."""
        prior = self.prior_of(study) if most else None
        return [] if prior is None else [prior, *self.history(prior, most - 1)]

    def require_reports(self) -> None:
        if not self.provenance.has_reports:
            raise RecapError(
                "The corpus has labels and no reports, so it serves Stage 1 alone. Pre-train on it with `recap stage1 "
                "CORPUS --preset cpu-pretrain`, or score a model on it with `recap evaluate`."
            )

    def training_reports(self) -> list[str]:
        """All that a vocabulary may be counted on."""
        self.require_reports()
        return [study.report for study in self.split("train")] + list(self.imageless_training_reports.values())

    @cached_property
    def content_hash(self) -> str:
        """Covers all that training and scoring read, and is the same wherever the data set lies."""
        hasher = hashlib.sha256()
        for study in self.studies:
            names = [os.path.basename(image.path) for image in study.images]  # noqa: PTH119
            history = (study.prior_id, study.prior_only, study.progressions, sorted(study.finding_progressions.items()))
            row = (study.id, study.patient_id, study.split, names, study.report, study.labels, history)
            hasher.update(json.dumps(row).encode())
            if study.finding_labels or study.boxes:
                hasher.update(json.dumps([sorted(study.finding_labels.items()), *map(astuple, study.boxes)]).encode())
        hasher.update(json.dumps(sorted(self.imageless_training_reports.items())).encode())
        hasher.update(" ".join(self.spatial_entities).encode())
        return hasher.hexdigest()[:16]
