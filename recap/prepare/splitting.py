"""One split for each patient."""

import hashlib
from collections.abc import Iterable, Mapping

from recap.core.studies.study import SPLITS

HELD_OUT_SHARES = {"test": 0.2, "val": 0.1}  # R2Gen's shares of IU X-Ray.


def stated_splits(claims: Iterable[tuple[str, str | None]]) -> dict[str, str | None]:
    """Each patient's split in the source. Of several, test beats val and val beats train, so no score loses a case."""
    ranks = (None, *SPLITS)
    splits: dict[str, str | None] = {}
    for patient, split in claims:
        splits[patient] = max(split, splits.get(patient), key=ranks.index)
    return splits


def draw_together(
    stated: dict[str, str | None], leaders: Mapping[str, str], *, seed: int, from_training: bool
) -> dict[str, str]:
    """As `draw_splits`, but patients with one leader may be one person, and so are never drawn apart."""
    of_leaders = stated_splits((leaders[patient], split) for patient, split in stated.items())
    drawn = draw_splits(of_leaders, seed=seed, from_training=from_training)
    splits = {
        patient: drawn.get(leaders[patient]) or own or of_leaders[leaders[patient]] for patient, own in stated.items()
    }
    return {patient: split for patient, split in splits.items() if split and split != stated[patient]}


def draw_splits(stated: dict[str, str | None], *, seed: int, from_training: bool) -> dict[str, str]:
    """Splits for the patients that have none: they fill val and test where those are empty, and the rest train.

    With `from_training`, the source's training patients may be drawn too.
    """
    pool = [patient for patient, split in stated.items() if split is None or (from_training and split == "train")]
    pool.sort(key=lambda patient: hashlib.sha256(f"{seed}:{patient}".encode()).digest())
    present, drawn, taken = set(stated.values()), {}, 0
    for split, share in HELD_OUT_SHARES.items():
        if split not in present:
            count = min(max(1, round(share * len(pool))), max(0, len(pool) - taken - 1))
            drawn.update(dict.fromkeys(pool[taken : taken + count], split))
            taken += count
    return drawn | {patient: "train" for patient in pool[taken:] if stated[patient] is None}
