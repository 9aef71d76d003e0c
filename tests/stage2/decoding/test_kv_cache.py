import pytest
import torch

from stage2.decoding.kv_cache import KVCache
from stage2.modeling.layers import KeyValues


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_each_beam_reads_exactly_its_own_history(dtype):
    torch.manual_seed(0)
    cache, histories = KVCache(3, torch.device("cpu")), torch.zeros(3, 1, 0, dtype=dtype)
    for step in range(80):  # Past the first reserve of slots.
        new = torch.randn(*histories.shape[:2], 1).to(dtype)
        histories = torch.cat([histories, new], dim=-1)
        cache.advance()
        memory = cache.update(0, KeyValues(new[:, None], -new[:, None]))
        for stored, sign in ((memory.keys, 1), (memory.values, -1)):
            read = stored.mT.expand_as(memory.mask)[memory.mask].view_as(histories)
            assert torch.equal(read, sign * histories)
        studies = [0, 2] if step == 40 else None
        histories = histories if studies is None else histories[studies]
        parents = torch.randint(histories.shape[1], (len(histories), 4))
        histories = histories.take_along_dim(parents[..., None], dim=1)
        cache.reorder(studies, parents)
