"""Tensors on disk, as safetensors. Loading is strict: a missing, extra or misshapen tensor is an error."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from recap.core.errors import RecapError, some_of
from recap.core.files import atomic_file


def write_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    with atomic_file(path) as scratch:
        try:
            save_file({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}, scratch, metadata)
        except SafetensorError as error:
            raise RecapError(f"{path} cannot be written ({error}). Free some disk space and run again.") from None


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    try:
        with safe_open(path, framework="pt") as file:
            return {name: file.get_tensor(name) for name in file.keys()}, file.metadata() or {}  # noqa: SIM118
    except FileNotFoundError:
        raise RecapError(f"{path} does not exist. Copy the whole folder again.") from None
    except SafetensorError as error:
        raise RecapError(f"{path} is damaged ({error}). Copy it again.") from None


def assign_weights(module: nn.Module, tensors: Mapping[str, Tensor], *, source: Path) -> None:
    expected = module.state_dict()
    faults = {
        "lacks": sorted(expected.keys() - tensors.keys()),
        "has unexpected tensors:": sorted(tensors.keys() - expected.keys()),
        "has tensors of the wrong shape:": [
            f"{name} is {tuple(tensors[name].shape)}, not {tuple(tensor.shape)}"
            for name, tensor in expected.items()
            if name in tensors and tensors[name].shape != tensor.shape
        ],
    }
    for fault, names in faults.items():
        if names:
            raise RecapError(f"{source} {fault} {some_of(names, 3)}. It does not belong with these settings.")
    module.load_state_dict(tensors)


def load_weights(module: nn.Module, path: Path) -> None:
    assign_weights(module, read_tensors(path)[0], source=path)


def digest_weights(module: nn.Module) -> str:
    hasher = hashlib.sha256()
    for tensor in module.state_dict().values():
        hasher.update(tensor.detach().to("cpu", torch.float32).contiguous().numpy().data)
    return hasher.hexdigest()[:16]
