from dataclasses import replace

import numpy as np
import pytest

from recap.phantom.drawing import Acquisition, Anatomy, draw
from recap.phantom.findings import FINDING_TYPES, LESION_DIAMETERS_CM, Change, PlantedFinding

ANATOMY = Anatomy(chest_width=1, heart_radius=18, diaphragm=100, rib_spacing=12, soft_tissue=0.45)
STILL = Acquisition(shift_x=0, shift_y=0, tilt=0, gain=1, brightness=0, mottle=0, noise=0)


def mark(finding, **attributes):
    """What planting the finding adds to each pixel."""
    planted = PlantedFinding(
        finding=finding, side="left", grade=0, nature=None, offset=(0, 0), contrast=0.5, change=None
    )
    healthy, ill = (draw(ANATOMY, STILL, found, noise_seed=0) for found in ([], [replace(planted, **attributes)]))
    return np.asarray(ill, dtype=int) - np.asarray(healthy)


@pytest.mark.parametrize("finding", [finding for finding, kind in FINDING_TYPES.items() if kind.sided])
def test_the_patients_left_is_on_the_right_of_the_image(finding):
    left, right = mark(finding, side="left"), mark(finding, side="right")
    assert left[:, 64:].any() and not left[:, :64].any()
    assert right[:, :64].any() and not right[:, 64:].any()


@pytest.mark.parametrize("finding", [finding for finding, kind in FINDING_TYPES.items() if kind.sizes])
def test_each_size_shows_more_than_the_last(finding):
    small, moderate, large = (abs(mark(finding, grade=grade)).sum() for grade in range(3))
    assert 1.2 * small < moderate < large / 1.2


@pytest.mark.parametrize("finding", FINDING_TYPES)
def test_the_smallest_finding_survives_halving(finding):
    halved = mark(finding).reshape(64, 2, 64, 2).mean(axis=(1, 3))
    assert np.count_nonzero(abs(halved) > 15) >= 15


@pytest.mark.parametrize("finding", FINDING_TYPES)
def test_history_is_not_drawn(finding):
    assert not mark(finding, change=Change.RESOLVED).any()
    for nature in FINDING_TYPES[finding].natures:
        assert np.array_equal(mark(finding, nature=nature, change=Change.INCREASED), mark(finding))


@pytest.mark.parametrize("grade", range(3))
def test_a_lesion_has_its_reported_diameter(grade):
    lesion = mark("Lung Lesion", grade=grade)
    diameter = 2 * np.sqrt(lesion.sum() / lesion.max() / np.pi)
    assert diameter / 3.8 == pytest.approx(LESION_DIAMETERS_CM[grade], abs=0.1)
