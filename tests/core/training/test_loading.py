import resource
from types import SimpleNamespace

import pytest
import torch

from recap.core.errors import RecapError
from recap.core.training.devices import CPU
from recap.core.training.loading import load_batches


def test_a_worker_without_shared_memory_stops_the_training_with_a_message():
    def prepare(studies, step):
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**10, 2**10))  # In the worker alone.
        return [torch.zeros(2**10)]

    task = SimpleNamespace(prepare=prepare, denominators=lambda batch: {})
    with pytest.raises(RecapError, match="shm-size"):
        next(load_batches(task, [(0, [0])], SimpleNamespace(loader_workers=1, micro_batch_size=None), CPU))
