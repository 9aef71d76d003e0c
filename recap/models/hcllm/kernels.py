"""Quicker routes through a frozen language model on a CPU. Elsewhere the model is left as it is.

Shapes: B sequences, H heads, G groups of heads that share keys, T queries, S keys.
"""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from recap.core.training.kernels import has_onednn, prefers_onednn


def _product(inputs: Tensor, packed: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(inputs.to(packed.dtype), packed, bias, "none", [], "none")


class _ThroughFrozen(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, layer: "_PackedLinear") -> Tensor:
        ctx.layer = layer
        return _product(inputs, layer.packed, layer.bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:  # type: ignore[override]
        return _product(gradient, ctx.layer.packed_transpose), None


class _PackedLinear(nn.Linear):
    """Its weight never changes, so it is laid out for oneDNN once for each direction, and not at every step."""

    @cached_property
    def packed(self) -> Tensor:
        return torch.ops.mkldnn._reorder_linear_weight(self.weight.detach())

    @cached_property
    def packed_transpose(self) -> Tensor:
        return torch.ops.mkldnn._reorder_linear_weight(self.weight.detach().T.contiguous())

    def forward(self, inputs: Tensor) -> Tensor:
        return _ThroughFrozen.apply(inputs, self)


def _attention(
    module: nn.Module, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, *, scaling: float, **_: Any
) -> tuple[Tensor, None]:
    """A group's heads read their keys as one, which spares a copy of the whole cache at each token."""
    heads, grouped = queries.shape[:3], (*keys.shape[:2], -1)
    scores = ((queries * scaling).reshape(*grouped, queries.shape[-1]) @ keys.mT).view(*heads, -1)
    weights = (scores if mask is None else scores + mask).softmax(dim=-1)
    return (weights.view(*grouped, keys.shape[2]) @ values).view(*heads, -1).transpose(1, 2).contiguous(), None


def use_frozen_kernels(model: Any) -> None:
    from transformers import AttentionInterface, AttentionMaskInterface

    if model.device.type != "cpu":
        return
    if has_onednn() if model.dtype == torch.bfloat16 else prefers_onednn():
        for module in model.base_model.modules():
            if type(module) is nn.Linear:
                module.__class__ = _PackedLinear
    if model.config.model_type == "llama":
        AttentionInterface.register("recap_grouped", _attention)
        AttentionMaskInterface.register("recap_grouped", AttentionMaskInterface()["eager"])
        model.config._attn_implementation = "recap_grouped"
