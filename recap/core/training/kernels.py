"""The only hand-written kernels. Each serves some CPUs; everywhere else these calls are torch's own.

    fp32 on AMD with AVX-512  Products go through oneDNN, which is twice as fast there as torch's default, MKL.
    bfloat16                  Attention is unfused, since the fused kernel's gradient is 3 to 8 times slower.
    Both, at inference        Weights are cast and packed for oneDNN once, and not at every token.
    Other fp32, in a search   A few rows are multiplied from the right, so that MKL does not copy the weight first.
    Any, in a search          A few beams read keys and values where they lie; a matrix product would copy them first.
    Any, in training          Large dropout masks are drawn 64 bits at a time.

oneDNN's operators are private to torch. The public route, `Tensor.to_mkldnn`, copies every input and output.

Shapes: B batch, H heads, T queries, S keys.
"""

import math
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

# oneDNN compiles a kernel for each new shape, which a product with fewer multiplications does not repay.
_WORTH_ONEDNN = 2**24
_WORTH_PACKING = 2**17  # Weights.
_WORTH_OWN_MASK = 2**19  # Activations.
_FEW_ROWS = 8
_ROWS_WORTH_TRANSPOSING = range(16, 49)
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
    return torch.ops.mkldnn._linear_pointwise.default(inputs, weight, bias, "none", [], "none")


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
        multiply = _onednn if weight.dtype == torch.float32 else functional.linear
        return (
            _onednn(gradient, weight.T) if for_inputs else None,
            multiply(rows.T, inputs.reshape(len(rows), -1).T) if for_weight else None,
            rows.sum(dim=0) if for_bias else None,
        )


def as_factor(tensor: Tensor) -> Tensor:
    """In the type that a CPU's autocast would give it. Cast once, a tensor can serve several products."""
    return tensor.bfloat16() if tensor.is_cpu and torch.is_autocast_enabled("cpu") else tensor


def _onednn_type(inputs: Tensor) -> torch.dtype | None:
    """None where torch's own route is the quicker."""
    if not inputs.is_cpu:
        return None
    if torch.is_autocast_enabled("cpu"):
        return torch.bfloat16 if has_onednn() else None
    return torch.float32 if inputs.dtype == torch.float32 and prefers_onednn() else None


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if inputs.numel() * len(weight) >= _WORTH_ONEDNN and (dtype := _onednn_type(inputs)):
        return _OneDnnLinear.apply(inputs.to(dtype), weight.to(dtype), None if bias is None else bias.to(dtype))
    return functional.linear(inputs, weight, bias)


def _transposed_linear(inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    columns = weight @ inputs.flatten(0, -2).T.contiguous()
    return torch.add(columns.T, bias, out=columns.new_empty(columns.T.shape)).view(*inputs.shape[:-1], -1)


# Kept outside the modules, since oneDNN's tensors can be neither copied nor saved.
_packed: WeakKeyDictionary[nn.Module, tuple[object, Tensor, Tensor | None]] = WeakKeyDictionary()


def frozen_linear(owner: nn.Module, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`linear`, but at inference with `weight` converted and laid out for oneDNN once, and not at every call."""
    if owner.training or torch.is_grad_enabled() or weight.numel() < _WORTH_PACKING or not inputs.numel():
        return linear(inputs, weight, bias)
    if (dtype := _onednn_type(inputs)) is None:
        is_few = inputs.is_cpu and math.prod(inputs.shape[:-1]) in _ROWS_WORTH_TRANSPOSING
        return _transposed_linear(inputs, weight, bias) if is_few and bias is not None else linear(inputs, weight, bias)
    state = (dtype, weight.data_ptr(), weight._version, None if bias is None else (bias.data_ptr(), bias._version))
    if (found := _packed.get(owner)) is None or found[0] != state:
        packed = torch.ops.mkldnn._reorder_linear_weight(weight.detach().to(dtype))
        found = _packed[owner] = (state, packed, None if bias is None else bias.detach().to(dtype))
    return _onednn(inputs.to(dtype), found[1], found[2])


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
    """It follows torch's seed. In a large mask `rate` is rounded to a multiple of 1 / 65,536."""
    if not rate:
        return inputs
    if not inputs.is_cpu or inputs.numel() < _WORTH_OWN_MASK or rate == 1:
        return functional.dropout(inputs, rate)
    bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(math.ceil(inputs.numel() / 4))
    draws = torch.from_numpy(bits.view(np.int16)[: inputs.numel()]).view(inputs.shape)
    kept = torch.ge(draws, math.floor((rate - 0.5) * 2**16), out=inputs.new_empty(inputs.shape))
    return inputs * kept.div_(1 - rate)


class Dropout(nn.Dropout):
    """nn.Dropout by the quickest route."""

    def forward(self, inputs: Tensor) -> Tensor:
        return dropout(inputs, self.p if self.training else 0.0)


def for_search(keys: Tensor) -> Tensor:
    """The same [..., S, ·], laid out so that `product(queries, keys.mT)` is quick at every step of a search."""
    return keys.mT.contiguous().mT if keys.is_cpu and not torch.is_grad_enabled() else keys.contiguous()


@lru_cache(16)
def _bags(matrices: int, rows: int, inner: int) -> tuple[Tensor, Tensor]:
    """For each row of each left matrix, all rows of its right matrix; and where each such bag starts."""
    members = torch.arange(matrices * inner, dtype=torch.int32).view(matrices, 1, inner).expand(-1, rows, -1)
    return members.flatten(), torch.arange(0, members.numel() + 1, inner, dtype=torch.int32)


def product(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right`, of two stacks of matrices. For a few rows, each is a weighted sum of the rows of `right`."""
    rows, (inner, columns) = left.shape[-2], right.shape[-2:]
    if rows > _FEW_ROWS or torch.is_grad_enabled() or not (right.is_cpu and right.is_contiguous()):
        return left @ right
    table = right.view(-1, columns)
    members, starts = _bags(len(table) // inner, rows, inner)
    weights = left.to(right.dtype).flatten()
    sums = functional.embedding_bag(
        members, table, starts, mode="sum", per_sample_weights=weights, include_last_offset=True
    )
    return sums.view(*left.shape[:-1], columns)


def additive(mask: Tensor, dtype: torch.dtype) -> Tensor:
    """What a mask adds to attention's scores. Attention takes it in either form."""
    return torch.where(mask, 0.0, -math.inf).to(dtype) if mask.dtype == torch.bool else mask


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
    is_for_search = keys.stride(-1) != 1
    if not (queries.is_cpu and (queries.dtype == _UNFUSED or is_for_search)):
        return functional.scaled_dot_product_attention(queries, keys, values, mask, dropout_rate, causal)
    # The product would gather a head's keys too, but transposed, which is slower.
    scores = product(queries * queries.shape[-1] ** -0.5, (keys if is_for_search else keys.contiguous()).mT)
    if causal:
        mask = torch.ones(scores.shape[-2:], dtype=torch.bool).tril()
    if mask is not None:
        scores += additive(mask, scores.dtype)
    return product(dropout(scores.softmax(dim=-1), dropout_rate), values)
