"""Which studies each step sees, and at what learning rate. Both follow from the seed and the step alone."""

from collections.abc import Sequence

import numpy as np


def epoch_batches(lengths: Sequence[int], *, batch_size: int, buckets: int, seed: int, epoch: int) -> list[list[int]]:
    """Every study once. Each `buckets` batches are drawn together and sorted by length."""
    rng = np.random.default_rng([seed, epoch])
    order = rng.permutation(len(lengths)).tolist()
    if buckets > 1:
        span = buckets * batch_size
        groups = (sorted(order[start : start + span], key=lengths.__getitem__) for start in range(0, len(order), span))
        order = [study for group in groups for study in group]
    batches = [order[start : start + batch_size] for start in range(0, len(order), batch_size)]
    return [batches[index] for index in rng.permutation(len(batches))]


def learning_rate_factor(step: int, *, total_steps: int, warmup_share: float) -> float:
    """A linear rise over the warm-up, then a linear fall that would reach zero one step after the last."""
    warmup = int(warmup_share * total_steps)
    return (step + 1) / warmup if step < warmup else (total_steps - step) / (total_steps - warmup)
