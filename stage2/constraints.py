"""HC-LLM's tri-consistency constraints (Liu et al., 2025, Equations 7 to 20), for any model's image and text vectors.

Shapes: F follow-ups, D width. A triangle is [F, 3, D]: the time-shared, the prior-specific and the current-specific
features. Every loss is one number per follow-up, so none depends on the rest of the batch.
"""

from itertools import permutations

import torch
from torch import Tensor, nn
from torch.nn import functional

from recap.core.settings.schema import ConstraintSettings
from recap.core.training.devices import as_index

_PAIRS = tuple(zip(*permutations(range(3), 2), strict=True))
_TRIPLES = tuple(zip(*permutations(range(3)), strict=True))
_TINY = 1e-8


def similarity_loss(current_shared: Tensor, prior_shared: Tensor) -> Tensor:
    """Equation 8, for one modality."""
    return (current_shared - prior_shared).square().sum(dim=-1) / 2


def contrastive_loss(image: Tensor, text: Tensor, temperature: float) -> Tensor:
    """Equations 10 to 12 on cosines, averaged over the three features."""
    logits = functional.normalize(image, dim=-1) @ functional.normalize(text, dim=-1).mT / temperature
    both_ways = logits.log_softmax(dim=-1) + logits.log_softmax(dim=-2)
    return -both_ways.diagonal(dim1=-2, dim2=-1).mean(dim=-1) / 2


def _distances(triangle: Tensor) -> Tensor:
    """Equations 13 and 14, for the six ordered pairs."""
    first, second = (triangle[:, as_index(corners, triangle.device)] for corners in _PAIRS)
    lengths = (first - second).norm(dim=-1)
    return lengths / lengths.mean(dim=-1, keepdim=True).clamp_min(_TINY)


def _angles(triangle: Tensor) -> Tensor:
    """Equation 17, for the six ordered triples."""
    apex, left, right = (triangle[:, as_index(corners, triangle.device)] for corners in _TRIPLES)
    return functional.cosine_similarity(apex - left, apex - right, dim=-1, eps=_TINY)


def structural_loss(image: Tensor, text: Tensor) -> Tensor:
    """Equations 15, 16, 18 and 19."""
    distance, angle = (functional.huber_loss(of(image), of(text), reduction="none") for of in (_distances, _angles))
    return (distance + angle).sum(dim=-1)


class TriConsistency(nn.Module):
    """The similarity, contrastive and structural losses, with the encoders that images and reports share."""

    def __init__(self, width: int, settings: ConstraintSettings) -> None:
        super().__init__()
        self.settings = settings
        self.names = [name for name in ("similarity", "contrastive", "structural") if getattr(settings, name)]
        self.norm = nn.LayerNorm(width)
        # The paper leaves the encoders' form open. This is its program's.
        self.shared, self.current_specific, self.prior_specific = (
            nn.Sequential(nn.Linear(width, width), nn.Sigmoid()) for _ in range(3)
        )

    def _split(self, current: Tensor, prior: Tensor) -> tuple[Tensor, Tensor]:
        """One modality's triangle (Equations 7 and 9), and its similarity loss."""
        current, prior = self.norm(current.float()), self.norm(prior.float())
        now, before = self.shared(current), self.shared(prior)
        corners = [(now + before) / 2, self.prior_specific(prior), self.current_specific(current)]
        return torch.stack(corners, dim=1), similarity_loss(now, before)

    def forward(self, image: Tensor, prior_image: Tensor, report: Tensor, prior_report: Tensor) -> dict[str, Tensor]:
        """From four [F, D], each weighted loss of Equation 20, summed over the follow-ups."""
        with torch.autocast(image.device.type, enabled=False):
            images, image_similarity = self._split(image, prior_image)
            texts, text_similarity = self._split(report, prior_report)
            losses = {
                "similarity": image_similarity + text_similarity,
                "contrastive": contrastive_loss(images, texts, self.settings.temperature),
                "structural": structural_loss(images, texts),
            }
        return {name: getattr(self.settings, name) * losses[name].sum() for name in self.names}
