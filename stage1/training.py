"""Training Stage 1 on a corpus with reports, and choosing its epoch and thresholds on held-out studies."""

import copy
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from recap.core.console import note
from recap.core.settings.schema import Settings
from recap.core.studies.corpus import Corpus
from recap.core.studies.observations import FINDINGS
from recap.core.studies.study import Study
from recap.core.training.checkpoints import TrainingState
from recap.core.training.devices import autocast, default_device
from recap.core.training.loop import Trainer
from recap.core.training.task import Task, Validation
from stage1.encoder import VisionEncoder
from stage1.film_check import FilmCheck
from stage1.heads import DETECTED, HeadTargets, ObservationHeads, loss_denominators, loss_sums
from stage1.image_sources import ImageSource, image_paths, sample_features, training_images
from stage1.label_predictor import LabelPredictor
from stage1.locator import Locator
from stage1.operating_points import patient_folds
from stage1.predictor import (
    LoadedViews,
    ObservationPredictor,
    Views,
    decide,
    follow_up_rows,
    score_assessments,
    study_probabilities,
)
from stage1.side_training import train_sides
from stage1.size_head import UNSTATED, size_targets
from stage1.thresholds import Probabilities, choose_thresholds
from stage1.transfer import sources, take_locator, take_presence

_FEWEST_FILMS = 200  # For a check that accepts other patients' films.
_Inputs = tuple[LoadedViews, HeadTargets, Tensor | None]  # The last are the sizes.


@dataclass(frozen=True)
class TrainedStage1:
    """The outcome of either kind of training."""

    predictor: ObservationPredictor | LabelPredictor
    state: TrainingState
    auroc: float | None  # Macro, of the held-out studies on which the thresholds were chosen.


@dataclass(frozen=True)
class Start:
    """A trained or pre-trained Stage 1 to go on from."""

    predictor: ObservationPredictor | LabelPredictor
    tested: bool  # Did each finding that it assesses pass the test against chance?
    seen: Collection[str]  # The ids of the new corpus's studies whose patients it was trained on.


class Stage1Task(Task[_Inputs]):
    """The heads, and the encoder if it is tuned, with the studies that they train and are validated on."""

    name = "Stage 1"

    def __init__(
        self,
        heads: ObservationHeads,
        images: ImageSource,
        corpus: Corpus,
        settings: Settings,
        train: Sequence[Study],
        val: Sequence[Study],
    ) -> None:
        super().__init__()
        self.heads, self.images, self.corpus, self.settings = heads, images, corpus, settings
        self.train_studies, self.val_studies = train, val
        self.train_targets = HeadTargets.of(train)
        self.train_sizes = size_targets(train, DETECTED) if heads.sizer else None

    def lengths(self) -> Sequence[int]:
        return [1] * len(self.train_studies)

    def prepare(self, studies: Sequence[int], step: int) -> _Inputs:
        batch = [self.train_studies[index] for index in studies]
        rngs = [np.random.default_rng([self.settings.seed, step, index]) for index in studies]
        views = LoadedViews.of(self.heads, self.images, [Views.of(self.corpus, study) for study in batch], rngs)
        return views, HeadTargets.of(batch), None if self.train_sizes is None else self.train_sizes[list(studies)]

    def forward(self, inputs: _Inputs) -> dict[str, Tensor]:
        views, targets, sizes = inputs
        logits = views.logits(self.heads, self.images)
        sums = loss_sums(logits, targets, detection_weight=self.settings.stage1.detection_weight)
        if sizes is not None:
            sums["size"] = cross_entropy(
                logits.size.flatten(0, 1), sizes.flatten(), ignore_index=UNSTATED, reduction="sum"
            )
        return sums

    def denominators(self, studies: Sequence[int]) -> dict[str, float]:
        targets = HeadTargets.of([self.train_studies[index] for index in studies])
        totals = loss_denominators(
            targets, compatibility=self.settings.compatibility, per_finding=self.heads.comparison is not None
        )
        return totals if self.train_sizes is None else totals | {"size": len(studies)}

    def encoder_parameters(self) -> list[nn.Parameter]:
        return list(self.images.parameters())

    def validation_probabilities(self) -> Probabilities:
        return study_probabilities(self.heads, self.images, self.corpus, self.val_studies)

    def validate(self) -> Validation:
        probabilities, stage = self.validation_probabilities(), self.settings.stage1
        thresholds = choose_thresholds(probabilities, HeadTargets.of(self.val_studies), self.train_targets, stage)
        assessments = decide(probabilities, thresholds, follow_up_rows(self.val_studies))
        scores = score_assessments(assessments, self.val_studies, self.corpus)
        shown = {name: scores[name] for name in ("macro_f1", "auroc", "progression_macro_f1")}
        return Validation(scores[stage.select_by] or 0.0, shown)


