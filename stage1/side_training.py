"""Fitting the locator of a trained Stage 1 to the sides that reports state, on its finished encoder's features."""

import copy
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from recap.core.console import note
from recap.core.settings.schema import Settings, TrainingSettings
from recap.core.studies.observations import FINDINGS
from recap.core.studies.study import Study
from recap.core.training.loop import Trainer
from recap.core.training.task import Task, Validation
from recap.reports.laterality import SIDES, study_sides
from stage1.encoder import VisionEncoder
from stage1.image_sources import CachedImages, sample_features
from stage1.locator import LocationTargets, Locator
from stage1.operating_points import FEWEST_CASES, beats_guessing, patient_folds

_MOST_STUDIES = 4000  # Plenty for one linear layer; each costs the encoding of its mirror image.
_TRAINING = TrainingSettings(epochs=8, validate_every=8, batch_size=32, learning_rate=1e-3, weight_decay=1.0)
_SCALARS = ("side_gain", "both_gain", "both_bias")
_SCALAR_SPEED = 50.0
_SURE = 0.7  # The probability from which a draft, by default, states a side.


class _Faster(nn.Module):
    """A parametrisation under which Adam moves a parameter sooner. At the weights' rate, a scalar would hardly move."""

    def forward(self, stored: Tensor) -> Tensor:
        return stored * _SCALAR_SPEED

    def right_inverse(self, value: Tensor) -> Tensor:
        return value / _SCALAR_SPEED


_Inputs = list[tuple[Tensor, LocationTargets]]


class SideTask(Task[_Inputs]):
    """Each study is seen as it is, and mirrored with its sides swapped."""

    name = "Stage 1's sides"

    def __init__(
        self, locator: Locator, images: CachedImages, mirrored: CachedImages, train: list[Study], val: list[Study]
    ) -> None:
        super().__init__()
        self.locator, self.images, self.mirrored = locator, images, mirrored
        self.train_studies, self.val_studies = train, val

    def lengths(self) -> Sequence[int]:
        return [1] * len(self.train_studies)

    def _targets(self, studies: Sequence[Study], *, mirrored: bool) -> LocationTargets:
        return LocationTargets.of(studies, [mirrored] * len(studies), FINDINGS, self.locator.grid)

    def prepare(self, studies: Sequence[int], step: int) -> _Inputs:
        batch = [self.train_studies[index] for index in studies]
        return [
            (images.load([each.image for each in batch]), self._targets(batch, mirrored=flag))
            for images, flag in ((self.images, False), (self.mirrored, True))
        ]

    def forward(self, inputs: _Inputs) -> dict[str, Tensor]:
        plain, mirrored = (
            targets.loss_sums(self.locator(self.images.encode(rows).patches)) for rows, targets in inputs
        )
        return {"side": plain["side"] + mirrored["side"]}

    def denominators(self, studies: Sequence[int]) -> dict[str, float]:
        return {"side": 2 * len(studies)}

    def encoder_parameters(self) -> list[nn.Parameter]:
        return []

    @torch.no_grad()
    def validation_counts(self, at_least: float = 0.0) -> tuple[int, int]:
        """Of the stated sides for which it has a probability of `at_least`: those that it gives rightly, and all."""
        if not self.val_studies:
            return 0, 0
        stated = self._targets(self.val_studies, mirrored=False).side
        logits = self.locator(self.images([study.image for study in self.val_studies]).patches).side
        probability, given = logits.cpu().softmax(-1).max(-1)
        counted = (stated >= 0) & (probability >= at_least)
        return int((given == stated)[counted].sum()), int(counted.sum())

    def validate(self) -> Validation:
        right, stated = self.validation_counts()
        return Validation(right / max(1, stated), {"accuracy": right / stated if stated else None})


def train_sides(
    locator: Locator,
    encoder: VisionEncoder,
    train: Sequence[Study],
    val: Sequence[Study],
    settings: Settings,
    *,
    is_new: bool,
    is_untrained: bool,
    checkpoints: Path,
    cache: Path,
) -> None:
    """A locator that `is_new` has no standardisation yet. One that `is_untrained` has seen no report's sides."""
    train, val = ([study for study in split if study_sides(study)][:_MOST_STUDIES] for split in (train, val))
    images, mirrored = (
        CachedImages(
            encoder, [each.image for each in studies], folder=cache, precision=settings.precision, mirrored=flag
        )
        for studies, flag in (([*train, *val], False), (train, True))
    )
    if (sample := sample_features(images, train)) is None:
        return
    if is_new:
        locator.standardiser.fit(sample.patches)

    def fitted(own: Locator, studies: list[Study], held_out: list[Study], folder: Path) -> tuple[int, ...]:
        torch.manual_seed(settings.seed)
        for name in _SCALARS:
            parametrize.register_parametrization(own, name, _Faster())
        task = SideTask(own, images, mirrored, studies, held_out)
        Trainer(task, _TRAINING, folder=folder, seed=settings.seed, precision="fp32").fit()
        for name in _SCALARS:
            parametrize.remove_parametrizations(own, name)
        return *task.validation_counts(), *task.validation_counts(_SURE)

    counts = []
    if is_untrained and settings.stage1.folds > 1:  # Validation alone states too few sides for the test.
        folds = patient_folds(train, settings.stage1.folds)
        for number, held_out in enumerate(folds if len(folds) > 1 else (), 1):
            rest = [study for fold in folds if fold is not held_out for study in fold]
            counts.append(fitted(copy.deepcopy(locator), rest, held_out, checkpoints / f"fold-{number}"))
    counts.append(fitted(locator, train, val, checkpoints))
    right, stated, surely_right, sure = map(sum, zip(*counts, strict=True))
    # Beating a guess among three sides is not enough: those that reach a draft could still be mostly wrong.
    misleads = sure >= FEWEST_CASES and not beats_guessing(surely_right, sure, choices=2)
    if not settings.stage1.chance_test or (beats_guessing(right, stated, choices=len(SIDES)) and not misleads):
        locator.note_sides(train, FINDINGS)
    elif stated >= FEWEST_CASES:  # With fewer, what the starting model had learnt stands.
        locator.knows_side.zero_()
        note(
            f"Stage 1 gives no sides: too few held-out ones are right, {right} of {stated}, "
            f"and {surely_right} of the {sure} that it is sure of."
        )
