"""The state of an unfinished training, in one atomic file."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from torch import nn
from torch.optim import Optimizer

from recap.core.errors import RecapError
from recap.core.training.weights import assign_weights, read_tensors, write_tensors

FORMAT_VERSION = 1


@dataclass
class TrainingState:
    step: int = 0
    best_score: float | None = None
    best_step: int = 0
    epoch_losses: dict[str, float] = field(default_factory=dict)  # Summed over the current epoch's steps.
    history: list[dict[str, Any]] = field(default_factory=list)  # One entry per finished epoch.


def save_checkpoint(path: Path, model: nn.Module, optimizer: Optimizer, state: TrainingState) -> None:
    tensors = {f"model/{name}": tensor for name, tensor in model.state_dict().items()}
    for index, moments in optimizer.state_dict()["state"].items():
        tensors.update({f"optimizer/{index}/{name}": tensor for name, tensor in moments.items()})
    write_tensors(path, tensors, {"format_version": str(FORMAT_VERSION), "state": json.dumps(asdict(state))})


def load_checkpoint(path: Path, model: nn.Module, optimizer: Optimizer) -> TrainingState:
    tensors, metadata = read_tensors(path)
    if int(metadata["format_version"]) > FORMAT_VERSION:
        raise RecapError(f"{path} was written by a newer recap. Upgrade recap to resume it.")
    weights = {}
    moments: dict[int, dict[str, Any]] = {}
    for key, tensor in tensors.items():
        owner, _, name = key.partition("/")
        if owner == "model":
            weights[name] = tensor
        else:
            index, _, moment = name.partition("/")
            moments.setdefault(int(index), {})[moment] = tensor.clone()
    assign_weights(model, weights, source=path)
    optimizer.load_state_dict({"state": moments, "param_groups": optimizer.state_dict()["param_groups"]})
    return TrainingState(**json.loads(metadata["state"]))
