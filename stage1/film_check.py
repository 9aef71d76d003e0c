"""Tells from its pixels whether a picture is an upright frontal chest radiograph, and otherwise what is wrong.

A small network of its own reads a thumbnail, so that the check does not depend on the model's encoder. It learns to
name a frontal film's pose (four quarter turns, inverted or not), a lateral view, or neither. A picture is shown to it
in all eight poses, and passes only if they are named rightly. That also catches kinds of picture that it never saw,
whose poses it cannot tell apart.
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from recap.core.errors import RecapError
from recap.core.images.loading import load_image
from recap.core.images.pixels import ImageRef, read_resized
from recap.core.settings.stored import FILM_CHECK_FILE
from recap.core.training.weights import load_weights, write_tensors
from stage1.film_examples import SIDE, diseased, drawn, framed, not_chests, reproduced

STEPS = 900

LATERAL = "it is a lateral view"
ON_ITS_SIDE = "it is turned on its side"
UPSIDE_DOWN = "it is upside down"
INVERTED = "its greys are inverted"
NOT_A_CHEST = "it does not look like a frontal chest radiograph"

_POSES = [(turns, inverted) for inverted in (False, True) for turns in range(4)]
_UPRIGHT_CLASS, _LATERAL_CLASS, _OTHER_CLASS = 0, len(_POSES), len(_POSES) + 1
# [pose, class]: the class of a picture once it is put in that pose.
_BECOMES = [
    [_POSES.index(((turns + more) % 4, inverted != again)) for turns, inverted in _POSES]
    + [_LATERAL_CLASS, _OTHER_CLASS]
    for more, again in _POSES
]
# A picture needs this share of the agreement that the corpus's own films reach. So a check that has learned little
# refuses little.
_SHARE_OF_OWN_AGREEMENT = 0.4
_SURE_OF_THE_CAUSE = 0.5  # A wrong cause would send the user after the wrong cure.
_MOST_FRONTALS, _MOST_LATERALS, _CALIBRATION_FILMS = 1500, 400, 48
_STORED_SIDE = 96  # Leaves detail for a close crop.
_FRONTALS_A_STEP, _LATERALS_A_STEP, _OTHERS_A_STEP = 32, 4, 14


class FilmCheck(nn.Module):
    """Holds a network's weights and a threshold, and nothing of any one film."""

    least_agreement: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("least_agreement", torch.zeros(()))
        self.network = nn.Sequential(
            _convolution(1, 16, stride=2, kernel=4),
            _convolution(16, 32, stride=2),
            _convolution(32, 48, stride=2),
            _convolution(48, 48, stride=1),
            _convolution(48, 96, stride=2),
            nn.Flatten(),
            nn.Linear(96 * (SIDE // 16) ** 2, 128, bias=False),
            nn.BatchNorm1d(128),
            nn.ReLU(),
            nn.Linear(128, _OTHER_CLASS + 1),
        )

    def forward(self, pictures: Tensor) -> Tensor:
        """[B, 1, SIDE, SIDE] to each class's logit."""
        centred = pictures - pictures.mean(dim=(2, 3), keepdim=True)
        logits: Tensor = self.network(centred / (centred.std(dim=(2, 3), keepdim=True) + 0.01))
        return logits

    @classmethod
    def fit(
        cls, frontal_paths: Sequence[ImageRef], lateral_paths: Sequence[ImageRef], *, seed: int, steps: int = STEPS
    ) -> "FilmCheck":
        """On the CPU, and without disturbing torch's random state. There need be no laterals."""
        if not frontal_paths:
            raise RecapError("The film check has no frontal radiograph to learn from. Add studies to the train split.")
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            torch.default_generator.manual_seed(seed)
            frontals, laterals = _sample(frontal_paths, _MOST_FRONTALS), _sample(lateral_paths, _MOST_LATERALS)
            check = cls()
            check._learn(frontals, laterals, steps)
        films = (Image.fromarray((255 * film[0]).byte().numpy()) for film in frontals[:_CALIBRATION_FILMS])
        own = torch.stack([check._agreement(film)[_UPRIGHT_CLASS] for film in films])
        # Not the lowest: real corpora hold a few turned films and mislabelled laterals.
        check.least_agreement = _SHARE_OF_OWN_AGREEMENT * own.quantile(0.2)
        return check

    def _learn(self, frontals: Tensor, laterals: Tensor, steps: int) -> None:
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        optimiser = torch.optim.AdamW(self.parameters(), weight_decay=0.05, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 6e-3, total_steps=steps, pct_start=0.15)
        for _ in range(steps):
            pictures, classes = _batch(frontals, laterals)
            optimiser.zero_grad()
            functional.cross_entropy(self(pictures), classes, label_smoothing=0.02).backward()
            optimiser.step()
            schedule.step()
        self.to(memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]

    def fault(self, image: Image.Image) -> str | None:
        """None for an upright frontal chest radiograph, mirrored or not. Otherwise a clause that gives the cause."""
        agreement = self._agreement(load_image(image))
        if agreement[_UPRIGHT_CLASS] >= self.least_agreement:
            return None
        likeliest = int(agreement.argmax())
        if likeliest == _OTHER_CLASS or agreement[likeliest] < _SURE_OF_THE_CAUSE:
            return NOT_A_CHEST
        if likeliest == _LATERAL_CLASS:
            return LATERAL
        turns, inverted = _POSES[likeliest]
        causes = ((ON_ITS_SIDE, turns % 2 == 1), (UPSIDE_DOWN, turns == 2), (INVERTED, inverted))
        return " and ".join(cause for cause, holds in causes if holds)

    @torch.no_grad()
    def _agreement(self, image: Image.Image) -> Tensor:
        """For each class, the geometric mean over the eight poses of the probability of what it would then become."""
        picture = torch.tensor(_thumbnail(image, SIDE), device=self.least_agreement.device) / 255
        logits: Tensor = self(torch.stack([_posed(picture, pose) for pose in _POSES]))
        becomes = torch.tensor(_BECOMES, device=logits.device)
        return logits.float().log_softmax(dim=-1).gather(1, becomes).mean(dim=0).exp()

    def save(self, folder: Path) -> None:
        write_tensors(folder / FILM_CHECK_FILE, self.state_dict())

    @classmethod
    def load(cls, folder: Path) -> "FilmCheck":
        check = cls()
        load_weights(check, folder / FILM_CHECK_FILE)
        return check.eval()


def _convolution(inputs: int, outputs: int, *, stride: int, kernel: int = 3) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def _thumbnail(image: Image.Image, side: int) -> np.ndarray:
    return np.asarray(image.convert("L").resize((side, side), Image.Resampling.BILINEAR))[None]


def _sample(paths: Sequence[ImageRef], most: int) -> Tensor:
    chosen = [paths[row] for row in torch.randperm(len(paths))[:most].tolist()]
    return torch.tensor(np.array(read_resized(chosen, partial(_thumbnail, side=_STORED_SIDE)))) / 255


def _posed(pictures: Tensor, pose: tuple[int, bool]) -> Tensor:
    turns, inverted = pose
    return (1 - pictures if inverted else pictures).rot90(turns, dims=(-2, -1))


def _batch(frontals: Tensor, laterals: Tensor) -> tuple[Tensor, Tensor]:
    groups = [diseased(framed(drawn(frontals, _FRONTALS_A_STEP))), not_chests(drawn(frontals, _OTHERS_A_STEP))]
    if len(laterals):
        groups.append(framed(drawn(laterals, _LATERALS_A_STEP)))
    pictures = reproduced(torch.cat(groups))
    classes = torch.randint(len(_POSES), (len(pictures),))
    pictures = torch.stack([_posed(each, _POSES[pose]) for each, pose in zip(pictures, classes.tolist(), strict=True)])
    classes[_FRONTALS_A_STEP:] = _OTHER_CLASS
    classes[_FRONTALS_A_STEP + _OTHERS_A_STEP :] = _LATERAL_CLASS
    return pictures, classes
