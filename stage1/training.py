"""Training Stage 1, and choosing its epoch and thresholds on validation."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from recap.core.settings.schema import Settings
from recap.core.studies.corpus import Corpus
from recap.core.training.checkpoints import TrainingState
from recap.core.training.devices import autocast, default_device
from recap.core.training.loop import Trainer
from recap.core.training.task import Task, Validation
from stage1.encoder import VisionEncoder
from stage1.heads import HeadTargets, ObservationHeads, loss_denominators, loss_sums
from stage1.image_sources import ImageSource, image_paths, sample_features, training_images
from stage1.predictor import (
    ObservationPredictor,
    decide,
    follow_up_rows,
    score_assessments,
    study_logits,
    study_probabilities,
)
from stage1.thresholds import Probabilities, Thresholds, match_prevalence, maximise_expected_f1, never_seen


class Stage1Task(Task):
    name = "Stage 1"

    def __init__(self, heads: ObservationHeads, images: ImageSource, corpus: Corpus, settings: Settings) -> None:
        super().__init__()
        self.heads, self.images, self.corpus, self.settings = heads, images, corpus, settings
        self.train_studies = corpus.split("train")[: settings.limit]
        self.val_studies = corpus.split("val")[: settings.limit]
        self.train_targets = HeadTargets.of(self.train_studies)

    def lengths(self) -> Sequence[int]:
        return [1] * len(self.train_studies)

    def forward(self, studies: Sequence[int], step: int) -> dict[str, Tensor]:
        batch = [self.train_studies[index] for index in studies]
        rngs = [np.random.default_rng([self.settings.seed, step, index]) for index in studies]
        logits = study_logits(self.heads, self.images, self.corpus, batch, rngs)
        targets = HeadTargets.of(batch, logits.detection.device)
        return loss_sums(logits, targets, detection_weight=self.settings.stage1.detection_weight)

    def denominators(self, studies: Sequence[int]) -> dict[str, float]:
        targets = HeadTargets.of([self.train_studies[index] for index in studies])
        return loss_denominators(
            targets, compatibility=self.settings.compatibility, per_finding=self.heads.comparison is not None
        )

    def encoder_parameters(self) -> list[nn.Parameter]:
        return list(self.images.parameters())

    def choose_thresholds(self) -> tuple[Thresholds, Probabilities]:
        """Also returns the validation probabilities that they were chosen on."""
        probabilities = study_probabilities(self.heads, self.images, self.corpus, self.val_studies)
        if self.settings.stage1.thresholds == "fixed":
            thresholds = Thresholds()
        else:
            rates = self.settings.stage1.model_dump(include={"mention_rate", "finding_rate"})
            choose = match_prevalence if self.settings.stage1.thresholds == "prevalence" else maximise_expected_f1
            thresholds = choose(probabilities, HeadTargets.of(self.val_studies), self.train_targets, **rates)
        return replace(thresholds, not_assessed=never_seen(self.train_targets)), probabilities

    def validate(self) -> Validation:
        thresholds, probabilities = self.choose_thresholds()
        assessments = decide(probabilities, thresholds, follow_up_rows(self.val_studies))
        scores = score_assessments(assessments, self.val_studies, self.corpus)
        shown = {name: scores[name] for name in ("macro_f1", "auroc", "progression_macro_f1")}
        return Validation(scores[self.settings.stage1.select_by] or 0.0, shown)


def train_stage1(
    corpus: Corpus, settings: Settings, *, checkpoints: Path, cache: Path, start: ObservationPredictor | None = None
) -> tuple[ObservationPredictor, TrainingState]:
    """`start` is a trained Stage 1 to go on from. Its thresholds are chosen again."""
    stage, device = settings.stage1, default_device()
    torch.manual_seed(settings.seed)
    encoder = (start.encoder if start else VisionEncoder.from_settings(settings.fitted_encoder)).to(device)
    heads = start.heads if start else ObservationHeads(encoder, per_finding=stage.progression_head == "finding")
    heads.to(device)
    train, val = corpus.split("train")[: settings.limit], corpus.split("val")[: settings.limit]
    images = training_images(
        encoder,
        image_paths(corpus, [*train, *val], settings),
        tuned=stage.tune_encoder,
        folder=cache,
        precision=settings.precision,
        augmentation=stage.augmentation,
    )
    task = Stage1Task(heads, images, corpus, settings)
    if not (stage.tune_encoder or start) and (frontal := sample_features(images, train)):
        lateral = sample_features(images, train, lateral=True) if settings.encoder.views > 1 else None
        heads.start_as_probe(frontal, lateral, task.train_targets)
    state = Trainer(task, stage, folder=checkpoints, seed=settings.seed, precision=settings.precision).fit()
    with autocast(settings.precision, device):
        thresholds, _ = task.choose_thresholds()
    return ObservationPredictor(encoder, heads, thresholds).eval(), state
