"""Each expected value is worked out from the paper's equations."""

import math

import pytest
import torch

from recap.core.settings.schema import ConstraintSettings
from stage2.constraints import TriConsistency, contrastive_loss, similarity_loss, structural_loss

PAPER = ConstraintSettings(similarity=1, contrastive=0.8, structural=1)


def triangle(*corners):
    return torch.tensor([corners], dtype=torch.float64)


def test_similarity_is_half_the_squared_distance():
    assert similarity_loss(torch.tensor([[1.0, 2, 3]]), torch.tensor([[0.0, 4, 3]])).tolist() == [(1 + 4) / 2]


def test_contrast_averages_both_directions():
    # Cosines, a row per image feature: [1, 0, 1], [0, 1, 0], [0, 0, 0]. At a temperature of 0.5, exp(1 / τ) is e².
    image, text = triangle([2, 0, 0], [0, 1, 0], [0, 0, 1]), triangle([1, 0, 0], [0, 3, 0], [1, 0, 0])
    high = math.e**2
    image_to_text = -math.log(high / (2 * high + 1)) - math.log(high / (high + 2)) - math.log(1 / 3)
    text_to_image = -2 * math.log(high / (high + 2)) - math.log(1 / (high + 2))
    assert contrastive_loss(image, text, 0.5).item() == pytest.approx((image_to_text + text_to_image) / 6)


def test_structure_compares_distances_and_angles():
    # Sides 3, 4, 5 have a mean of 4 and cosines 0, 0.6, 0.8; an equilateral triangle's are all 1 and 0.5.
    right, equilateral = triangle([0, 0], [3, 0], [0, 4]), triangle([0, 0], [2, 0], [1, 3**0.5])
    distances, angles = 2 * (0.25**2 + 0 + 0.25**2) / 2, 2 * (0.5**2 + 0.1**2 + 0.3**2) / 2
    assert structural_loss(right, equilateral).item() == pytest.approx(distances + angles)
    assert structural_loss(right, 7 * right + 1).item() == pytest.approx(0)


def test_a_large_difference_takes_the_linear_part_of_huber():
    # On a line, with the middle corner swapped: distances 0.75, 1.5, 0.75 and cosines 1, -1, 1 change places.
    first, second = triangle([0], [1], [2]), triangle([1], [0], [2])
    assert structural_loss(first, second).item() == pytest.approx(4 * 0.75**2 / 2 + 4 * (2 - 0.5))


@pytest.mark.parametrize("follow_ups", [0, 1, 5])
def test_a_batch_of_any_size_is_the_sum_of_its_studies(follow_ups):
    torch.manual_seed(0)
    module, vectors = TriConsistency(6, PAPER), torch.randn(4, follow_ups, 6)
    alone = [module(*vectors[:, [row]]) for row in range(follow_ups)]
    together = module(*vectors)
    assert list(together) == ["similarity", "contrastive", "structural"]
    for name, total in together.items():
        assert total.item() == pytest.approx(sum(each[name].item() for each in alone), rel=1e-5)


def test_the_total_follows_equations_7_9_and_20():
    torch.manual_seed(0)
    module, vectors = TriConsistency(6, PAPER), torch.randn(4, 1, 6)
    shared = module.shared(normed := module.norm(vectors))
    image, text = (
        torch.stack(
            [
                shared[now : now + 2].mean(0),
                module.prior_specific(normed[now + 1]),
                module.current_specific(normed[now]),
            ],
            1,
        )
        for now in (0, 2)
    )
    expected = (
        similarity_loss(shared[0], shared[1])
        + similarity_loss(shared[2], shared[3])
        + 0.8 * contrastive_loss(image, text, 0.07)
        + structural_loss(image, text)
    )
    assert sum(module(*vectors).values()).item() == pytest.approx(expected.item(), rel=1e-5)
