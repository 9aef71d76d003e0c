"""Every setting, with its type and range. The defaults are safe, at the paper's sizes; presets change them.

A new setting needs a line in `stored.EARLIER_BEHAVIOUR`.
"""

import math
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from recap.core.settings.operating_point import BEST_F1, OperatingPoint
from recap.core.studies.observations import FINDINGS
from recap.core.text.cleaners import CleanerName

Share = Annotated[float, Field(ge=0, lt=1)]
Precision = Literal["fp32", "fast"]
Augmentation = Literal["none", "shift", "paper"]

SCRATCH = "scratch"


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Ablation(StrEnum):
    """The variants of the paper's Table 4."""

    NONE = "none"
    NO_PRR = "no_prr"  # No graph.
    NO_PRO = "no_pro"  # No prior record, progressions or temporal edges.
    NO_OBS = "no_obs"  # No observation tokens or graph.
    NO_OP = "no_op"  # The image alone.

    @property
    def uses_observations(self) -> bool:
        return self not in (Ablation.NO_OBS, Ablation.NO_OP)

    @property
    def uses_prior(self) -> bool:
        return self not in (Ablation.NO_PRO, Ablation.NO_OP)

    @property
    def uses_graph(self) -> bool:
        return self in (Ablation.NONE, Ablation.NO_PRO)


class GraphSettings(Section):
    top_k: PositiveInt = 30
    min_word_count: PositiveInt = 50  # Sentences that must hold a word for it to be a spatial entity.
    min_spatial_count: PositiveInt = 200  # Sentences that must hold both an observation and a word.
    min_temporal_count: PositiveInt = 1  # Units that must hold an observation, a progression and a word.
    temporal_unit: Literal["report", "sentence"] = "report"  # Within which temporal words are counted.
    triples: str | None = None  # A graph file or the original's triples.json, to use in place of counting.


class ScratchSettings(Section):
    """The size of the ViT that `encoder.name = "scratch"` trains from random weights."""

    width: PositiveInt = 64
    layers: PositiveInt = 3
    heads: PositiveInt = 4
    patch_size: PositiveInt = 8


class EncoderSettings(Section):
    name: str = "google/vit-base-patch16-224-in21k"  # A hub id, a folder, "scratch", or module:Class.
    image_size: PositiveInt | Literal["own"] = 224
    views: Annotated[int, Field(ge=1, le=2)] = 1  # 2 adds the lateral view, where a study has one.
    tuned_layers: PositiveInt | None = None  # Where the encoder is tuned, only this many of its last blocks are.
    finding_grid: PositiveInt | None = None  # Stage 1 reads the patches, averaged to this many a side.
    pooling: Literal["pooler", "class_mean_max"] = "pooler"  # What Stage 1's heads read.
    token_grid: PositiveInt | None = None  # Average the patches down to this many a side for Stage 2.
    scratch: ScratchSettings = ScratchSettings()


class TrainingSettings(Section):
    epochs: PositiveInt = 5
    max_steps: PositiveInt | None = None
    batch_size: PositiveInt = 32
    micro_batch_size: PositiveInt | None = None  # Studies in memory at once; gradients add up to the batch's.
    learning_rate: PositiveFloat = 1e-4
    tune_encoder: bool = True  # A frozen encoder's features are computed once.
    encoder_learning_rate: PositiveFloat = 1e-4
    weight_decay: NonNegativeFloat = 0.0
    warmup_share: Share = 0.0
    max_grad_norm: PositiveFloat = 1.0
    validate_every: PositiveInt = 1  # Epochs. The last is always validated.
    checkpoint_seconds: NonNegativeFloat = 300.0


class Stage1Settings(TrainingSettings):
    batch_size: PositiveInt = 128
    augmentation: Augmentation = "paper"  # Applies only while the encoder is tuned.
    detection_weight: PositiveFloat = 3.0  # The paper's alpha_d.
    thresholds: Literal["fixed", "prevalence", "expected_f1"] = "fixed"
    mention_rate: PositiveFloat = 1.0  # Unless `fixed`, detect findings this many times as often as reports do.
    finding_rate: PositiveFloat = 1.0  # Above 1, more findings are called present: recall for precision.
    progression_head: Literal["study", "finding"] = "study"  # `finding` compares the two images' patches.
    select_by: Literal["macro_f1", "auroc"] = "macro_f1"
    folds: Annotated[int, Field(ge=1, le=20)] = 1  # Above 1, a frozen encoder's heads are cross-validated.
    chance_test: bool = True  # A finding that held-out studies cannot tell from chance is not assessed.


class ConstraintSettings(Section):
    """The weights of HC-LLM's three constraints. Its paper has 1, 0.8 and 1."""

    similarity: NonNegativeFloat = 0.0
    contrastive: NonNegativeFloat = 0.0
    structural: NonNegativeFloat = 0.0
    temperature: PositiveFloat = 0.07

    def __bool__(self) -> bool:
        return bool(self.similarity or self.contrastive or self.structural)


