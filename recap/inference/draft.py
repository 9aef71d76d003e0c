"""What `Pipeline.report` takes and returns. Nothing here needs torch."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal

from PIL import Image

from recap.core.text.readable import NOTICE

ImageInput = str | os.PathLike[str] | Image.Image
Status = Literal["positive", "negative", "unmentioned", "not_assessed"]
IMPRESSION_HEADING = "\nImpression:"


@dataclass(frozen=True, kw_only=True)
class Prior:
    """An earlier study of the same patient."""

    image: ImageInput | None = None
    report: str | None = None  # Its text.
    days_before: float | None = None


@dataclass(frozen=True)
class DraftObservation:
    """One finding. "not_assessed" says that the model never learnt it; its probability then means nothing."""

    name: str
    status: Status
    probability: float  # That the finding is present. A correction leaves it as it was.
    # Above this, Stage 1 calls it present. None where two heads decide, each at 0.5, as in the paper.
    threshold: float | None = None
    progression: str | None = None  # Its own change since the prior, from a model that predicts that.
    corrected: bool = False  # Did the user set its status, progression, side or size?
    # Where it is, if it is present: the patient's "left", "right" or "both". None if the model has not learnt that.
    side: str | None = None
    side_probability: float | None = None
    size: str | None = (
        None  # Likewise "mild", "moderate" or "severe". A side or size that the user set has no probability.
    )
    size_probability: float | None = None
    hedged: bool = False  # Is it so near its threshold that the draft only suspects it?


@dataclass(frozen=True)
class GraphEdge:
    """Nodes are words, observations ("Edema:Positive") and the prior's observations ("pre_Edema:Positive")."""

    source: str
    relation: str  # A progression, "spatial" or "observation".
    destination: str


@dataclass(frozen=True)
class WordSource:
    """What the prior record and the graph contributed to one word of a draft."""

    text: str  # As in the report, with its capitals and any full stop. Joined by spaces, the words are the findings.
    prior_share: float  # The gate alpha of the last decoder layer: how much of its state came from the prior record.
    graph_share: float  # How much of the word's probability came from the graph.
    edge: GraphEdge | None  # The word's best-scoring edge, if the graph offered the word.
    # Of a side, size, nature, device name or "new": "image", "prior report", "prior study" or "user".
    evidence: str | None = None


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """Where a draft came from: its words' attributions, the subgraph and the heat maps."""

    words: tuple[WordSource, ...]
    edges: tuple[GraphEdge, ...]  # The study's subgraph.
    # Per finding, rows of values from 0 to 1 that span the whole current image. Model attention, and no more.
    heat_maps: Mapping[str, tuple[tuple[float, ...], ...]]


@dataclass(frozen=True, kw_only=True)
class Draft:
    """A study's unverified report, with the decisions that it was written from."""

    report: str  # The findings and, from a model that writes one, the impression under its heading.
    raw_report: str  # The model's own tokens of the findings, as `recap generate` writes them.
    observations: tuple[DraftObservation, ...]  # All 14; none from a model without Stage 1.
    progressions: tuple[str, ...]  # Of "Better", "Worse" and "No status change"; none for a first visit.
    follow_up: bool  # Was the draft written with a prior record?
    notice: str = NOTICE
    warnings: tuple[str, ...] = ()  # What was left out, cut or not achieved. They hold no patient data.
    explanation: Explanation | None = None  # Only on request.
    not_assessed: tuple[str, ...] = ()  # Findings that the model never learnt, and so neither asserts nor denies.
    edited: bool = False  # Did a person change the text? `raw_report` is still the model's.

    @property
    def findings(self) -> str:
        return self.report.partition(IMPRESSION_HEADING)[0].strip()

    @property
    def impression(self) -> str | None:
        return self.report.partition(IMPRESSION_HEADING)[2].strip() or None

    def __str__(self) -> str:
        return self.report

    def as_dict(self) -> dict[str, Any]:
        """What `recap report --format json` prints."""
        fields = {key: list(value) if isinstance(value, tuple) else value for key, value in asdict(self).items()}
        return {"report": self.report, "findings": self.findings, "impression": self.impression, **fields}
