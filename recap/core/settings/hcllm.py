"""The settings of the HC-LLM baseline (docs/hcllm.md). The defaults are safe, at its paper's sizes."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, field_validator, model_validator

from recap.core.extensions import is_extension
from recap.core.settings.schema import (
    SCRATCH,
    CleanerName,
    ConstraintSettings,
    EncoderSettings,
    Precision,
    Section,
    Share,
    Tracker,
    TrainingSettings,
)

IMAGE_SLOT, HISTORY_SLOT = "{image}", "{history}"


class HistoryInputs(StrEnum):
    """What the prompt holds of the prior study, beside the current image: the rows of the paper's Table 1."""

    CURRENT = "current"
    PRIOR_REPORT = "prior_report"
    PRIOR_IMAGE = "prior_image"
    BOTH = "both"

    @property
    def has_report(self) -> bool:
        return self in (HistoryInputs.PRIOR_REPORT, HistoryInputs.BOTH)

    @property
    def has_image(self) -> bool:
        return self in (HistoryInputs.PRIOR_IMAGE, HistoryInputs.BOTH)


class LanguageModelSettings(Section):
    """The frozen language model and its prompt."""

    name: str = "meta-llama/Llama-2-7b-chat-hf"
    """A hub id or a folder."""
    prompt: str = "Human: <Img>{image}</Img> Write the radiology report of this chest X-ray.{history}\nAssistant:"
    """Holds `{image}` and `{history}`."""
    max_prior_length: PositiveInt = 100
    """Tokens of the prior report."""
    vocabulary: Literal["all", "reports"] = "all"
    """`reports`: write only tokens of the training reports."""

    @field_validator("prompt")
    @classmethod
    def _has_slots(cls, prompt: str) -> str:
        if (prompt.count(IMAGE_SLOT), prompt.count(HISTORY_SLOT)) != (1, 1):
            raise ValueError(f"it must hold {IMAGE_SLOT} and {HISTORY_SLOT}, once each")
        return prompt


class ProjectionSettings(Section):
    """From image tokens to the language model's embeddings."""

    class_token: bool = False
    """Put the class token before the patches."""
    rank: PositiveInt | None = None
    """Read only this many features of a token, found by regression."""


class LoraSettings(Section):
    """Low-rank adapters on the encoder."""

    rank: PositiveInt | None = None
    """Tune only adapters of this rank."""
    alpha: PositiveInt = 16
    """Their scale."""
    dropout: Share = 0.1
    """Their dropout."""


class HcllmTrainingSettings(TrainingSettings):
    """HC-LLM's one training."""

    batch_size: PositiveInt = 4
    tune_encoder: bool = False
    weight_decay: Annotated[float, Field(ge=0)] = 0.01
    length_buckets: PositiveInt = 1
    """Batches drawn together and sorted by length."""
    select_by: Literal["bleu_4", "loss"] = "bleu_4"
    """The validation figure that picks the epoch."""
    validation_studies: PositiveInt | None = None
    """Validate on only this many."""


class HcllmGenerationSettings(Section):
    """HC-LLM's decoding."""

    history: bool = True
    """False tests on the current image alone."""
    beams: PositiveInt = 3
    """Beam width; 1 is greedy."""
    min_length: NonNegativeInt = 80
    """Fewest tokens of a draft."""
    max_length: PositiveInt = 120
    """Most tokens of a draft."""
    no_repeat_ngram: NonNegativeInt = 0
    """No n-gram of this length repeats; 0 allows any."""
    repetition_penalty: PositiveFloat = 2.0
    """As in transformers."""
    length_penalty: float = 2.0
    """Exponent of the length that divides a beam's score."""
    ban_false_priors: bool = True
    """No comparison unless the prompt holds the prior image."""
    batch_size: PositiveInt = 16
    """Studies drafted at once."""

    @model_validator(mode="after")
    def _lengths_in_order(self) -> Self:
        if self.min_length > self.max_length:
            raise ValueError(f"min_length {self.min_length} is above max_length {self.max_length}")
        return self


class HcllmSettings(Section):
    """All settings of an HC-LLM model and of the run that trains it."""

    kind: Literal["hcllm"] = "hcllm"
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    cleaner: CleanerName = "clinical"
    max_length: Annotated[int, Field(ge=2)] = 100  # Tokens of a target, with its end token.
    inputs: HistoryInputs = HistoryInputs.PRIOR_REPORT
    """What the prompt holds of the prior study."""
    precision: Precision = "fast"
    limit: PositiveInt | None = None
    protocol: str = "full"
    labeller: str = "rules"
    log_with: Tracker | None = None
    encoder: EncoderSettings = EncoderSettings(name="microsoft/swin-base-patch4-window7-224")
    lora: LoraSettings = LoraSettings()
    projection: ProjectionSettings = ProjectionSettings()
    language_model: LanguageModelSettings = LanguageModelSettings()
    constraints: ConstraintSettings = ConstraintSettings(similarity=1.0, contrastive=0.8, structural=1.0)
    training: HcllmTrainingSettings = HcllmTrainingSettings()
    generation: HcllmGenerationSettings = HcllmGenerationSettings()

    @model_validator(mode="after")
    def _encoder_can_serve(self) -> Self:
        if self.encoder.views > 1:
            raise ValueError("HC-LLM reads the frontal view alone, so encoder.views must be 1")
        if self.lora.rank and not self.training.tune_encoder:
            raise ValueError("lora.rank tunes the encoder, and needs training.tune_encoder=true")
        if self.lora.rank and (self.encoder.tuned_layers or not self.has_pretrained_encoder):
            raise ValueError("lora.rank needs a pretrained transformers encoder, without encoder.tuned_layers")
        return self

    @property
    def has_pretrained_encoder(self) -> bool:
        return self.encoder.name != SCRATCH and not is_extension(self.encoder.name)

    @property
    def stores_encoder(self) -> bool:
        """Otherwise its name and revision are enough to make it again."""
        return not self.has_pretrained_encoder or (self.training.tune_encoder and not self.lora.rank)

    @property
    def uses_prior(self) -> bool:
        return self.inputs is not HistoryInputs.CURRENT and self.generation.history

    @property
    def description(self) -> str:
        language_model, encoder = (Path(each.name).name for each in (self.language_model, self.encoder))
        return (
            f"HC-LLM (Liu et al., 2025): the frozen language model {language_model}, prompted through the encoder "
            f"{encoder}. It has no observations and no graph. It needs the extra llm, and the models that "
            "base_models.json names, whose licences apply."
        )
