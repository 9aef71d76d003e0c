"""The patient-level split into train, val and test."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Set

from recap.core.studies.corpus import Exclusion
from recap.core.studies.study import SPLITS
from recap.prepare.steps.cohort import Cohort
from recap.prepare.steps.leaks import linked_patients, may_be_held_out, patient_key

SEED = 0
HELD_OUT_SHARES = {"test": 0.2, "val": 0.1}  # R2Gen's shares of IU X-Ray.


def assign_splits(
    cohort: Cohort, copies: Mapping[str, str], anonymous: Set[str], *, from_training: bool
) -> dict[str, int]:
    """Put all of each patient's records, removed ones too, in one split. Returns notes.

    An `anonymous` study may be anyone's, so it is never held out, nor trained on if it may be of someone who is.
    """
    held_out = [r for r in cohort.records.values() if r.id in anonymous and r.split in ("val", "test")]
    cohort.remove(Exclusion(r.id, f"in {r.split}, but its patient is unknown", r.origin) for r in held_out)
    targets = [record for record in cohort.targets() if record.id not in anonymous]
    stated = stated_splits((record.patient, record.split) for record in targets)
    conflicts = [
        (record, stated[record.patient]) for record in targets if record.split not in (None, stated[record.patient])
    ]
    groups = linked_patients(cohort.records.values(), copies)
    cohort.demote(Exclusion(r.id, f"in {r.split}, but its patient is in {split}", r.origin) for r, split in conflicts)
    # Patients who may be one person are drawn as one.
    by_group = stated_splits((groups[patient], split) for patient, split in stated.items())
    drawn = draw_splits(by_group, seed=SEED, from_training=from_training)
    splits = {
        patient: drawn.get(groups[patient]) or own or by_group[groups[patient]] for patient, own in stated.items()
    }
    for record in cohort.records.values():
        record.split = splits.get(record.patient) or record.split or "train"
    at_risk = may_be_held_out((r for r in cohort.records.values() if r.id in anonymous), cohort.records.values())
    cohort.remove(Exclusion(r.id, "its patient is unknown, and may be in val or test", r.origin) for r in at_risk)
    by_key = stated_splits((patient_key(patient), split) for patient, split in splits.items())
    for record in cohort.removed.values():
        if record.split in (None, "train"):  # Its report may count towards the vocabulary.
            record.split = by_key.get(patient_key(record.patient), record.split)
    notes = {"patients whom the source puts in more than one split": len({record.patient for record, _ in conflicts})}
    notes["patients who share an image, or an id spelt otherwise, with another (they share no history)"] = sum(
        size for size in Counter(groups.values()).values() if size > 1
    )
    notes["studies of an unknown patient (kept to train)"] = len(anonymous & cohort.records.keys())
    moves = Counter(
        f"training patients moved to {split}, which the source lacks (seed {SEED})"
        if stated[patient]
        else f"patients whose split was drawn (seed {SEED})"
        for patient, split in splits.items()
        if split and split != stated[patient]
    )
    return notes | moves


def stated_splits(claims: Iterable[tuple[str, str | None]]) -> dict[str, str | None]:
    """Each patient's split in the source. Of several, test beats val and val beats train, so no score loses a case."""
    ranks = (None, *SPLITS)
    splits: dict[str, str | None] = {}
    for patient, split in claims:
        splits[patient] = max(split, splits.get(patient), key=ranks.index)
    return splits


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
