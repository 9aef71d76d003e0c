"""The decoder, which reads the prior record through the gate α (Section 3.3, "Concise Report Decoding").

Shapes: B studies, F follow-ups among them, T positions, D width.

In beam search T counts a study's beams in place of its positions. Only self-attention tells the two apart, so beams
share their study's keys and values. First visits never enter the prior branch.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, cast

import torch
from torch import Tensor, nn

from recap.core.settings.schema import Stage2Settings
from recap.core.training.devices import as_index
from recap.core.training.kernels import Dropout, Linear, as_factor
from stage2.modeling.encoders import EncoderOutput
from stage2.modeling.layers import Attention, FeedForward, KeyValues, Positions


class SelfAttentionCache(Protocol):
    """What decoding a token at a time needs of a KV cache (stage2/decoding/kv_cache.py)."""

    position: int  # Of the token that is being read.

    def update(self, layer: int, new: KeyValues) -> KeyValues:
        """Store a layer's keys and values of that token, and return those of all tokens so far, with a mask."""


@dataclass(frozen=True)
class CrossAttentionKV:
    """Each layer's keys and values of h^c and h^p, projected once a study."""

    current: Sequence[KeyValues]  # Of B studies.
    prior: Sequence[KeyValues]  # Of F follow-ups; empty if there are none.
    follow_ups: Tensor  # [F], their positions among the B.
    follow_up_rows: Sequence[int]  # The same, where reading them does not wait for the device.

    def select(self, studies: list[int]) -> "CrossAttentionKV":
        """`studies` holds ascending positions."""
        kept = {place: studies.index(row) for place, row in enumerate(self.follow_up_rows) if row in studies}
        rows = list(kept.values())
        of_studies, of_priors, follow_ups = (
            as_index(each, self.follow_ups.device) for each in (studies, [*kept], rows)
        )
        return CrossAttentionKV(
            [kv.select(of_studies) for kv in self.current],
            [kv.select(of_priors) for kv in self.prior] if kept else [],
            follow_ups,
            rows,
        )


@dataclass(frozen=True)
class DecoderOutput:
    """h_t and α."""

    states: Tensor  # [B, T, D]
    prior_gate: Tensor  # [B, T], the last layer's α; zero for first visits.


class PriorBranch(nn.Module):
    """Attention over the prior record, and the gate that lets it in."""

    def __init__(self, settings: Stage2Settings) -> None:
        super().__init__()
        self.attention = Attention(settings)
        self.norm = nn.LayerNorm(settings.width)
        self.gate = Linear(settings.width, 1)
        self.dropout = Dropout(settings.dropout)

    def forward(self, states: Tensor, prior: KeyValues) -> tuple[Tensor, Tensor]:
        """h_t and α, from `states` h̃^c_t."""
        # h̃^p_t = Cross-Attn_p(h̃^c_t, h^p, h^p), with no residual connection
        from_prior = self.norm(self.dropout(self.attention(states, prior)).to(states.dtype))
        alpha = self.gate(states).to(states.dtype).sigmoid()  # α = σ(W_α h̃^c_t + b_α)
        return torch.lerp(states, from_prior, alpha), alpha[..., 0]  # h_t = α · h̃^p_t + (1 − α) · h̃^c_t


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
        self, states: Tensor, own: KeyValues, current: KeyValues, prior: KeyValues | None, follow_ups: Tensor
    ) -> DecoderOutput:
        """`own` is for self-attention: of `states` themselves or, with a mask, from the KV cache."""
        # h^s_t = Self-Attn(h^w_t, h^w_<t, h^w_<t)
        states = self.self_norm(states + self.dropout(self.self_attention(states, own, causal=own.mask is None)))
        # h̃^c_t = Cross-Attn_o(h^s_t, h^c, h^c)
        states = self.current_norm(states + self.dropout(self.current_attention(states, current)))
        gate = states.new_zeros(states.shape[:2])
        if prior is not None and self.prior_branch is not None:
            mixed, alpha = self.prior_branch(states.index_select(0, follow_ups), prior)
            states, gate = states.index_copy(0, follow_ups, mixed), gate.index_copy(0, follow_ups, alpha)
        return DecoderOutput(self.feed_forward(states), gate)


class GatedDecoder(nn.Module):
    """A transformer decoder whose every layer has the gate α."""

    def __init__(self, settings: Stage2Settings, *, reads_prior: bool) -> None:
        super().__init__()
        self.positions = Positions(settings)
        self.layers = nn.ModuleList(
            DecoderLayer(settings, reads_prior=reads_prior) for _ in range(settings.decoder_layers)
        )

    def project_kv(
        self, current: EncoderOutput, prior: EncoderOutput | None, follow_ups: list[int]
    ) -> CrossAttentionKV:
        layers = cast(Sequence[DecoderLayer], self.layers)
        branches = [layer.prior_branch for layer in layers if layer.prior_branch is not None]

        def project(attentions: Sequence[Attention], record: EncoderOutput) -> list[KeyValues]:
            states = as_factor(record.states)
            return [attention.project_kv(states, record.mask, reused=True) for attention in attentions]

        return CrossAttentionKV(
            project([layer.current_attention for layer in layers], current),
            [] if prior is None else project([branch.attention for branch in branches], prior),
            as_index(follow_ups, current.states.device),
            follow_ups,
        )

    def forward(self, inputs: Tensor, cross: CrossAttentionKV, cache: SelfAttentionCache | None) -> DecoderOutput:
        """`inputs` is [B, T, D], embedded: all positions at once or, with a `cache`, each beam's last token."""
        if cache is None:
            states = self.positions(inputs)
        else:
            states = self.positions(inputs.flatten(0, 1)[:, None], cache.position).view_as(inputs)
        for depth, layer in enumerate(cast(Sequence[DecoderLayer], self.layers)):
            own = layer.self_attention.project_kv(states)
            own = own if cache is None else cache.update(depth, own)
            output = layer(
                states, own, cross.current[depth], cross.prior[depth] if cross.prior else None, cross.follow_ups
            )
            states = output.states
        return output
