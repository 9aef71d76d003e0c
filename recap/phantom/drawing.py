"""Draws a stylised frontal radiograph. Shapes are soft masks over the patient's own coordinates, in pixels."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image

from recap.phantom.findings import LESION_DIAMETERS_CM, PlantedFinding

IMAGE_SIZE = 128
_PIXELS_PER_CM = 3.8
_ROWS, _COLUMNS = np.indices((IMAGE_SIZE, IMAGE_SIZE), dtype=np.float32) - (IMAGE_SIZE - 1) / 2

_BLOTCHES = 12  # Across the image.
_BLOTCH_PROFILES = np.exp(-((_ROWS[:, :1] * _BLOTCHES / IMAGE_SIZE - np.arange(_BLOTCHES) + _BLOTCHES / 2) ** 2))

Plane = NDArray[np.floating]


@dataclass(frozen=True, slots=True)
class Anatomy:
    """A patient's build, which is the same at every visit."""

    chest_width: float  # A scale.
    heart_radius: float
    diaphragm: float  # The row of its domes.
    rib_spacing: float
    soft_tissue: float  # Its brightness.

    @classmethod
    def sample(cls, rng: Generator) -> Self:
        return cls(
            chest_width=rng.uniform(0.95, 1.05),
            heart_radius=rng.uniform(16.5, 22),
            diaphragm=rng.uniform(96, 104),
            rib_spacing=rng.uniform(11.5, 12.5),
            soft_tissue=rng.uniform(0.42, 0.48),
        )

    @property
    def lung_volumes(self) -> str:
        return "low" if self.diaphragm < 98 else "normal"


@dataclass(frozen=True, slots=True)
class Acquisition:
    """The positioning, exposure and noise of one radiograph."""

    shift_x: float
    shift_y: float
    tilt: float  # Radians.
    gain: float
    brightness: float
    mottle: float  # Of overlying tissue, in blotches that a faint finding can be mistaken for.
    noise: float

    @classmethod
    def sample(cls, rng: Generator) -> Self:
        return cls(
            shift_x=rng.uniform(-2.5, 2.5),
            shift_y=rng.uniform(-2.5, 2.5),
            tilt=rng.uniform(-0.025, 0.025),
            gain=rng.uniform(0.92, 1.08),
            brightness=rng.uniform(-0.025, 0.025),
            mottle=rng.uniform(0.015, 0.04),
            noise=rng.uniform(0.01, 0.03),
        )


@dataclass(frozen=True, slots=True)
class _Chest:
    x: Plane  # From the midline towards the patient's left, which is the image's right.
    y: Plane  # From the top.
    depth: Plane  # Inwards from the chest wall.
    lungs: Plane
    diaphragm: float

    def outwards(self, planted: PlantedFinding) -> Plane:
        """From the midline towards the finding's side."""
        return self.x if planted.side == "left" else -self.x

    def around(self, planted: PlantedFinding, outwards: float, down: float) -> tuple[Plane, Plane]:
        """Coordinates centred on the finding, given its typical place."""
        return self.outwards(planted) - (outwards + 3 * planted.offset[0]), self.y - (down + 3 * planted.offset[1])


def _inside(margin: Plane, blur: float = 1.5) -> Plane:
    """1 where the margin is positive, fading to 0 across `blur` pixels."""
    return np.clip(margin / blur + 0.5, 0, 1)


def _length(x: Plane, y: Plane) -> Plane:
    return np.sqrt(x * x + y * y)


def _graded(planted: PlantedFinding, *values: float) -> float:
    return values[planted.grade or 0]


def _edema(chest: _Chest, planted: PlantedFinding) -> Plane:
    """A streaky haze that spreads from both hila."""
    across, down = np.abs(chest.x) - 12, chest.y - 58
    haze = _inside(_graded(planted, 24, 31, 40) - _length(across, 0.8 * down), 18)
    streaks = 1 + 0.3 * np.sin(16 * np.arctan2(down, across + 8))
    return _graded(planted, 0.2, 0.27, 0.34) * haze * streaks * chest.lungs


def _consolidation(chest: _Chest, planted: PlantedFinding) -> Plane:
    """A mottled patch in the middle of a lung."""
    across, down = chest.around(planted, 37, 59)
    mottle = np.sin(0.8 * across) * np.sin(0.7 * down)
    patch = _inside(_graded(planted, 8.5, 11.5, 15) - _length(across, down) + 1.5 * mottle, 5)
    return patch * (0.42 + 0.08 * mottle) * chest.lungs


def _atelectasis(chest: _Chest, planted: PlantedFinding) -> Plane:
    """A plate-like band across a lower lung."""
    across, down = chest.around(planted, 38, 80)
    half_thickness = _graded(planted, 2.4, 3.8, 5.4) * (1 - (across / _graded(planted, 15, 17, 19)) ** 2)
    return 0.52 * _inside(half_thickness - np.abs(down + 0.15 * across))


def _lesion(chest: _Chest, planted: PlantedFinding) -> Plane:
    """A sharp disc in an upper lung, of the diameter that the report gives."""
    radius = _graded(planted, *LESION_DIAMETERS_CM) * _PIXELS_PER_CM / 2
    return 0.72 * _inside(radius - _length(*chest.around(planted, 22, 40)))


def _effusion(chest: _Chest, planted: PlantedFinding) -> Plane:
    """Fluid that fills a base and climbs the chest wall."""
    outwards = chest.outwards(planted)
    meniscus = chest.diaphragm - _graded(planted, 4, 11, 19) - 7 * (outwards / 52) ** 2
    return 0.45 * _inside(chest.y - meniscus, 3) * chest.lungs * (outwards > 0)


