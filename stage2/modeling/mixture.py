"""The next word's distribution, p = (1 − g) · p_V + g · p_G, and the losses on it.

Shapes: B studies, T positions or beams, V vocabulary, C candidate words, D width.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from recap.core.text.vocabulary import PAD_ID
from stage2.modeling.reasoning import IMPOSSIBLE, GraphChoice

# The original clamps every probability to this range, and pads targets to a multiple of this length.
_LOG_RANGE = (math.log(1e-5), math.log1p(-1e-5))
_PADDING_MULTIPLE = 8


@dataclass(frozen=True)
class Mixture:
    """The next token's distribution, mixed from the vocabulary's and the graph's."""

    vocabulary_logits: Tensor  # [B, T, V]
    graph: GraphChoice | None
    prior_gate: Tensor  # [B, T]
    states: Tensor  # [B, T, D], the decoder's.
    clamped: bool

    def _clamp(self, log_probs: Tensor) -> Tensor:
        return log_probs.clamp(*_LOG_RANGE) if self.clamped else log_probs

    def log_probs(self) -> Tensor:
        """[B, T, V]"""
        mixed = self.vocabulary_logits.float().log_softmax(dim=-1)
        if self.graph is not None:
            gate = self.graph.gate_logits[..., None]
            mixed = mixed + logsigmoid(-gate)
            tokens = self.graph.tokens[:, None].expand_as(self.graph.log_probs)
            from_graph = (self.graph.log_probs + logsigmoid(gate)).masked_fill(tokens == PAD_ID, IMPOSSIBLE)
            mixed.scatter_(-1, tokens, torch.logaddexp(mixed.gather(-1, tokens), from_graph))
        return self._clamp(mixed)

    def log_probs_of(self, targets: Tensor) -> Tensor:
        """[B, T]: the same as indexing `log_probs()`, without mixing the whole vocabulary."""
        mixed = self.vocabulary_logits.float().log_softmax(dim=-1).gather(-1, targets[..., None])[..., 0]
        if self.graph is not None:
            is_target = _matches(self.graph, targets)
            from_graph = (self.graph.log_probs * is_target).sum(dim=-1).masked_fill(~is_target.any(dim=-1), IMPOSSIBLE)
            gate = self.graph.gate_logits
            mixed = torch.logaddexp(mixed + logsigmoid(-gate), from_graph + logsigmoid(gate))
        return self._clamp(mixed)

    def loss_sums(self, targets: Tensor, *, gate_weight: float) -> dict[str, Tensor]:
        """L_NLL and λ · L_g, summed over the real tokens of `targets` [B, T]."""
        real = targets != PAD_ID
        sums = {"nll": -(self.log_probs_of(targets) * real).sum()}
        if self.graph is not None:
            logits = self.graph.gate_logits
            right = self._clamp(logsigmoid(torch.where(gate_labels(self.graph, targets), logits, -logits)))
            sums["gate"] = -gate_weight * (right * real).sum()
        return sums


def _matches(graph: GraphChoice, targets: Tensor) -> Tensor:
    return (graph.tokens[:, None] == targets[..., None]) & (targets != PAD_ID)[..., None]  # [B, T, C]


def gate_labels(graph: GraphChoice, targets: Tensor) -> Tensor:
    """[B, T]: is the target one of the study's candidate words?"""
    return _matches(graph, targets).any(dim=-1)


def loss_denominators(target_lengths: Sequence[int], *, compatibility: bool) -> dict[str, float]:
    """Both losses are means over tokens, but the original's gate loss counts padding too."""
    tokens = sum(target_lengths)
    padded = len(target_lengths) * _PADDING_MULTIPLE * math.ceil(max(target_lengths) / _PADDING_MULTIPLE)
    return {"nll": tokens, "gate": padded if compatibility else tokens}
