"""Where tensors live, and in what precision they are multiplied."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

from recap.core.processes import group
from recap.core.settings.schema import Precision

Tensors = TypeVar("Tensors")  # A tensor, or dataclasses, lists and tuples that hold some.
_HAS_MPS = torch.backends.mps.is_available()
CPU = torch.device("cpu")


def default_device() -> torch.device:
    """CUDA, else Apple's MPS, else the CPU. `ACCELERATE_USE_CPU=true` asks for the CPU."""
    # cuDNN's attention builds a plan for each new shape, which is every step of a search and most batches.
    torch.backends.cuda.enable_cudnn_sdp(False)
    torch.backends.cudnn.allow_tf32 = False  # Or fp32 convolutions would be rounded to ten bits.
    return group().device


def uses_bfloat16(precision: Precision, device: torch.device) -> bool:
    """`fast` means bfloat16 where the processor multiplies it natively. Emulated, it is slower than fp32."""
    if precision == "fp32":
        return False
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and (torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())


def autocast(precision: Precision, device: torch.device) -> AbstractContextManager[object]:
    return torch.autocast(device.type, dtype=torch.bfloat16, enabled=uses_bfloat16(precision, device))


def device_of(module: torch.nn.Module) -> torch.device:
    return next(module.parameters()).device


def map_tensors(change: Callable[[Tensor], Tensor], held: Tensors) -> Tensors:
    def mapped(value: Any) -> Any:
        if isinstance(value, Tensor):
            return change(value)
        if is_dataclass(value) and not isinstance(value, type):
            return replace(value, **{field.name: mapped(getattr(value, field.name)) for field in fields(value)})
        return type(value)(map(mapped, value)) if type(value) in (list, tuple) else value

    return cast(Tensors, mapped(held))


def to_device(held: Tensors, device: torch.device) -> Tensors:
    """From the CPU, without waiting for the device's queue. Apple's MPS might then read a source that is gone."""
    return held if device == CPU else map_tensors(lambda tensor: tensor.to(device, non_blocking=not _HAS_MPS), held)


def as_index(rows: Sequence[int], device: torch.device) -> Tensor:
    """Indexing by the list itself would wait for the device's queue."""
    return to_device(torch.tensor(rows, dtype=torch.long), device)


def read_rows(rows: Sequence[Tensor]) -> list[list[Any]]:
    """Vectors of any lengths, in one transfer."""
    return [row.tolist() for row in torch.cat(list(rows)).cpu().split([len(row) for row in rows])] if rows else []
