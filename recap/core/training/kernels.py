"""Linear layers, attention and dropout that take the quickest route on a CPU, and torch's usual one elsewhere.

Shapes: B batch, H heads, T queries, S keys. docs/performance.md has the measurements behind each choice.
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
_SHORT_SEQUENCE = 128
_FEW_QUERIES = 8


@cache
def has_onednn() -> bool:
    operations = ("_linear_pointwise", "_reorder_linear_weight")
    return torch.backends.mkldnn.is_available() and all(hasattr(torch.ops.mkldnn, name) for name in operations)


@cache
def prefers_onednn() -> bool:
    """torch sends fp32 products to Intel's MKL, which runs at half of oneDNN's speed on AMD's processors."""
    details = Path("/proc/cpuinfo")
    amd = details.exists() and "AuthenticAMD" in details.read_text()
    return amd and has_onednn()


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


def dropout(inputs: Tensor, rate: float) -> Tensor:
    if not rate:
        return inputs
    if not inputs.is_cpu:
        return functional.dropout(inputs, rate)
    # torch draws a whole random number per element. Sixteen bits are plenty, so one draw can serve four.
    draws = torch.empty(math.ceil(inputs.numel() / 4), dtype=torch.int64).random_(-(2**63), None)
    kept = draws.view(torch.int16)[: inputs.numel()].view(inputs.shape) >= int(rate * 2**16) - 2**15
    return inputs * kept * (1 / (1 - rate))


class Dropout(nn.Dropout):
    """nn.Dropout with fewer random draws on a CPU."""

    def forward(self, inputs: Tensor) -> Tensor:
        return dropout(inputs, self.p if self.training else 0.0)


def dot_products(queries: Tensor, keys: Tensor) -> Tensor:
    """`queries @ keys.mT`. For the few queries of a search step, MKL is a third quicker with the keys on the left."""
    plain_fp32 = keys.is_cpu and keys.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return (keys @ queries.mT).mT if plain_fp32 and queries.shape[-2] <= _FEW_QUERIES else queries @ keys.mT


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
    # On a CPU the fused kernel wins only in fp32 on long sequences; its bfloat16 gradient is several times slower.
    long = queries.dtype == torch.float32 and queries.shape[-2] > _SHORT_SEQUENCE and not dropout_rate
    if long or not queries.is_cpu:
        return functional.scaled_dot_product_attention(queries, keys, values, mask, dropout_rate, causal)
    scores = dot_products(queries * queries.shape[-1] ** -0.5, keys)
    if causal:
        mask = torch.ones(scores.shape[-2:], dtype=torch.bool).tril()
    if mask is not None:
        scores += torch.where(mask, 0.0, -math.inf).to(scores.dtype)
    return dropout(scores.softmax(dim=-1), dropout_rate) @ values