def _cross_validate(task: Stage1Task, seen: Collection[str], checkpoints: Path) -> tuple[list[Study], Probabilities]:
    """The studies of train and val, with what heads that never saw their patients make of them.

    `task` is yet untrained. A study in `seen` is never held out, since the heads start with a memory of it.
    """
    settings, studies = task.settings, [*task.train_studies, *task.val_studies]
    stage = settings.stage1.model_copy(update={"validate_every": settings.stage1.epochs})  # No fold picks its epoch.
    folds, parts = patient_folds([study for study in studies if study.id not in seen], settings.stage1.folds), []
    for number, held_out in enumerate(folds, 1):
        rest = [study for fold in folds if fold is not held_out for study in fold]
        rest += [study for study in studies if study.id in seen]
        fold_task = Stage1Task(copy.deepcopy(task.heads), task.images, task.corpus, settings, rest, held_out)
        fold_task.name = f"Stage 1, fold {number} of {len(folds)}"
        folder = checkpoints / f"fold-{number}"
        Trainer(fold_task, stage, folder=folder, seed=settings.seed, precision=settings.precision).fit()
        parts.append(fold_task.validation_probabilities())
    return [study for fold in folds for study in fold], Probabilities.joined(parts)


def train_stage1(
    corpus: Corpus,
    settings: Settings,
    *,
    checkpoints: Path,
    cache: Path,
    start: Start | None = None,
) -> TrainedStage1:
    """The thresholds of `start` are chosen again."""
    stage, device = settings.stage1, default_device()
    torch.manual_seed(settings.seed)
    earlier = start.predictor.to(device) if start else None
    encoder = (earlier.encoder if earlier else VisionEncoder.from_settings(settings.fitted_encoder)).to(device)
    pretrained = earlier if isinstance(earlier, LabelPredictor) else None
    if isinstance(earlier, ObservationPredictor):
        heads = earlier.heads
    else:
        heads = ObservationHeads(encoder, per_finding=stage.progression_head == "finding", sizes=stage.size_head).to(
            device
        )
    knew_sizes = heads.sizer.knows_size.clone() if heads.sizer and isinstance(earlier, ObservationPredictor) else None
    if heads.sizer:
        heads.sizer.knows_size.fill_(True)
    locator, heads.locator = heads.locator, None  # It is fitted last, to the finished encoder.
    train, val = corpus.split("train")[: settings.limit], corpus.split("val")[: settings.limit]
    images = training_images(
        encoder,
        image_paths(corpus, [*train, *val], settings),
        tuned=stage.tune_encoder,
        folder=cache,
        precision=settings.precision,
        augmentation=stage.augmentation,
    )
    task = Stage1Task(heads, images, corpus, settings, train, val)
    if pretrained or not (stage.tune_encoder or start):
        with torch.no_grad():
            lateral = sample_features(images, train, lateral=True) if settings.encoder.views > 1 else None
            heads.start_as_probe(sample_features(images, train), lateral, task.train_targets)
    if pretrained:
        take_presence(heads, pretrained)

    cross_validated = None
    if stage.folds > 1 and not stage.tune_encoder:
        cross_validated = _cross_validate(task, start.seen if start else (), checkpoints)
    state = Trainer(task, stage, folder=checkpoints, seed=settings.seed, precision=settings.precision).fit()
    with autocast(settings.precision, device):
        held_out, probabilities = cross_validated or (val, task.validation_probabilities())
    targets = HeadTargets.of(held_out)
    thresholds = choose_thresholds(probabilities, targets, task.train_targets, stage)
    thresholds = thresholds.with_evidence(probabilities, targets, _learnt_by(start) if stage.chance_test else None)
    if heads.sizer and probabilities.size is not None and task.train_sizes is not None:
        stated = size_targets(held_out, DETECTED)
        if not heads.sizer.keep_learnt(
            probabilities.size, stated, task.train_sizes, test=stage.chance_test, before=knew_sizes
        ):
            note("Stage 1 gives no sizes: on held-out studies it does not beat each finding's commonest size.")

    if encoder.finding_grid:
        known = {"is_new": locator is None and pretrained is None, "is_untrained": locator is None}
        locator = locator or Locator(len(FINDINGS), encoder.finding_grid, encoder.width).to(device)
        if pretrained:
            take_locator(locator, pretrained)
        folder = checkpoints / "sides"
        features = folder if stage.tune_encoder else cache  # A tuned encoder's serve no other run.
        train_sides(locator, encoder, train, val, settings, checkpoints=folder, cache=features, **known)
        heads.locator = locator
    scores = score_assessments(decide(probabilities, thresholds, follow_up_rows(held_out)), held_out, corpus)
    film_check = earlier.film_check if isinstance(earlier, ObservationPredictor) else None
    if len(train) >= _FEWEST_FILMS and not corpus.provenance.synthetic:
        note("Stage 1: learning to tell an upright frontal chest film from other pictures.")
        laterals = [study.lateral for study in train if study.lateral]
        film_check = FilmCheck.fit([study.image for study in train], laterals, seed=settings.seed)
    predictor = ObservationPredictor(encoder, heads, thresholds, film_check).to(device).eval()
    return TrainedStage1(predictor, state, scores["auroc"])


def _learnt_by(start: Start | None) -> Collection[str]:
    if start is None or not start.tested:
        return ()
    if isinstance(start.predictor, LabelPredictor):
        return list(sources(start.predictor))
    return [finding for finding in FINDINGS if finding not in start.predictor.not_assessed]