class HistorySettings(Section):
    priors: Annotated[int, Field(ge=1, le=8)] = 1  # How many earlier studies Stage 2 reads.
    elapsed: bool = False  # Tell it the time since each.
    rewrite_first_visits: bool = False  # Take the comparisons out of a training report that has no prior.
    dropout: Share = 0.0  # The chance that a follow-up is trained on as a first visit.
    partial_dropout: Share = 0.0  # The chance that its priors lose their images, or else their reports.


class Stage2Settings(TrainingSettings):
    epochs: PositiveInt = 10
    encoder_learning_rate: PositiveFloat = 5e-5
    width: PositiveInt = 768
    heads: PositiveInt = 8
    feed_forward_width: PositiveInt = 768
    encoder_layers: PositiveInt = 3
    decoder_layers: PositiveInt = 3
    graph_layers: PositiveInt = 3
    positions: PositiveInt = 1024
    initial_deviation: PositiveFloat = 0.02  # BART's, for width 768; a narrow network learns sooner from more.
    dropout: Share = 0.1
    inner_dropout: Share = 0.1  # On attention weights and feed-forward activations.
    neighbour_weight: NonNegativeFloat = 2.0  # The paper's gamma.
    reasoning_scale: PositiveFloat = 1.0  # Multiplies PrR's scores before tanh, which otherwise soon saturates.
    gate_loss_weight: NonNegativeFloat = 0.5  # The paper's lambda.
    spliced_share: NonNegativeFloat = 0.0  # Extra training studies per first visit (stage2/data/sentence_mixing.py).
    reads_negatives: bool = True  # Off, it is told only what is present or has changed.
    length_buckets: PositiveInt = 1  # Batches drawn together and sorted by length, to spare padding.
    select_by: Literal["bleu_4", "loss"] = "bleu_4"
    extra_loss: str | None = None  # module:Class (docs/extending.md).
    constraints: ConstraintSettings = ConstraintSettings()

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width {self.width} is not a multiple of heads {self.heads}")
        return self


class GenerationSettings(Section):
    beams: PositiveInt = 4
    no_repeat_ngram: NonNegativeInt = 3  # 0 allows any repetition.
    length_penalty: float = 1.0
    guidance: NonNegativeFloat = (
        0.0  # How hard drafts are pushed to state the findings (stage2/decoding/logits_processors.py).
    )
    ban_false_priors: bool = True  # A draft that was given no prior makes no comparison.
    ban_unknown: bool = True  # No draft holds the unknown token or a redaction.
    samples: NonNegativeInt = 0  # Further candidates, among which the draft is chosen (stage2/decoding/mbr.py).
    compose: bool = False  # Put the draft together from their sentences (stage2/decoding/sentence_mbr.py).
    agreement_weight: NonNegativeFloat = 0.3  # What each disagreement with Stage 1 costs a candidate.
    batch_size: PositiveInt = 16
    operating_point: str = BEST_F1  # Or precision=P or recall=R, of each finding (docs/stage1.md).

    @field_validator("operating_point")
    @classmethod
    def _is_operating_point(cls, text: str) -> str:
        OperatingPoint.parse(text)
        return text


class Settings(Section):
    kind: Literal["recap"] = "recap"
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    cleaner: CleanerName = "clinical"
    min_count: PositiveInt = 10  # Training patients whose reports must hold a word; under compatibility, occurrences.
    max_length: Annotated[int, Field(ge=3)] = 104
    compatibility: bool = False  # Reproduce the accidents of the authors' program (docs/model.md).
    ablation: Ablation = Ablation.NONE
    precision: Precision = "fp32"
    limit: PositiveInt | None = None  # A trial: only this many studies of each split.
    protocol: str = "full"  # How a run scores its test drafts.
    labeller: str = "rules"  # Who labels them.
    graph: GraphSettings = GraphSettings()
    encoder: EncoderSettings = EncoderSettings()
    stage1: Stage1Settings = Stage1Settings()
    stage2: Stage2Settings = Stage2Settings()
    history: HistorySettings = HistorySettings()
    generation: GenerationSettings = GenerationSettings()

    @model_validator(mode="after")
    def _patches_are_read(self) -> Self:
        if self.stage1.progression_head == "finding" and self.encoder.finding_grid is None:
            raise ValueError("stage1.progression_head=finding compares patches, and needs encoder.finding_grid")
        return self

    @property
    def description(self) -> str:
        encoder = "a ViT trained from scratch" if self.encoder.name == SCRATCH else Path(self.encoder.name).name
        return f"RECAP (Hou et al., 2023), a two-stage transformer, on {encoder}."

    @property
    def fitted_encoder(self) -> EncoderSettings:
        """With a token grid, where none is set, at which all views fit Stage 2's positions beside the text."""
        room = (self.stage2.positions - max(self.max_length, 1 + len(FINDINGS))) // self.encoder.views
        grid = self.encoder.token_grid or max(1, math.isqrt(max(0, room - 1)))
        return self.encoder.model_copy(update={"token_grid": grid})

    @property
    def stage2_tunes_encoder(self) -> bool:
        """Without Stage 1, a ViT from scratch has learnt nothing yet, and so cannot be frozen."""
        return self.stage2.tune_encoder or (self.encoder.name == SCRATCH and not self.ablation.uses_observations)
