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

Share = Annotated[float, Field(ge=0, lt=1)]
CleanerName = Literal["clinical", "mimic", "iu"]
Precision = Literal["fp32", "fast"]
Tracker = Literal["tensorboard", "aim", "clearml", "comet_ml", "dvclive", "mlflow", "swanlab", "trackio", "wandb"]
Augmentation = Literal["none", "shift", "paper"]

SCRATCH = "scratch"


class Section(BaseModel):
    """A group of settings: immutable, strict about names, and described by its attributes' docstrings."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)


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
    """The disease progression graph (Section 2.2)."""

    top_k: PositiveInt = 30
    """Words kept for each observation and relation, by PMI. The paper's K."""
    min_word_count: PositiveInt = 50
    """Sentences that must hold a word for it to be a spatial entity."""
    min_spatial_count: PositiveInt = 200
    """Sentences that must hold both an observation and a word."""
    min_temporal_count: PositiveInt = 1
    """Units that must hold an observation, a progression and a word."""
    temporal_unit: Literal["report", "sentence"] = "report"
    """Within which temporal words are counted."""
    triples: str | None = None
    """A graph file or the original's triples.json, in place of counting."""


class ScratchSettings(Section):
    """The size of the ViT that `encoder.name = "scratch"` trains from random weights."""

    width: PositiveInt = 64
    """Hidden size of the scratch ViT."""
    layers: PositiveInt = 3
    """Its blocks."""
    heads: PositiveInt = 4
    """Its attention heads."""
    patch_size: PositiveInt = 8
    """Its patches' side in pixels."""
    convolutional_stem: bool = False
    """Convolutions make the patches, so that few images suffice."""


class EncoderSettings(Section):
    """The vision encoder (Section 3.1)."""

    name: str = "google/vit-base-patch16-224-in21k"
    """A hub id, a folder, `scratch`, or `module:Class`."""
    image_size: PositiveInt | Literal["own"] = 224
    """Pixels a side; `own` is the encoder's published size."""
    views: Annotated[int, Field(ge=1, le=2)] = 1
    """2 adds the lateral view, where a study has one."""
    tuned_layers: PositiveInt | None = None
    """Tune only this many of the last blocks."""
    finding_grid: PositiveInt | None = None
    """Stage 1 reads the patches, averaged to this many a side."""
    pooling: Literal["pooler", "class_mean_max"] = "pooler"
    """The image's summary vector."""
    token_grid: PositiveInt | None = None
    """Average the patches to this many a side for the text model."""
    scratch: ScratchSettings = ScratchSettings()


class TrainingSettings(Section):
    """The optimiser and schedule of any training."""

    epochs: PositiveInt = 5
    """Passes over the training split."""
    max_steps: PositiveInt | None = None
    """Train for this many steps, in place of `epochs`."""
    batch_size: PositiveInt = 32
    """Studies a step, over all processes."""
    micro_batch_size: PositiveInt | None = None
    """Studies in memory at once; gradients accumulate."""
    loader_workers: NonNegativeInt | None = None
    """Processes that prepare batches: 4 for a CUDA card, else 0."""
    learning_rate: PositiveFloat = 1e-4
    """AdamW's peak rate, outside the encoder."""
    tune_encoder: bool = True
    """Otherwise its features are computed once and cached."""
    encoder_learning_rate: PositiveFloat = 1e-4
    """The encoder's peak rate."""
    weight_decay: NonNegativeFloat = 0.0
    """AdamW's."""
    warmup_share: Share = 0.0
    """Share of steps of linear warm-up; a linear decay follows."""
    validate_every: PositiveInt = 1
    """Epochs between validations. The last is always validated."""
    checkpoint_seconds: NonNegativeFloat = 300.0
    """Time between checkpoints."""


class Stage1Settings(TrainingSettings):
    """Observation and progression prediction (Section 3.2)."""

    batch_size: PositiveInt = 128
    augmentation: Augmentation = "paper"
    """`paper` crops and flips; `shift` keeps left and right."""
    detection_weight: PositiveFloat = 3.0
    """Weight of mentioned findings in the detection loss. The paper's alpha_d."""
    thresholds: Literal["fixed", "prevalence", "expected_f1"] = "fixed"
    """0.5, or chosen on held-out studies."""
    mention_rate: PositiveFloat = 1.0
    """Mention findings this many times as often as reports do."""
    finding_rate: PositiveFloat = 1.0
    """Above 1, more findings are called present."""
    progression_head: Literal["study", "finding"] = "study"
    """`finding` compares the two images' patches, for each finding."""
    size_head: bool = False
    """Grade each finding as mild, moderate or severe."""
    select_by: Literal["macro_f1", "auroc"] = "macro_f1"
    """The validation figure that picks the epoch."""
    folds: Annotated[int, Field(ge=1, le=20)] = 1
    """Above 1, thresholds and tests come from cross-validation."""
    chance_test: bool = True
    """Leave out what held-out studies cannot tell from chance."""


class ConstraintSettings(Section):
    """The weights of HC-LLM's three constraints. Its paper has 1, 0.8 and 1."""

    similarity: NonNegativeFloat = 0.0
    """Weight of HC-LLM's similarity constraint."""
    contrastive: NonNegativeFloat = 0.0
    """Weight of its contrastive constraint."""
    structural: NonNegativeFloat = 0.0
    """Weight of its structural constraint."""
    temperature: PositiveFloat = 0.07
    """Of the contrastive constraint."""

    def __bool__(self) -> bool:
        return bool(self.similarity or self.contrastive or self.structural)


