"""A patient's build, and how one radiograph of it was taken. Lengths are in pixels."""

from dataclasses import dataclass
from typing import Self

from numpy.random import Generator


@dataclass(frozen=True, slots=True)
class Anatomy:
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
