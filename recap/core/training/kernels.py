"""The only hand-written kernels. Each serves one kind of CPU; everywhere else these calls are torch's own.

    fp32 on AMD with AVX-512  Products go through oneDNN, which is twice as fast there as torch's default, MKL.
    bfloat16                  Attention is unfused, since the fused kernel's gradient is 3 to 8 times slower.
    Both, at inference        Weights are cast and packed for oneDNN once, and not at every token.

oneDNN's operators are private to torch. The public route, `Tensor.to_mkldnn`, copies every input and output.

Shapes: B batch, H heads, T queries, S keys.
"""

import math
from functools import cache
from pathlib import Path
from typing import Any, Self
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.nn import functional

# oneDNN compiles a kernel for each new shape, which a product with fewer multiplications does not repay.
_WORTH_ONEDNN = 2**24
_WORTH_PACKING = 2**17  # Weights.
_UNFUSED = torch.bfloat16


@cache
def has_onednn() -> bool:
    operations = ("_linear_pointwise", "_reorder_linear_weight")
    return torch.backends.mkldnn.is_available() and all(hasattr(torch.ops.mkldnn, name) for name in operations)


@cache
def prefers_onednn() -> bool:
    """For fp32. On an AMD processor without AVX-512, MKL is the faster."""
    details = Path("/proc/cpuinfo")
    amd = details.exists() and "AuthenticAMD" in details.read_text()
    return amd and torch.backends.cpu.get_cpu_capability() == "AVX512" and has_onednn()


def _onednn(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "none")


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        return _onednn(inputs, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        inputs, weight = ctx.saved_tensors
        rows = gradient.reshape(-1, len(weight))
        for_inputs, for_weight, for_bias = ctx.needs_input_grad
        return (
            _onednn(gradient, weight.T) if for_inputs else None,
            _onednn(rows.T, inputs.reshape(len(rows), -1).T) if for_weight else None,
            rows.sum(dim=0) if for_bias else None,
        )


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    plain_fp32 = (
        inputs.is_cpu and inputs.dtype == weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    )
    if plain_fp32 and inputs.numel() * len(weight) >= _WORTH_ONEDNN and prefers_onednn():
        return _OneDnnLinear.apply(inputs, weight, bias)
    return functional.linear(inputs, weight, bias)


# Kept outside the modules, since oneDNN's tensors can be neither copied nor saved.
_packed: WeakKeyDictionary[nn.Module, tuple[object, Tensor]] = WeakKeyDictionary()


def frozen_linear(owner: nn.Module, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`linear`, but at inference with `weight` converted and laid out for oneDNN once, and not at every call."""
    dtype = torch.bfloat16 if torch.is_autocast_enabled("cpu") else inputs.dtype
    suits = inputs.is_cpu and (has_onednn() if dtype == torch.bfloat16 else dtype == torch.float32 and prefers_onednn())
    if owner.training or torch.is_grad_enabled() or not suits or weight.numel() < _WORTH_PACKING or not inputs.numel():
        return linear(inputs, weight, bias)
    state = (weight.data_ptr(), weight._version, dtype)
    if (found := _packed.get(owner)) is None or found[0] != state:
        found = _packed[owner] = (state, torch.ops.mkldnn._reorder_linear_weight(weight.detach().to(dtype)))
    return _onednn(inputs.to(dtype), found[1], None if bias is None else bias.to(dtype))


class Packing(nn.Module):
    """A module that calls `frozen_linear`. Training drops its packed weight."""

    def train(self, mode: bool = True) -> Self:
        if mode:
            _packed.pop(self, None)
        return super().train(mode)


class Linear(nn.Linear, Packing):
    """nn.Linear by the quickest route."""

    def forward(self, inputs: Tensor) -> Tensor:
        return frozen_linear(self, inputs, self.weight, self.bias)


def use_quick_linears(model: nn.Module) -> None:
    """For a model that another library built. Its tensors and their names stay as they are."""
    for module in model.modules():
        if type(module) is nn.Linear:
            module.__class__ = Linear


def attend(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    mask: Tensor | None = None,
    *,
    dropout_rate: float = 0.0,
    causal: bool = False,
) -> Tensor:
    """Scaled dot-product attention, [B, H, T, ·]. In `mask`, True means that the key may be attended to."""
    if not (queries.is_cpu and queries.dtype == _UNFUSED):
        return functional.scaled_dot_product_attention(queries, keys, values, mask, dropout_rate, causal)
    scores = (queries * queries.shape[-1] ** -0.5) @ keys.mT
    if causal:
        mask = torch.ones(scores.shape[-2:], dtype=torch.bool).tril()
    if mask is not None:
        scores += torch.where(mask, 0.0, -math.inf).to(scores.dtype)
    return functional.dropout(scores.softmax(dim=-1), dropout_rate) @ values
