"""Both stages together, and the folder that holds all that inference needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from graph_builder.graph import ProgressionGraph
from recap.core.checksums import verify
from recap.core.extensions import require_trust
from recap.core.settings.schema import Settings
from recap.core.settings.stored import find_model, read_model_settings, write_model_settings
from recap.core.text.vocabulary import Vocabulary
from recap.core.training.devices import autocast, default_device, device_of
from recap.core.training.weights import load_weights, write_tensors
from recap.models.card import write_card
from recap.models.training_data import TrainingData, unseen_findings
from stage1.encoder import VisionEncoder
from stage1.image_sources import ImageSource, LiveImages, RememberedImages
from stage1.predictor import Assessment, ObservationPredictor
from stage2.data.cases import Case
from stage2.decoding.corrections import Corrections
from stage2.generator import ReportWriter

_CORRECTING_STRENGTHS = (0.5, 1.0, 2.0)
_CORRECTING_SAMPLES = 16


@dataclass(frozen=True)
class GenerationOutput:
    """One draft, and what it was written from."""

    text: str  # Cleaned tokens.
    assessment: Assessment | None  # None under an ablation without Stage 1.
    case: Case  # What Stage 2 was given.


class RecapModel:
    """Stage 1, where the ablation has one, and Stage 2."""

    def __init__(
        self, predictor: ObservationPredictor | None, writer: ReportWriter, data: TrainingData | None = None
    ) -> None:
        self.predictor, self.writer, self.settings, self.data = predictor, writer, writer.settings, data

    @property
    def priors(self) -> int:
        """How many it reads. Without a follow-up in training, its weights for the prior are still random."""
        untrained = self.data is not None and not self.data.knows_follow_ups
        return self.settings.history.priors if self.settings.ablation.uses_prior and not untrained else 0

    @property
    def views(self) -> int:
        return self.settings.encoder.views if self.data is None or self.data.reads_lateral else 1

    @property
    def has_one_encoder(self) -> bool:
        return self.predictor is None or self.predictor.encoder is self.writer.encoder

    def _assess(self, cases: Sequence[Case], images: ImageSource | None) -> tuple[list[GenerationOutput], ImageSource]:
        """Stage 1's part, with no text yet, and the features that Stage 2 needs."""
        cases = [self.writer.inputs.visible(case.with_priors(case.priors[: self.priors])) for case in cases]
        cases = cases if self.views > 1 else [replace(case, lateral=None) for case in cases]
        needed = [*(case.image for case in cases), *(case.lateral for case in cases)]
        needed += [prior.image for case in cases for prior in case.priors]
        features = RememberedImages(
            images or LiveImages(self.writer.encoder), [each for each in needed if each is not None]
        )
        if self.predictor is None:
            return [
                GenerationOutput("", None, replace(case, not_assessed=unseen_findings(self.data))) for case in cases
            ], features
        own = features if self.has_one_encoder else LiveImages(self.predictor.encoder)
        assessments = self.predictor.assess(own, [case.views for case in cases])
        return [
            GenerationOutput("", found, case.assessed(found)) for case, found in zip(cases, assessments, strict=True)
        ], features

    @torch.inference_mode()
    def draft(self, cases: Sequence[Case], images: ImageSource | None = None) -> list[GenerationOutput]:
        """Stage 1 fills in each case's observations and progressions; Stage 2 writes.

        `images` may supply the features of Stage 2's encoder.
        """
        with autocast(self.settings.precision, device_of(self.writer)):
            assessed, features = self._assess(cases, images)
            texts = self.writer.write([each.case for each in assessed], features)
        return [replace(each, text=text) for each, text in zip(assessed, texts, strict=True)]

    @torch.inference_mode()
    def redraft(self, case: Case, corrections: Corrections, images: ImageSource | None = None) -> GenerationOutput:
        """With the user's `corrections`. While the draft does not follow them, it is guided harder."""
        with autocast(self.settings.precision, device_of(self.writer)):
            (assessed,), features = self._assess([case], images)
            case = corrections.apply(assessed.case)
            opposite = corrections.reversed().apply(case)
            drafts = self.writer.write([case], features)
            for strength in _CORRECTING_STRENGTHS:
                if all(map(corrections.unmet, drafts)):
                    (found,) = self.writer.candidates(
                        [case], features, samples=_CORRECTING_SAMPLES, opposites=[opposite], strength=strength
                    )
                    drafts += self.writer.best_first(case, found)
        return GenerationOutput(min(drafts, key=lambda draft: len(corrections.unmet(draft))), assessed.assessment, case)

    def save(self, folder: Path) -> None:
        """Into a new folder. Commands use `recap.models.kinds.save_model`, which adds the checksums."""
        write_model_settings(folder, self.settings)
        if self.data is not None:
            self.data.save(folder)
        write_card(folder, self.settings.description)
        self.writer.vocabulary.save(folder / "vocabulary.json")
        if self.writer.graph is not None:
            self.writer.graph.save(folder / "graph.json")
        if self.predictor is not None:
            self.predictor.save(folder / "stage1")
        if self.predictor is None or not self.has_one_encoder:
            self.writer.encoder.save(folder / "stage2" / "encoder")
        write_tensors(folder / "stage2" / "network.safetensors", self.writer.network.state_dict())

    @classmethod
    def load(cls, folder: Path, settings: Settings | None = None, *, trust_code: bool = False) -> "RecapModel":
        """`settings`, if given, are the folder's own with changes to how it decodes."""
        folder = find_model(folder)
        settings = settings or read_model_settings(folder)
        require_trust(settings.encoder.name, folder, trust_code=trust_code)
        verify(folder)
        ablation, device, data = settings.ablation, default_device(), TrainingData.load(folder)
        vocabulary = Vocabulary.load(folder / "vocabulary.json")
        graph = ProgressionGraph.load(folder / "graph.json") if ablation.uses_graph else None
        predictor = None
        if ablation.uses_observations:
            predictor = ObservationPredictor.load(folder / "stage1", settings).to(device)
            predictor.choose_operating_point(settings)
            # The first release's fixed thresholds do not show what was never seen.
            predictor.leave_unassessed(unseen_findings(data))
        if predictor is not None and not settings.stage2_tunes_encoder:
            encoder = predictor.encoder
        else:
            encoder = VisionEncoder.load(folder / "stage2" / "encoder", settings.fitted_encoder)
        writer = ReportWriter(encoder, vocabulary, graph, settings)
        load_weights(writer.network, folder / "stage2" / "network.safetensors")
        return cls(predictor, writer.to(device).eval(), data)
