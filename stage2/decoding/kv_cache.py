"""The self-attention keys and values of a beam search.

Shapes: B unfinished studies, K beams, H heads, S slots, D width.

Reordering a cache by beam copies all of it at every step. Here each token keeps the slot that it was written to, and a
mask says which of its study's slots a beam descends from, so only the mask is reordered.
"""

import torch
from torch import Tensor
from torch.nn import functional

from stage2.modeling.layers import Memory

_GROWTH, _RESERVE = 32, 256  # Slots.


class BeamCache:
    """The keys and values of the tokens that a search has written."""

    def __init__(self, studies: int, device: torch.device) -> None:
        self.layers: dict[int, tuple[Tensor, Tensor]] = {}  # Keys and values, [B, H, S, D / H].
        self.ancestry = torch.zeros(studies, 1, 0, dtype=torch.bool, device=device)  # [B, K, S]
        self.newest = slice(0, 0)

    def open_slots(self) -> None:
        """One for each beam's next token."""
        beams, capacity = self.ancestry.shape[1:]
        self.newest = slice(self.newest.stop, self.newest.stop + beams)
        if self.newest.stop > capacity:
            self.ancestry = functional.pad(self.ancestry, (0, max(_GROWTH, beams)))
        self.ancestry[..., self.newest] = torch.eye(beams, dtype=torch.bool, device=self.ancestry.device)

    def extend(self, depth: int, new: Memory) -> Memory:
        """Write a layer's `new` [B, H, K, D / H] to the open slots, and return all that its beams may read."""
        keys, values = self.layers.get(depth) or (new.keys[:, :, :0], new.values[:, :, :0])
        # oneDNN would copy a part of a bfloat16 tensor, so there the whole is read and grows little by little.
        whole = keys.is_cpu and keys.dtype == torch.bfloat16
        read = self.ancestry.shape[-1] if whole else self.newest.stop
        if read > keys.shape[2]:
            more = read - keys.shape[2] if whole else max(_RESERVE, read)
            keys, values = functional.pad(keys, (0, 0, 0, more)), functional.pad(values, (0, 0, 0, more))
        keys[:, :, self.newest], values[:, :, self.newest] = new.keys, new.values
        self.layers[depth] = keys, values
        return Memory(keys[:, :, :read], values[:, :, :read], self.ancestry[:, None, :, :read])

    def follow(self, studies: Tensor | None, parents: Tensor) -> None:
        """Keep `studies` (None for all), whose next beams continue `parents` [B, K]."""
        if studies is not None:
            self.ancestry = self.ancestry[studies]
            self.layers = {depth: (keys[studies], values[studies]) for depth, (keys, values) in self.layers.items()}
        self.ancestry = self.ancestry.take_along_dim(parents[..., None], dim=1)
