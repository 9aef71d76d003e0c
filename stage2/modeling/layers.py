"""The transformer blocks of Stage 2: BART's, post-norm, with ReLU.

Shapes: B studies, T queries, S keys, D width, H heads. In a mask, True means that the key may be attended to.
"""

from dataclasses import dataclass

from torch import Tensor, nn

from recap.core.settings.schema import Stage2Settings
from recap.core.training.kernels import Dropout, Linear, additive, as_factor, attend, for_search

_POSITION_OFFSET = 2  # BART leaves the first two rows of its position table unused.


@dataclass(frozen=True)
class KeyValues:
    """The projected keys and values that an attention reads, with their mask."""

    keys: Tensor  # [B, H, S, D / H]
    values: Tensor  # [B, H, S, D / H]
    mask: Tensor | None = None  # [B, 1, 1 or T, S], or what it adds to the scores.

    def select(self, rows: Tensor) -> "KeyValues":
        return KeyValues(self.keys[rows], self.values[rows], None if self.mask is None else self.mask[rows])


class Attention(nn.Module):
    """Multi-head attention, whose keys and values can be computed apart and kept."""

    def __init__(self, settings: Stage2Settings) -> None:
        super().__init__()
        self.heads, self.dropout = settings.heads, settings.inner_dropout
        self.query = Linear(settings.width, settings.width)
        self.key = Linear(settings.width, settings.width)
        self.value = Linear(settings.width, settings.width)
        self.output = Linear(settings.width, settings.width)

    def _split_heads(self, states: Tensor) -> Tensor:
        return states.unflatten(-1, (self.heads, -1)).transpose(1, 2)

    def project_kv(self, states: Tensor, mask: Tensor | None = None, *, reused: bool = False) -> KeyValues:
        """`states` is [B, S, D] and `mask` is [B, S]. `reused` keys are read at every step of a search."""
        states = as_factor(states)
        keys, values = self._split_heads(self.key(states)), self._split_heads(self.value(states))
        return KeyValues(
            for_search(keys) if reused else keys.contiguous(),
            values.contiguous(),
            None if mask is None else additive(mask[:, None, None], keys.dtype),
        )

    def forward(self, states: Tensor, kv: KeyValues, *, causal: bool = False) -> Tensor:
        queries, rate = self._split_heads(self.query(states)), self.dropout if self.training else 0.0
        attended = attend(queries, kv.keys, kv.values, kv.mask, dropout_rate=rate, causal=causal)
        return self.output(attended.transpose(1, 2).flatten(2))


class FeedForward(nn.Module):
    """The position-wise feed-forward block, with its residual connection and norm."""

    def __init__(self, settings: Stage2Settings) -> None:
        super().__init__()
        self.expand = Linear(settings.width, settings.feed_forward_width)
        self.contract = Linear(settings.feed_forward_width, settings.width)
        self.norm = nn.LayerNorm(settings.width)
        self.inner_dropout, self.dropout = Dropout(settings.inner_dropout), Dropout(settings.dropout)

    def forward(self, states: Tensor) -> Tensor:
        return self.norm(states + self.dropout(self.contract(self.inner_dropout(self.expand(states).relu()))))


class Positions(nn.Module):
    """Adds learned positions to a stack's input, and normalises it."""

    def __init__(self, settings: Stage2Settings) -> None:
        super().__init__()
        self.table = nn.Embedding(settings.positions + _POSITION_OFFSET, settings.width)
        self.norm = nn.LayerNorm(settings.width)
        self.dropout = Dropout(settings.dropout)

    def forward(self, inputs: Tensor, start: int = 0) -> Tensor:
        first = start + _POSITION_OFFSET
        return self.dropout(self.norm(inputs + self.table.weight[first : first + inputs.shape[1]]))


class EncoderLayer(nn.Module):
    """Self-attention, then a feed-forward block."""

    def __init__(self, settings: Stage2Settings) -> None:
        super().__init__()
        self.self_attention = Attention(settings)
        self.self_norm = nn.LayerNorm(settings.width)
        self.feed_forward = FeedForward(settings)
        self.dropout = Dropout(settings.dropout)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        inputs = as_factor(states)
        attended = self.self_attention(inputs, self.self_attention.project_kv(inputs, mask))
        return self.feed_forward(self.self_norm(states + self.dropout(attended)))
