"""The KV cache: the self-attention keys and values of the tokens so far, for decoding a token at a time.

Shapes: B unfinished studies, K beams, H heads, S slots, L tokens so far, V vocabulary, D width.

Reordering a cache by beam copies all of it at every step. Here each token keeps the slot that it was written to, and a
mask says which of its study's slots a beam descends from, so only the mask is reordered.
"""

import torch
from torch import Tensor
from torch.nn import functional

from recap.core.text.vocabulary import START_ID
from recap.core.training.devices import as_index
from stage2.modeling.layers import KeyValues
from stage2.modeling.network import EncodedStudies, ReportNetwork

_GROWTH, _RESERVE = 32, 256  # Slots.


class KVCache:
    """Each layer's keys and values, in slots that a study's beams share."""

    def __init__(self, studies: int, device: torch.device) -> None:
        self.layers: dict[int, tuple[Tensor, Tensor]] = {}  # Keys and values, [B, H, S, D / H].
        self.ancestry = torch.zeros(studies, 1, 0, dtype=torch.bool, device=device)  # [B, K, S]
        self.newest, self.position = slice(0, 0), -1

    def advance(self) -> None:
        """Open a slot for each beam's next token."""
        self.position += 1
        beams, capacity = self.ancestry.shape[1:]
        self.newest = slice(self.newest.stop, self.newest.stop + beams)
        if self.newest.stop > capacity:
            self.ancestry = functional.pad(self.ancestry, (0, max(_GROWTH, beams)))
        self.ancestry[..., self.newest] = torch.eye(beams, dtype=torch.bool, device=self.ancestry.device)

    def update(self, layer: int, new: KeyValues) -> KeyValues:
        """Write a layer's `new` [B, H, K, D / H] to the open slots, and return all that its beams may read."""
        keys, values = self.layers.get(layer) or (new.keys[:, :, :0], new.values[:, :, :0])
        # oneDNN would copy a part of a bfloat16 tensor, so there the whole is read and grows little by little.
        whole = keys.is_cpu and keys.dtype == torch.bfloat16
        read = self.ancestry.shape[-1] if whole else self.newest.stop
        if read > keys.shape[2]:
            more = read - keys.shape[2] if whole else max(_RESERVE, read)
            keys, values = functional.pad(keys, (0, 0, 0, more)), functional.pad(values, (0, 0, 0, more))
        keys[:, :, self.newest], values[:, :, self.newest] = new.keys, new.values
        self.layers[layer] = keys, values
        return KeyValues(keys[:, :, :read], values[:, :, :read], self.ancestry[:, None, :, :read])

    def reorder(self, studies: list[int] | None, parents: Tensor) -> None:
        """Keep `studies` (None for all), whose next beams continue `parents` [B, K]."""
        if studies is not None:
            index = as_index(studies, parents.device)
            self.ancestry = self.ancestry[index]
            self.layers = {depth: (keys[index], values[index]) for depth, (keys, values) in self.layers.items()}
        self.ancestry = self.ancestry.take_along_dim(parents[..., None], dim=1)


class CachedDecoder:
    """The network with its KV cache, for one search over some encoded studies."""

    def __init__(self, network: ReportNetwork, encoded: EncodedStudies) -> None:
        self.network, self.encoded = network, encoded
        keys = encoded.decoder.current[0].keys
        self.cache = KVCache(len(keys), keys.device)
        # All beams would start alike, so the first step runs one.
        self.start_tokens = torch.full((len(keys), 1, 1), START_ID, device=keys.device)

    def step(self, tokens: Tensor) -> Tensor:
        """The log-probabilities [B, K, V] after `tokens` [B, K, L], of which all but the last are in the cache."""
        self.cache.advance()
        return self.network.decode(self.encoded, tokens[..., -1], self.cache).log_probs()

    def reorder(self, studies: list[int] | None, parents: Tensor) -> None:
        if studies is not None:
            self.encoded = self.encoded.select(studies)
        self.cache.reorder(studies, parents)
