"""Training Stage 1 on a corpus of labels without reports."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from recap.core.errors import RecapError
from recap.core.settings.schema import Settings
from recap.core.studies.corpus import Corpus
from recap.core.studies.study import Study
from recap.core.training.devices import autocast, default_device
from recap.core.training.loop import Trainer
from recap.core.training.task import Task, Validation
from stage1.encoder import VisionEncoder
from stage1.evaluation import evaluate_predictions
from stage1.image_sources import ImageSource, image_paths, training_images
from stage1.label_heads import LabelHeads, LabelTargets, gold_labels
from stage1.label_predictor import LabelPredictor
from stage1.locator import LocationTargets
from stage1.operating_points import beats_chance, precision_recall_curves
from stage1.predictions import FindingPredictions
from stage1.training import Start, TrainedStage1

_STANDARDISING_SAMPLE = 256
# Per study, beside a weight of 1 for each finding's presence.
_LOSS_WEIGHTS = {"presence": 1.0, "change": 0.5, "box": 1.0, "side": 1.0}
_Inputs = tuple[list[Tensor], LabelTargets, LocationTargets]


def in_pairs(studies: Sequence[Study]) -> list[tuple[Study, ...]]:
    """Each study once, with its prior where that is free, so that the progression head costs no further encoding."""
    free = {study.id: study for study in studies}
    groups: list[tuple[Study, ...]] = []
    for study in studies:
        if study.id in free and study.prior_id in free:
            groups.append((free.pop(study.prior_id), free.pop(study.id)))
    return groups + [(study,) for study in free.values()]


class PretrainingTask(Task[_Inputs]):
    """Its unit is a study or a pair of them. Epochs show each unit as it is and mirrored, in turn."""

    name = "Stage 1"

    def __init__(
        self, predictor: LabelPredictor, images: ImageSource, mirrored: ImageSource, corpus: Corpus, settings: Settings
    ) -> None:
        super().__init__()
        self.heads, self.images, self.corpus, self.seed = predictor.heads, images, corpus, settings.seed
        # In a tuple, so that the encoder which they share with `images` is not registered again.
        self.unregistered = (predictor, mirrored)
        self.groups = in_pairs(corpus.split("train")[: settings.limit])
        self.val_studies = corpus.split("val")[: settings.limit]
        self.steps_per_epoch = -(-len(self.groups) // settings.stage1.batch_size)
        self.starts_mirrored = np.random.default_rng(settings.seed).integers(2, size=len(self.groups))

    def lengths(self) -> Sequence[int]:
        return list(map(len, self.groups))

    def prepare(self, studies: Sequence[int], step: int) -> _Inputs:
        batch: list[Study] = []
        flags: list[bool] = []
        parts = []
        for is_mirrored, images in ((False, self.images), (True, self.unregistered[1])):
            turn = (step // self.steps_per_epoch + is_mirrored) % 2
            chosen = [
                (index, study)
                for index in studies
                if self.starts_mirrored[index] == turn
                for study in self.groups[index]
            ]
            if chosen:
                rngs = [np.random.default_rng([self.seed, step, index]) for index, _ in chosen]
                parts.append(images.load([study.image for _, study in chosen], rngs))
                batch += [study for _, study in chosen]
                flags += [is_mirrored] * len(chosen)
        findings, grid = self.heads.findings, self.heads.locator.grid
        return parts, LabelTargets.of(self.corpus, batch, findings), LocationTargets.of(batch, flags, findings, grid)

    def forward(self, inputs: _Inputs) -> dict[str, Tensor]:
        parts, labels, places = inputs
        patches, heads = torch.cat([self.images.encode(part).patches for part in parts]), self.heads
        location = heads.locator(patches)
        sums = labels.loss_sums(location, heads.change(patches, location.presence, labels.later, labels.earlier))
        sums |= places.loss_sums(location)
        return {name: weight * sums[name] for name, weight in _LOSS_WEIGHTS.items()}

    def denominators(self, studies: Sequence[int]) -> dict[str, float]:
        return dict.fromkeys(_LOSS_WEIGHTS, sum(len(self.groups[index]) for index in studies))

    def encoder_parameters(self) -> list[nn.Parameter]:
        return list(self.images.parameters())

    def validation_predictions(self) -> FindingPredictions:
        return self.unregistered[0].predict(self.images, self.corpus, self.val_studies)

    def validate(self) -> Validation:
        scores = evaluate_predictions(self.validation_predictions(), self.corpus, self.val_studies).as_dict()
        shown = ("macro_auroc", "side_accuracy", "pointing_accuracy", "change_auroc")
        return Validation(scores["macro_auroc"] or 0.0, {name: scores.get(name) for name in shown})


@torch.no_grad()
def _start_as_probe(heads: LabelHeads, images: ImageSource, corpus: Corpus, train: Sequence[Study]) -> None:
    """Standardise the features, and start each finding at its rate."""
    sample = [study.image for study in train[:: 1 + len(train) // _STANDARDISING_SAMPLE]]
    heads.locator.standardiser.fit(images(sample).patches)
    gold = gold_labels(corpus, train, heads.findings)
    rates = (np.nansum(gold, axis=0) + 0.5) / ((~np.isnan(gold)).sum(axis=0) + 1)
    heads.locator.score.bias.copy_(torch.logit(torch.from_numpy(rates).float()))


def pretrain_stage1(
    corpus: Corpus,
    settings: Settings,
    *,
    checkpoints: Path,
    cache: Path,
    start: Start | None = None,
) -> TrainedStage1:
    """Of `start`, the encoder is taken."""
    stage, device = settings.stage1, default_device()
    if settings.encoder.finding_grid is None or stage.augmentation == "paper":
        raise RecapError(
            "Training on labels alone reads patches and keeps left and right, so it needs encoder.finding_grid, and "
            "stage1.augmentation=none or shift. Use --preset cpu-pretrain."
        )
    torch.manual_seed(settings.seed)
    encoder = start.predictor.encoder if start else VisionEncoder.from_settings(settings.fitted_encoder)
    heads = LabelHeads(corpus.provenance.findings, encoder.finding_grid, encoder.width)
    predictor = LabelPredictor(encoder, heads).to(device)
    train, val = corpus.split("train")[: settings.limit], corpus.split("val")[: settings.limit]
    images, mirrored = (
        training_images(
            encoder,
            image_paths(corpus, studies),
            tuned=stage.tune_encoder,
            folder=cache,
            precision=settings.precision,
            augmentation=stage.augmentation,
            mirrored=is_mirrored,
        )
        for studies, is_mirrored in (([*train, *val], False), (train, True))
    )
    _start_as_probe(heads, images.eval(), corpus, train)
    heads.locator.note_sides(train, heads.findings)
    task = PretrainingTask(predictor, images, mirrored, corpus, settings)
    state = Trainer(task, stage, folder=checkpoints, seed=settings.seed, precision=settings.precision).fit()
    with autocast(settings.precision, device):
        probabilities = task.validation_predictions().probabilities
    gold = gold_labels(corpus, val, heads.findings)
    verdicts = beats_chance(probabilities, gold, heads.findings)
    not_assessed = [finding for finding in heads.findings if not verdicts.get(finding)]
    predictor = LabelPredictor(encoder, heads, precision_recall_curves(probabilities, gold), not_assessed).eval()
    return TrainedStage1(predictor, state, state.best_score or None)
