"""HC-LLM as a `ReportModel`, and its folder: the trained tensors, and the names and revisions of the base models."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor, nn

from recap.core.console import warn
from recap.core.images.pixels import ImageRef
from recap.core.settings.hcllm import HcllmSettings, HistoryInputs
from recap.core.settings.stored import weights_file, write_model_settings
from recap.core.studies.corpus import Corpus
from recap.core.studies.study import Study
from recap.core.training.devices import autocast
from recap.core.training.weights import load_weights, write_tensors
from recap.models.hcllm.base_models import PinnedModel, fetch, fetch_pinned, read_base_model, write_base_models
from recap.models.hcllm.language import LanguageModel, Prompt
from recap.models.hcllm.prompts import PromptBuilder
from recap.models.hcllm.vision import Projection, add_adapters
from recap.models.report_model import Capabilities, GenerationOutput, PriorPart, ReportModel
from recap.models.training_data import TrainingData, unseen_findings
from stage1.encoder import ImageFeatures, VisionEncoder
from stage1.image_sources import CachedImages, ImageSource, LiveImages, image_paths
from stage2.data.cases import Case, PriorRecord
from stage2.decoding.withholding import supported

_ENCODER_FOLDER = "encoder"


class TrainedParts(nn.Module):
    """What is saved, beside an encoder that is stored whole."""

    writable: Tensor  # For each token of the vocabulary, whether a draft may hold it.

    def __init__(self, encoder: VisionEncoder, language: LanguageModel, settings: HcllmSettings) -> None:
        super().__init__()
        self.projection = Projection(encoder, language.width, settings.projection)
        self.adapters = add_adapters(encoder, settings.lora) if settings.lora.rank else None
        self.register_buffer("writable", torch.ones(language.vocabulary_size, dtype=torch.bool))


class HcllmModel(ReportModel):
    """The encoder, the trained projection and the frozen language model."""

    settings: HcllmSettings
    is_deterministic = True

    def __init__(self, settings: HcllmSettings, data: TrainingData | None, saved: Path | None = None) -> None:
        """Untrained, or else as it was saved in the folder `saved`."""
        self.settings, self.data = settings, data
        self.base_models: dict[str, PinnedModel] = {}
        language_folder = self._fetch("language_model", settings.language_model.name, saved)
        if saved is not None and settings.stores_encoder:
            self.encoder = VisionEncoder.load(saved / _ENCODER_FOLDER, settings.encoder)
        else:
            name = settings.encoder.name
            name = str(self._fetch("encoder", name, saved)) if settings.has_pretrained_encoder else name
            self.encoder = VisionEncoder.from_settings(settings.encoder.model_copy(update={"name": name}))
        self.language = LanguageModel(settings.language_model.name, language_folder, settings.precision)
        self.parts = TrainedParts(self.encoder, self.language, settings).to(self.language.device).eval()
        self.encoder.to(self.language.device).eval()
        self.prompts = PromptBuilder(self.language, settings, self.parts.projection.prompt_tokens)
        if saved is not None:
            load_weights(self.parts, weights_file(saved, settings))
            self.restrict(self.parts.writable)

    def _fetch(self, role: str, name: str, saved: Path | None) -> Path:
        if saved is None:
            self.base_models[role], folder = fetch(name)
            return folder
        self.base_models[role] = read_base_model(saved, role)
        return fetch_pinned(self.base_models[role], model=saved, stated=name)

    def restrict(self, writable: Tensor) -> None:
        self.parts.writable.copy_(writable)
        if not writable.all():
            self.language.restrict(writable)

    @property
    def capabilities(self) -> Capabilities:
        partial_history = self.settings.inputs is not HistoryInputs.BOTH
        return Capabilities(priors=0 if self.why_ignored("study") else 1, partial_history=partial_history)

    def why_ignored(self, part: PriorPart) -> str | None:
        inputs = self.settings.inputs
        in_prompt = {
            "study": inputs is not HistoryInputs.CURRENT,
            "image": inputs.has_image,
            "report": inputs.has_report,
        }
        if not in_prompt[part]:
            return f"was trained with inputs={inputs}"
        if not self.settings.generation.history:
            return "has generation.history=false"
        if self.data is not None and not self.data.follow_ups:  # It has never seen a prompt with history.
            return "was trained on no follow-ups"
        return None

    def prior_report_length(self, report: str) -> tuple[int, int]:
        return len(self.prompts.tokens(report)), self.prompts.prior_limit

    def cached_images(self, corpus: Corpus, studies: Sequence[Study], cache: Path) -> CachedImages | None:
        if self.settings.training.tune_encoder:
            return None
        return CachedImages(self.encoder, image_paths(corpus, studies), folder=cache, precision=self.settings.precision)

    def batch_key(self, case: Case) -> int:
        """Padding a prompt costs a language model as much as reading it."""
        return len(case.prior.report or "") if case.prior else -1

    def visible(self, case: Case) -> Case:
        """With only what the setting `inputs` puts in the prompt."""
        inputs, prior = self.settings.inputs, case.prior
        image = prior.image if prior and inputs.has_image else None
        report = prior.report if prior and inputs.has_report else None
        return Case(case.image, None if image is None and report is None else PriorRecord(image, report, ()))

    @staticmethod
    def images_of(cases: Sequence[Case]) -> list[ImageRef]:
        """Those that the prompts of visible cases hold."""
        earlier = [case.prior.image for case in cases if case.prior and case.prior.image is not None]
        return [*(case.image for case in cases), *earlier]

    def embed(self, cases: Sequence[Case], source: ImageSource) -> tuple[list[Prompt], Tensor]:
        """The prompt of each visible case, and the vector of its image."""
        return self.embed_features(cases, source(self.images_of(cases)))

    def embed_features(self, cases: Sequence[Case], features: ImageFeatures) -> tuple[list[Prompt], Tensor]:
        tokens, vectors = self.parts.projection(features.tokens)
        prompts, prior_images = [], iter(tokens[len(cases) :])
        for case, image in zip(cases, tokens, strict=False):
            prior = case.prior or PriorRecord(None, None, ())
            prompts.append(self.prompts.build(image, None if prior.image is None else next(prior_images), prior.report))
        return prompts, vectors[: len(cases)]

    def warn_of_truncation(self, cases: Sequence[Case]) -> None:
        limit = self.prompts.prior_limit
        reports = [prior.report for case in cases if (prior := self.visible(case).prior) and prior.report]
        if cut := sum(len(self.prompts.tokens(report)) > limit for report in reports):
            warn(f"{cut:,} of {len(reports):,} prior reports are cut to their first {limit} tokens.")

    @torch.inference_mode()
    def generate(self, cases: Sequence[Case], images: ImageSource) -> list[str]:
        """A draft for each visible case, as cleaned tokens."""
        generation = self.settings.generation
        with autocast(self.settings.precision, self.language.device):
            texts = self.language.generate(self.embed(cases, images)[0], generation)
        return [
            supported(self.prompts.clean(text), case, ban_false_priors=generation.ban_false_priors)
            for text, case in zip(texts, cases, strict=True)
        ]

    def draft(self, cases: Sequence[Case], images: ImageSource | None = None) -> list[GenerationOutput]:
        cases = [self.visible(case if self.capabilities.priors else case.without("priors")) for case in cases]
        cases = [replace(case, not_assessed=unseen_findings(self.data)) for case in cases]
        texts = self.generate(cases, images or LiveImages(self.encoder))
        return [GenerationOutput(text, None, case) for text, case in zip(texts, cases, strict=True)]

    def parameter_count(self) -> int:
        own = sum(each.numel() for part in (self.parts.projection, self.encoder) for each in part.parameters())
        return own + self.language.parameter_count

    def save(self, folder: Path) -> None:
        write_model_settings(folder, self.settings)
        write_base_models(folder, self.base_models)
        if self.data is not None:
            self.data.save(folder)
        if self.settings.stores_encoder:
            self.encoder.save(folder / _ENCODER_FOLDER)
        write_tensors(weights_file(folder, self.settings), self.parts.state_dict())
