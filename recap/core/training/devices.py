"""Where tensors live, and in what precision they are multiplied."""

from contextlib import AbstractContextManager

import torch

from recap.core.processes import group
from recap.core.settings.schema import Precision


def default_device() -> torch.device:
    """CUDA, else Apple's MPS, else the CPU. `ACCELERATE_USE_CPU=true` asks for the CPU."""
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