class HistorySettings(Section):
    """What Stage 2 reads of earlier studies."""

    priors: Annotated[int, Field(ge=1, le=8)] = 1
    """How many earlier studies Stage 2 reads."""
    elapsed: bool = False
    """Tell it the time since each."""
    rewrite_first_visits: bool = False
    """Take comparisons out of training reports that have no prior."""
    dropout: Share = 0.0
    """Probability that a follow-up is trained on as a first visit."""
    partial_dropout: Share = 0.0
    """Probability that its priors lose their images, or else their reports."""


class Stage2Settings(TrainingSettings):
    """The report generator (Section 3.3)."""

    epochs: PositiveInt = 10
    encoder_learning_rate: PositiveFloat = 5e-5
    width: PositiveInt = 768
    """Hidden size."""
    heads: PositiveInt = 8
    """Attention heads."""
    feed_forward_width: PositiveInt = 768
    """Inner size of feed-forward layers."""
    encoder_layers: PositiveInt = 3
    """Of each of the two encoders."""
    decoder_layers: PositiveInt = 3
    """Of the decoder."""
    graph_layers: PositiveInt = 3
    """Of the R-GCN."""
    positions: PositiveInt = 1024
    """The longest sequence of image and text tokens."""
    initial_deviation: PositiveFloat = 0.02
    """Of random weights; a narrow network learns sooner from more."""
    dropout: Share = 0.1
    """On embeddings and residual branches."""
    inner_dropout: Share = 0.1
    """On attention weights and feed-forward activations."""
    neighbour_weight: NonNegativeFloat = 2.0
    """Weight of a node's neighbours in PrR. The paper's gamma."""
    reasoning_scale: PositiveFloat = 1.0
    """Multiplies PrR's scores before tanh, which otherwise saturates."""
    gate_loss_weight: NonNegativeFloat = 0.5
    """Weight of the graph gate's loss. The paper's lambda."""
    spliced_share: NonNegativeFloat = 0.0
    """Sentence-mixing augmentation: extra studies per first visit."""
    reads_negatives: bool = True
    """Off, it is told only what is present or has changed."""
    grounded: bool = False
    """State only the details that Stage 1 or the prior report supports, through the graph."""
    reads_indication: bool = False
    """Read the reason for the examination, where there is one."""
    writes_impression: bool = False
    """Write an impression beside the findings."""
    length_buckets: PositiveInt = 1
    """Batches drawn together and sorted by length, to spare padding."""
    select_by: Literal["bleu_4", "loss"] = "bleu_4"
    """The validation figure that picks the epoch."""
    extra_loss: str | None = None
    """A loss of your own, as `module:Class`."""
    constraints: ConstraintSettings = ConstraintSettings()

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width {self.width} is not a multiple of heads {self.heads}")
        return self


class GenerationSettings(Section):
    """Decoding. Changing these trains nothing."""

    beams: PositiveInt = 4
    """Beam width; 1 is greedy."""
    no_repeat_ngram: NonNegativeInt = 3
    """No n-gram of this length repeats; 0 allows any."""
    length_penalty: float = 1.0
    """Exponent of the length that divides a beam's score."""
    guidance: NonNegativeFloat = 0.0
    """Strength of classifier-free guidance towards Stage 1's findings."""
    ban_false_priors: bool = True
    """A draft that was given no prior makes no comparison."""
    ban_unknown: bool = True
    """No draft holds the unknown token or a redaction."""
    samples: NonNegativeInt = 0
    """Sampled candidates for minimum Bayes risk (MBR) decoding."""
    compose: bool = False
    """Apply MBR to the candidates' sentences."""
    agreement_weight: NonNegativeFloat = 0.3
    """What each disagreement with Stage 1 costs a candidate."""
    detail_confidence: Annotated[float, Field(ge=0, le=1)] = 0.7
    """The probability that Stage 1's side or size needs, to be stated."""
    hedge_margin: Share = 0.15
    """Hedge a finding within this share of the way from its threshold to 1."""
    batch_size: PositiveInt = 16
    """Studies drafted at once."""
    operating_point: str = BEST_F1
    """`f1`, `precision=P` or `recall=R`, for each finding."""

    @field_validator("operating_point")
    @classmethod
    def _is_operating_point(cls, text: str) -> str:
        OperatingPoint.parse(text)
        return text


class Settings(Section):
    """All settings of a RECAP model and of the run that trains it."""

    kind: Literal["recap"] = "recap"
    """The model: `recap` or `hcllm`."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """Of all randomness."""
    cleaner: CleanerName = "clinical"
    """How reports become tokens."""
    min_count: PositiveInt = 10
    """Training patients who must have a word; under `compatibility`, occurrences."""
    max_length: Annotated[int, Field(ge=3)] = 104
    """Tokens of a report."""
    compatibility: bool = False
    """Reproduce the accidents of the authors' program."""
    ablation: Ablation = Ablation.NONE
    """A variant of the paper's Table 4."""
    precision: Precision = "fp32"
    """`fast` is bfloat16 where the hardware has it."""
    limit: PositiveInt | None = None
    """A trial on this many studies of each split."""
    protocol: str = "full"
    """How the test drafts are scored."""
    labeller: str = "rules"
    """What labels them."""
    log_with: Tracker | None = None
    """Send training curves to `tensorboard`, or another tracker of Accelerate's."""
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
    def is_grounded(self) -> bool:
        """Without Stage 1 there is no evidence to hold a draft to."""
        return self.stage2.grounded and self.ablation.uses_observations

    @property
    def stage2_tunes_encoder(self) -> bool:
        """Without Stage 1, a ViT from scratch has learnt nothing yet, and so cannot be frozen."""
        return self.stage2.tune_encoder or (self.encoder.name == SCRATCH and not self.ablation.uses_observations)
