"""The state of an unfinished training and its best weights so far, each in one atomic file with a checksum."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from xxhash import xxh3_64

from recap.core.console import note
from recap.core.errors import RecapError
from recap.core.processes import is_main_process
from recap.core.training.weights import assign_weights, read_tensors, write_tensors

FORMAT_VERSION = 2


@dataclass
class TrainingState:
    """How far a training has come."""

    step: int = 0
    best_score: float | None = None
    best_step: int = 0
    epoch_losses: dict[str, float] = field(default_factory=dict)  # Summed over the current epoch's steps.
    history: list[dict[str, Any]] = field(default_factory=list)  # One entry per finished epoch.


def _checksum(tensors: Mapping[str, Tensor], metadata: Mapping[str, str]) -> str:
    hasher = xxh3_64(json.dumps(metadata, sort_keys=True).encode())
    for name, tensor in sorted(tensors.items()):
        hasher.update(f"{name} {tensor.dtype} {tuple(tensor.shape)}".encode())
        hasher.update(tensor.as_strided((tensor.numel(),), (1,)).view(torch.uint8).numpy().data)
    return hasher.hexdigest()


def _write(path: Path, tensors: Mapping[str, Tensor], state: TrainingState) -> None:
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    metadata = {"format_version": str(FORMAT_VERSION), "state": json.dumps(asdict(state))}
    write_tensors(path, tensors, {**metadata, "checksum": _checksum(tensors, metadata)})


def _read(path: Path) -> tuple[dict[str, Tensor], TrainingState] | None:
    """None unless the file is there and matches its checksum."""
    try:
        tensors, metadata = read_tensors(path)
    except RecapError:
        return None
    if metadata.pop("checksum", None) != _checksum(tensors, metadata):
        return None
    if int(metadata["format_version"]) > FORMAT_VERSION:
        raise RecapError(f"{path} was written by a newer recap. Upgrade recap to resume it.")
    return tensors, TrainingState(**json.loads(metadata["state"]))


class Checkpoints:
    """What a training keeps in `folder`. Every process reads it, and the first alone writes."""

    def __init__(self, folder: Path, model: nn.Module, optimizer: Optimizer) -> None:
        self.model, self.optimizer = model, optimizer
        self.latest, self.best = folder / "checkpoint.safetensors", folder / "best.safetensors"

    def save(self, state: TrainingState) -> None:
        if is_main_process():
            tensors = {f"model/{name}": tensor for name, tensor in self.model.state_dict().items()}
            for index, moments in self.optimizer.state_dict()["state"].items():
                tensors.update({f"optimizer/{index}/{name}": tensor for name, tensor in moments.items()})
            _write(self.latest, tensors, state)

    def save_best(self, state: TrainingState) -> None:
        if is_main_process():
            _write(self.best, self.model.state_dict(), state)

    def resume(self) -> TrainingState:
        """Restore the model and the optimizer. Without sound files to do so from, leave them at their start."""
        if not self.latest.exists():
            return TrainingState()
        if (latest := _read(self.latest)) is None:
            note(f"{self.latest} is damaged, or has no checksum. Training starts again.")
            return TrainingState()
        tensors, state = latest
        # The best may be newer than the checkpoint, if the training was killed between the two writes.
        best_is_lost = state.best_step and not ((best := _read(self.best)) and best[1].best_step >= state.best_step)
        if best_is_lost and state.best_step < state.step:
            note(f"{self.best} is damaged or missing. Training starts again.")
            return TrainingState()
        self._restore(tensors)
        if best_is_lost:
            self.save_best(state)
        return state

    def load_best(self) -> None:
        if (best := _read(self.best)) is None:
            raise RecapError(f"{self.best} was damaged during training. Check the disk, and run the command again.")
        assign_weights(self.model, best[0], source=self.best)

    def _restore(self, tensors: Mapping[str, Tensor]) -> None:
        weights = {}
        moments: dict[int, dict[str, Any]] = {}
        for key, tensor in tensors.items():
            owner, _, name = key.partition("/")
            if owner == "model":
                weights[name] = tensor
            else:
                index, _, moment = name.partition("/")
                moments.setdefault(int(index), {})[moment] = tensor.clone()
        assign_weights(self.model, weights, source=self.latest)
        self.optimizer.load_state_dict({"state": moments, "param_groups": self.optimizer.state_dict()["param_groups"]})
