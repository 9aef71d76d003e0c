"""BERT and CheXbert's 14 heads, run straight from the checkpoint's tensors, whose names transformers may change.

Shapes: B reports, T tokens, D width. In a mask, True means a real token.
"""

from collections.abc import Iterator, Mapping, Sequence

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from recap.core.studies.observations import FINDINGS, NEGATIVE, POSITIVE, UNCERTAIN, Labels

WORDS = "bert.embeddings.word_embeddings.weight"
POSITIONS = "bert.embeddings.position_embeddings.weight"

_CLASSES = (None, POSITIVE, NEGATIVE, UNCERTAIN)  # No Finding's head has the first two.
_HEAD_WIDTH = 64  # In every size of BERT. No tensor's shape shows it.
_NORM_EPSILON = 1e-12
_TOKENS_AT_ONCE_ON_CPU = 2048
_TOKENS_AT_ONCE_ON_GPU = 16_384


def count_layers(tensors: Mapping[str, Tensor]) -> int:
    return len({name.split(".")[3] for name in tensors if name.startswith("bert.encoder.layer.")})


class Network:
    """Always in fp32, so that labels do not depend on the hardware's short formats."""

    def __init__(self, tensors: Mapping[str, Tensor], device: torch.device) -> None:
        self._tensors = {name: tensor.to(device, torch.float32) for name, tensor in tensors.items()}
        self._device = device
        self._layers = count_layers(tensors)
        self.vocabulary_size, self.max_tokens = len(tensors[WORDS]), len(tensors[POSITIONS])

    def label(self, token_ids: Sequence[Sequence[int]]) -> list[Labels]:
        labels: dict[int, Labels] = {}
        for batch in self._batches(token_ids):
            states = self.encode([token_ids[index] for index in batch])
            heads = [self._linear(f"linear_heads.{index}", states).argmax(-1) for index in range(len(FINDINGS))]
            for index, classes in zip(batch, torch.stack(heads, 1).tolist(), strict=True):
                labels[index] = tuple(_CLASSES[number] for number in classes)
        return [labels[index] for index in range(len(token_ids))]

    @torch.inference_mode()
    def encode(self, token_ids: Sequence[Sequence[int]]) -> Tensor:
        """The last layer's state of [CLS], [B, D]. CheXbert does not use the pooler."""
        rows = [torch.tensor(row) for row in token_ids]
        tokens = pad_sequence(rows, batch_first=True, padding_value=-1).to(self._device)  # [B, T]
        mask = (tokens >= 0)[:, None, None]
        states = self._tensors[WORDS][tokens.clamp(min=0)]
        states += self._tensors["bert.embeddings.token_type_embeddings.weight"][0]
        states = self._norm("bert.embeddings.LayerNorm", states + self._tensors[POSITIONS][: tokens.shape[1]])
        for index in range(self._layers):
            queries = states if index < self._layers - 1 else states[:, :1]
            states = self._layer(f"bert.encoder.layer.{index}", queries, states, mask)
        return states[:, 0]

    def _batches(self, token_ids: Sequence[Sequence[int]]) -> Iterator[list[int]]:
        """Reports of like length go together, so that little is padding."""
        budget = _TOKENS_AT_ONCE_ON_CPU if self._device.type == "cpu" else _TOKENS_AT_ONCE_ON_GPU
        order = sorted(range(len(token_ids)), key=lambda index: -len(token_ids[index]))
        while order:
            size = max(1, budget // len(token_ids[order[0]]))
            yield order[:size]
            order = order[size:]

    def _layer(self, name: str, queries: Tensor, states: Tensor, mask: Tensor) -> Tensor:
        heads = max(1, states.shape[-1] // _HEAD_WIDTH)
        query, key, value = (
            self._linear(f"{name}.attention.self.{role}", source).unflatten(-1, (heads, -1)).transpose(1, 2)
            for role, source in (("query", queries), ("key", states), ("value", states))
        )
        attended = functional.scaled_dot_product_attention(query, key, value, attn_mask=mask)
        attended = self._linear(f"{name}.attention.output.dense", attended.transpose(1, 2).flatten(2))
        states = self._norm(f"{name}.attention.output.LayerNorm", queries + attended)
        expanded = functional.gelu(self._linear(f"{name}.intermediate.dense", states))
        return self._norm(f"{name}.output.LayerNorm", states + self._linear(f"{name}.output.dense", expanded))

    def _linear(self, name: str, states: Tensor) -> Tensor:
        return functional.linear(states, self._tensors[f"{name}.weight"], self._tensors[f"{name}.bias"])

    def _norm(self, name: str, states: Tensor) -> Tensor:
        weight, bias = self._tensors[f"{name}.weight"], self._tensors[f"{name}.bias"]
        return functional.layer_norm(states, weight.shape, weight, bias, _NORM_EPSILON)
