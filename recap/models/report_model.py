"""`ReportModel`, the one interface through which `Pipeline` and runs use a model. It loads without torch."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol

from recap.core.settings.loading import AnySettings
from recap.core.studies.corpus import Corpus
from recap.core.studies.study import Study
from recap.models.training_data import TrainingData

if TYPE_CHECKING:
    import numpy as np

    from graph_builder.subgraph import Edge
    from stage1.image_sources import ImageSource
    from stage1.predictor import Assessment, ObservationPredictor
    from stage2.attribution import TokenSource
    from stage2.data.cases import Case
    from stage2.decoding.corrections import Corrections

PriorPart = Literal["study", "image", "report"]


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    """What a model reads and predicts."""

    views: int = 1  # 2 if it reads the lateral view too.
    priors: int
    partial_history: bool  # Does it take a prior's image without its report, and the reverse?
    observations: bool = False
    finding_progressions: bool = False
    details: bool = False  # Can a finding's side and size be set?
    indication: bool = False


@dataclass(frozen=True)
class GenerationOutput:
    """One draft, and what it was generated from."""

    text: str  # Cleaned tokens.
    assessment: "Assessment | None"  # None from a model without Stage 1.
    case: "Case"  # What the decoder was given.
    impression: str | None = None  # From a model that writes one.


@dataclass(frozen=True)
class Attribution:
    """Where a draft came from: each token's gates, the study's subgraph, and Stage 1's heat maps."""

    tokens: Sequence["TokenSource"]
    edges: Sequence["Edge"]
    heat_maps: "np.ndarray | None"  # [findings, rows, columns]


class ReportModel(Protocol):
    """A model that drafts reports. The defaults suit one that has no Stage 1 and no graph."""

    settings: AnySettings
    data: TrainingData | None  # None for an imported model.
    predictor: "ObservationPredictor | None" = None  # Stage 1.
    needs_prior_labels: bool = False  # Does it read the observations of a prior report, beside its text?
    is_deterministic: bool = False  # Does a case get the same draft in any batch?

    @property
    @abstractmethod
    def capabilities(self) -> Capabilities: ...

    @abstractmethod
    def why_ignored(self, part: PriorPart) -> str | None:
        """Words that complete "This model ...", or None if it reads that part of a prior."""

    @abstractmethod
    def prior_report_length(self, report: str) -> tuple[int, int]:
        """Its tokens, and how many of them the model reads."""

    @abstractmethod
    def cached_images(self, corpus: Corpus, studies: Sequence[Study], cache: Path) -> "ImageSource | None":
        """The encoder's features of `studies`, kept in the folder `cache`. None unless the encoder is frozen."""

    @abstractmethod
    def draft(self, cases: Sequence["Case"], images: "ImageSource | None" = None) -> list[GenerationOutput]:
        """One batch. `images` may supply the encoder's features."""

    @abstractmethod
    def parameter_count(self) -> int: ...

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Into a new folder. Commands use `recap.models.registry.save_model`, which adds the checksums."""

    def draft_consistent(self, case: "Case", corrections: "Corrections") -> tuple[GenerationOutput, list[str]]:
        """A draft that contradicts no observation or correction, and warnings of what it lost or omits."""
        return self.draft([case])[0], []

    def draft_many(self, cases: Sequence["Case"]) -> list[tuple[GenerationOutput, list[str]]]:
        """As `draft_consistent` without corrections, for one batch."""
        return [(output, []) for output in self.draft(cases)]

    def explain(self, output: GenerationOutput) -> Attribution | None:
        return None

    def knows_words_of(self, report: str) -> bool:
        """Is most of `report` in the vocabulary? With subword tokens, all of it is."""
        return True

    def batch_key(self, case: "Case") -> int:
        """Cases are sorted by this before they are batched."""
        return 0

    def warn_of_truncation(self, cases: Sequence["Case"]) -> None:
        """Before a split is drafted, say how many of its prior reports do not fit a prompt."""
        return
