"""A task's batches, prepared ahead of the step by a DataLoader's workers.

What a worker prepares depends on the studies and the step alone, so no result depends on the number of workers.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, get_worker_info

from recap.core.errors import RecapError
from recap.core.processes import follow_parent, own_share
from recap.core.settings.schema import TrainingSettings
from recap.core.training.devices import map_tensors
from recap.core.training.task import Task

_WORKERS_FOR_CUDA = 4
_NO_SHARED_MEMORY = (
    "The loader's workers ran out of shared memory. Enlarge /dev/shm, as with Docker's --shm-size=2g, or set "
    "stage1.loader_workers and stage2.loader_workers to 0."
)


@dataclass(frozen=True)
class MicroBatch:
    """As many of a step's studies as are in memory at once."""

    inputs: Any  # From `Task.prepare`.
    denominators: dict[str, float]  # Of the whole batch.
    weight: float
    ends_step: bool

    def pin_memory(self) -> "MicroBatch":
        return map_tensors(Tensor.pin_memory, self)


class _Order(NamedTuple):
    step: int
    batch: list[int]
    studies: list[int]
    weight: float
    ends_step: bool


def _orders(batches: Iterable[tuple[int, list[int]]], micro_batch_size: int | None) -> Iterator[_Order]:
    for step, batch in batches:
        # A process left without a study must still join the exchange of gradients, so it takes one at no weight.
        own, weight = (list(share), 1.0) if (share := own_share(batch)) else (batch[:1], 0.0)
        size = micro_batch_size or len(own)
        for start in range(0, len(own), size):
            yield _Order(step, batch, own[start : start + size], weight, start + size >= len(own))


class _Preparation(Dataset[MicroBatch | RecapError]):
    def __init__(self, task: Task[Any]) -> None:
        self.task = task

    def __getitem__(self, order: _Order) -> MicroBatch | RecapError:
        try:
            inputs = self.task.prepare(order.studies, order.step)
        except RecapError as error:  # Raised in a worker, its message would gain a traceback.
            return error
        if get_worker_info() is not None:
            try:  # The DataLoader would do this in a thread whose failure leaves the training waiting for ever.
                map_tensors(Tensor.share_memory_, inputs)
            except RuntimeError:
                return RecapError(_NO_SHARED_MEMORY)
        return MicroBatch(inputs, self.task.denominators(order.batch), order.weight, order.ends_step)


def load_batches(
    task: Task[Any], batches: Iterable[tuple[int, list[int]]], settings: TrainingSettings, device: torch.device
) -> Iterator[MicroBatch]:
    """This process's part of each step's batch, on the CPU. Workers end when the iterator is dropped."""
    on_cuda, workers = device.type == "cuda", settings.loader_workers
    workers = _WORKERS_FOR_CUDA * on_cuda if workers is None else workers
    loader = DataLoader(
        _Preparation(task),
        batch_size=None,
        sampler=_orders(batches, settings.micro_batch_size),
        num_workers=workers,
        pin_memory=on_cuda,
        multiprocessing_context="fork" if workers else None,  # A task holds the model and maps of files.
        worker_init_fn=lambda _: follow_parent(),
        generator=torch.Generator(),  # Or it would draw from the model's.
    )
    return map(_unless_error, loader)


def _unless_error(prepared: MicroBatch | RecapError) -> MicroBatch:
    if isinstance(prepared, RecapError):
        raise prepared
    return prepared