def _pneumothorax(chest: _Chest, planted: PlantedFinding) -> Plane:
    """A black crescent over an apex, edged by the pleural line."""
    gap = _graded(planted, 9, 13, 18) * _inside(_graded(planted, 48, 56, 66) - chest.y, 30)
    air = _inside(gap - chest.depth)
    pleura = _inside(1 - np.abs(chest.depth - gap - 1)) * (gap > 1)
    return (0.25 * pleura - 0.3 * air) * chest.lungs * (chest.outwards(planted) > 0)


def _fracture(chest: _Chest, planted: PlantedFinding) -> Plane:
    """Two ends of a rib, out of line, at the chest wall."""
    across, down = chest.around(planted, 50, 46)
    along, off_axis = 0.5 * across + 0.87 * down, 0.87 * across - 0.5 * down
    ends = _inside(3.2 - np.abs(off_axis - 2 * np.sign(along))) * _inside(6 - np.abs(np.abs(along) - 6.5))
    return 0.68 * ends


def _catheter(chest: _Chest, planted: PlantedFinding) -> Plane:
    """A hub at the shoulder, and a line from it that curves down beside the spine."""
    across, down = chest.around(planted, 44, 12)
    arc = np.abs(_length(across / 40, (down - 26) / 26) - 1) * 32
    line = _inside(1.1 - np.where(down < 26, arc, np.abs(across + 40))) * (across < 0) * (down < 46)
    return 0.6 * np.maximum(line, _inside(5.5 - _length(across, down)))


# Cardiomegaly is drawn with the heart.
_RENDERERS: dict[str, Callable[[_Chest, PlantedFinding], Plane]] = {
    "Edema": _edema,
    "Consolidation": _consolidation,
    "Atelectasis": _atelectasis,
    "Lung Lesion": _lesion,
    "Pleural Effusion": _effusion,
    "Pneumothorax": _pneumothorax,
    "Fracture": _fracture,
    "Support Devices": _catheter,
}


def _draw_chest(anatomy: Anatomy, acquisition: Acquisition, enlargement: float) -> tuple[_Chest, Plane]:
    x = (_COLUMNS + acquisition.tilt * _ROWS - acquisition.shift_x) / anatomy.chest_width
    y = _ROWS - acquisition.tilt * _COLUMNS - acquisition.shift_y + IMAGE_SIZE / 2
    lateral = np.abs(x)

    depth = 36 * (1 - _length(np.maximum(lateral - 18, 0) / 35, np.maximum(62 - y, 0) / 50))
    above_diaphragm = _inside(anatomy.diaphragm + 0.03 * x + 0.018 * (lateral - 27) ** 2 - y, 2.5)
    mediastinum = _inside(7 + 0.03 * np.maximum(26 - y, 0) ** 2 - lateral, 3)
    aorta = _inside(6 - _length(x - 7, y - 46), 2)
    radius = anatomy.heart_radius + enlargement
    heart = _inside(radius * (1 - _length((x - 6) / radius, (y - 85) / (20 + 0.6 * enlargement))), 2.5)
    central = np.maximum(np.maximum(mediastinum, aorta), heart)
    lungs = _inside(depth, 2) * above_diaphragm * (1 - central)

    body = _inside(63 - lateral, 4) * _inside(y - np.minimum(0.6 * lateral - 9, 0.1 * lateral + 1), 4)
    tissue = anatomy.soft_tissue * body + 0.2 * np.maximum(central, (1 - above_diaphragm) * _inside(depth + 3, 8))
    vessels = 0.1 * _inside(14 - _length(lateral - 12, 0.7 * (y - 60)), 22)
    ribs = _inside(np.sin((y - 0.008 * (lateral - 16) ** 2) * (2 * np.pi / anatomy.rib_spacing)) - 0.4, 0.6)
    clavicles = _inside(1.8 - np.abs(y - 29 + 0.2 * lateral)) * _inside(23 - np.abs(lateral - 30))
    spine = _inside(4.5 - lateral) * (0.07 + 0.03 * np.sin(0.8 * y))
    trachea = _inside(2 - lateral) * _inside(44 - y, 6)
    bones = 0.07 * ribs * _inside(depth + 3) * above_diaphragm * (1 - central) + 0.12 * clavicles + spine
    pixels = tissue + lungs * (0.2 + vessels - tissue) + bones - 0.18 * trachea
    return _Chest(x, y, depth, lungs, anatomy.diaphragm), pixels


def draw(
    anatomy: Anatomy, acquisition: Acquisition, findings: Iterable[PlantedFinding], *, noise_seed: int
) -> Image.Image:
    present = {planted.finding: planted for planted in findings if planted.present}
    cardiomegaly = present.pop("Cardiomegaly", None)
    chest, pixels = _draw_chest(anatomy, acquisition, _graded(cardiomegaly, 5.5, 10, 14.5) if cardiomegaly else 0)
    for finding, planted in present.items():
        pixels += planted.contrast * _RENDERERS[finding](chest, planted)
    rng = np.random.default_rng(noise_seed)
    pixels += acquisition.mottle * _BLOTCH_PROFILES @ rng.standard_normal((_BLOTCHES, _BLOTCHES)) @ _BLOTCH_PROFILES.T
    noise = rng.standard_normal(pixels.shape, dtype=np.float32)
    exposed = acquisition.gain * pixels + acquisition.brightness + acquisition.noise * noise
    return Image.fromarray(np.clip(255 * exposed, 0, 255).astype(np.uint8))
