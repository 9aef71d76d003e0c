"""The next token's distribution (Section 3.3), in log space: p(y_t) = (1 − g_t) · p_V(y_t) + g_t · p_G(y_t).

g_t is the graph's share, as in the paper's L_g and the authors' program. The paper's own mixture prints it the other
way round.

Shapes: B studies, T positions or beams, V vocabulary, C candidate words, D width.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from recap.core.text.vocabulary import PAD_ID
from stage2.modeling.reasoning import IMPOSSIBLE, GraphDistribution

# The original clamps every probability to this range.
_LOG_RANGE = (math.log(1e-5), math.log1p(-1e-5))


@dataclass(frozen=True)
class Mixture:
    """The next token's distribution, mixed from the vocabulary's and the graph's."""

    vocabulary_logits: Tensor  # [B, T, V]
    graph: GraphDistribution | None
    prior_gate: Tensor  # [B, T]
    states: Tensor  # [B, T, D], the decoder's.
    clamped: bool

    def clamp(self, log_probs: Tensor) -> Tensor:
        return log_probs.clamp(*_LOG_RANGE) if self.clamped else log_probs

    def log_probs(self) -> Tensor:
        """[B, T, V]"""
        mixed = self.vocabulary_logits.float().log_softmax(dim=-1)  # p_V = Softmax(W_V h_t + b_V)
        if self.graph is not None:
            gate = self.graph.gate_logits[..., None]
            mixed = mixed + logsigmoid(-gate)
            tokens = self.graph.tokens[:, None].expand_as(self.graph.log_probs)
            from_graph = (self.graph.log_probs + logsigmoid(gate)).masked_fill(tokens == PAD_ID, IMPOSSIBLE)
            mixed.scatter_(-1, tokens, torch.logaddexp(mixed.gather(-1, tokens), from_graph))
        return self.clamp(mixed)

    def log_probs_of(self, targets: Tensor) -> Tensor:
        """[B, T]: the same as indexing `log_probs()`, without mixing the whole vocabulary."""
        mixed = self.vocabulary_logits.float().log_softmax(dim=-1).gather(-1, targets[..., None])[..., 0]
        if self.graph is not None:
            matches = is_target(self.graph, targets)
            from_graph = (self.graph.log_probs * matches).sum(dim=-1).masked_fill(~matches.any(dim=-1), IMPOSSIBLE)
            gate = self.graph.gate_logits
            mixed = torch.logaddexp(mixed + logsigmoid(-gate), from_graph + logsigmoid(gate))
        return self.clamp(mixed)


def is_target(graph: GraphDistribution, targets: Tensor) -> Tensor:
    """[B, T, C]: which of its study's candidate words each of `targets` [B, T] is, if any."""
    return (graph.tokens[:, None] == targets[..., None]) & (targets != PAD_ID)[..., None]
