"""The counts that a saved model keeps of its training data, which decide what it may claim to read and to assess."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from recap.core.files import damage_reported, read_versioned, write_versioned
from recap.core.studies.corpus import Corpus
from recap.core.studies.observations import FINDINGS, NO_FINDING, POSITIVE, UNCERTAIN

FORMAT_VERSION = 1
DATA_FILE = "training.json"


@dataclass(frozen=True, kw_only=True)
class TrainingData:
    """Counts of what a model was trained on."""

    format: str
    content_hash: str
    synthetic: bool
    sections: str
    labels: str
    studies: int
    patients: int
    follow_ups: int
    positives: Mapping[str, int]
    reads_lateral: bool  # Did any study have that view, here or in the model that was fine-tuned?
    started_from: str | None = None  # The hash of the model that was fine-tuned.
    inherits_follow_ups: bool = False  # Had that model seen any?

    @property
    def knows_follow_ups(self) -> bool:
        return bool(self.follow_ups) or self.inherits_follow_ups

    @classmethod
    def of(cls, corpus: Corpus, limit: int | None) -> "TrainingData":
        studies, provenance = corpus.split("train")[:limit], corpus.provenance
        return cls(
            format=provenance.format,
            content_hash=corpus.content_hash,
            synthetic=provenance.synthetic,
            sections=provenance.sections,
            labels="a label file" if provenance.labels.startswith("file:") else provenance.labels,
            studies=len(studies),
            patients=len({study.patient_id for study in studies}),
            follow_ups=sum(study.prior_id is not None for study in studies),
            reads_lateral=any(study.lateral for study in studies),
            positives={
                finding: sum(study.labels[index] in (POSITIVE, UNCERTAIN) for study in studies)
                for index, finding in enumerate(FINDINGS)
            },
        )

    def save(self, model: Path) -> None:
        write_versioned(model / DATA_FILE, asdict(self), version=FORMAT_VERSION)

    @classmethod
    def load(cls, model: Path) -> "TrainingData | None":
        """None for an imported model."""
        if not (path := model / DATA_FILE).is_file():
            return None
        stored = read_versioned(path, version=FORMAT_VERSION)
        with damage_reported(path):
            return cls(**{name: stored[name] for name in cls.__annotations__})


def unseen_findings(data: TrainingData | None) -> tuple[str, ...]:
    """The findings that no training study had. An imported model does not record them."""
    return tuple(name for name in FINDINGS if data and name != NO_FINDING and data.positives.get(name) == 0)
