"""Centring and scaling of a frozen encoder's features."""

import torch
from torch import Tensor, nn


class Standardiser(nn.Module):
    """The identity until fitted.

    Radiographs look much alike to an encoder, so most of a feature is the same for all, and hides what differs.
    """

    centre: Tensor
    scale: Tensor

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(shape))
        self.register_buffer("scale", torch.ones(shape))

    @torch.no_grad()
    def fit(self, training_features: Tensor) -> None:
        deviation = training_features.std(dim=0, correction=0)
        self.centre.copy_(training_features.mean(dim=0))
        self.scale.copy_(torch.where(deviation > 1e-4, deviation, 1.0))

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.centre) / self.scale
