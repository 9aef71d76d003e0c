"""What a stage gives the training loop."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from torch import Tensor, nn

Inputs = TypeVar("Inputs")


@dataclass(frozen=True)
class Validation:
    """How a task did on its validation studies."""

    score: float  # Higher is better.
    metrics: Mapping[str, float | None]


class Task(nn.Module, ABC, Generic[Inputs]):
    """A model with its training and validation studies. Its submodules are what the loop trains and saves.

    Losses come as sums, and their denominators apart, so that a batch gives one gradient however it is divided.
    """

    name: str

    @abstractmethod
    def lengths(self) -> Sequence[int]:
        """One number per training study; studies of like length may share a batch."""

    @abstractmethod
    def prepare(self, studies: Sequence[int], step: int) -> Inputs:
        """Tensors on the CPU, for the training studies at these positions.

        It may run in a loader's worker, so it touches no weight and draws only from generators that it seeds itself.
        """

    @abstractmethod
    def forward(self, inputs: Inputs) -> dict[str, Tensor]:
        """Each loss, weighted and summed over those studies. The tensors are on the device by now."""

    @abstractmethod
    def denominators(self, studies: Sequence[int]) -> dict[str, float]:
        """What each sum is divided by, for a whole batch."""

    @abstractmethod
    def encoder_parameters(self) -> list[nn.Parameter]:
        """Those that take the encoder's learning rate."""

    @abstractmethod
    def validate(self) -> Validation: ...
