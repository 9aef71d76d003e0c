"""The decoder, which reads the prior record through the gate alpha (Section 3.3, "Concise Report Decoding").

Shapes: B studies, F follow-ups among them, T positions, D width.

In beam search T counts a study's beams in place of its positions. Only self-attention tells the two apart, so beams
share their study's keys and values. First visits never enter the prior branch.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor, nn

from recap.core.settings.schema import Stage2Settings
from recap.core.training.kernels import Dropout, Linear
from stage2.decoding.kv_cache import BeamCache
from stage2.modeling.encoders import Encoded
from stage2.modeling.layers import Attention, FeedForward, Memory, Positions


@dataclass(frozen=True)
class DecoderMemory:
    """Each layer's keys and values of both encoders."""

    current: Sequence[Memory]  # Of B studies.
    prior: Sequence[Memory]  # Of F follow-ups; empty if there are none.
    follow_ups: Tensor  # [F], their positions among the B.

    def select(self, studies: Tensor) -> "DecoderMemory":
        """`studies` holds ascending positions."""
        kept = torch.isin(self.follow_ups, studies).nonzero()[:, 0]
        return DecoderMemory(
            [memory.select(studies) for memory in self.current],
            [memory.select(kept) for memory in self.prior] if len(kept) else [],
            torch.searchsorted(studies, self.follow_ups[kept]),
        )


@dataclass(frozen=True)
class Decoded:
    """The decoder's output."""

    states: Tensor  # [B, T, D]
    prior_gate: Tensor  # [B, T], the last layer's alpha; zero for first visits.


class PriorBranch(nn.Module):
    """Attention over the prior record, and the gate that lets it in."""

    def __init__(self, settings: Stage2Settings) -> None:
        super().__init__()
        self.attention = Attention(settings)
        self.norm = nn.LayerNorm(settings.width)
        self.gate = Linear(settings.width, 1)
        self.dropout = Dropout(settings.dropout)

    def forward(self, states: Tensor, prior: Memory) -> tuple[Tensor, Tensor]:
        """h = alpha · h^p + (1 − alpha) · h^c, and alpha. The branch has no residual connection."""
        from_prior = self.norm(self.dropout(self.attention(states, prior)).to(states.dtype))
        alpha = self.gate(states).to(states.dtype).sigmoid()
        return torch.lerp(states, from_prior, alpha), alpha[..., 0]


class DecoderLayer(nn.Module):
    """Attends to the draft so far, the current study and, for a follow-up, the prior record."""

    def __init__(self, settings: Stage2Settings, *, reads_prior: bool) -> None:
        super().__init__()
        self.self_attention = Attention(settings)
        self.self_norm = nn.LayerNorm(settings.width)
        self.current_attention = Attention(settings)
        self.current_norm = nn.LayerNorm(settings.width)
        self.prior_branch = PriorBranch(settings) if reads_prior else None
        self.feed_forward = FeedForward(settings)
        self.dropout = Dropout(settings.dropout)

    def forward(
        self, states: Tensor, own: Memory, current: Memory, prior: Memory | None, follow_ups: Tensor
    ) -> Decoded:
        """`own` is self-attention's memory: of `states` themselves, or with a mask that of a search so far."""
        states = self.self_norm(states + self.dropout(self.self_attention(states, own, causal=own.mask is None)))
        states = self.current_norm(states + self.dropout(self.current_attention(states, current)))
        gate = states.new_zeros(states.shape[:2])
        if prior is not None and self.prior_branch is not None:
            mixed, alpha = self.prior_branch(states.index_select(0, follow_ups), prior)
            states, gate = states.index_copy(0, follow_ups, mixed), gate.index_copy(0, follow_ups, alpha)
        return Decoded(self.feed_forward(states), gate)


class GatedDecoder(nn.Module):
    """The stack of decoder layers."""

    def __init__(self, settings: Stage2Settings, *, reads_prior: bool) -> None:
        super().__init__()
        self.positions = Positions(settings)
        self.layers = nn.ModuleList(
            DecoderLayer(settings, reads_prior=reads_prior) for _ in range(settings.decoder_layers)
        )

    def project_kv(self, current: Encoded, prior: Encoded | None, follow_ups: Tensor) -> DecoderMemory:
        layers = cast(Sequence[DecoderLayer], self.layers)
        branches = [layer.prior_branch for layer in layers if layer.prior_branch is not None]
        return DecoderMemory(
            [layer.current_attention.project_kv(current.states, current.mask) for layer in layers],
            [] if prior is None else [branch.attention.project_kv(prior.states, prior.mask) for branch in branches],
            follow_ups,
        )

    def forward(self, inputs: Tensor, memory: DecoderMemory) -> Decoded:
        """All positions at once, from embedded `inputs` [B, T, D]."""
        return self._run(self.positions(inputs), memory, None)

    def step(self, inputs: Tensor, position: int, memory: DecoderMemory, cache: BeamCache) -> Decoded:
        """One position of every beam, from its last token, embedded: [B, beams, D]."""
        cache.open_slots()
        return self._run(self.positions(inputs.flatten(0, 1)[:, None], position).view_as(inputs), memory, cache)

    def _run(self, states: Tensor, memory: DecoderMemory, cache: BeamCache | None) -> Decoded:
        for depth, layer in enumerate(cast(Sequence[DecoderLayer], self.layers)):
            own = layer.self_attention.project_kv(states)
            own = own if cache is None else cache.extend(depth, own)
            prior = memory.prior[depth] if memory.prior else None
            decoded = layer(states, own, memory.current[depth], prior, memory.follow_ups)
            states = decoded.states
        return decoded
