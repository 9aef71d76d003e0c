from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from recap.prepare.steps.splits import draw_splits


@given(st.sets(st.text("abc012", min_size=1, max_size=4), min_size=3, max_size=30), st.randoms())
def test_three_patients_fill_all_splits_in_any_order(patients, rng):
    drawn = draw_splits(dict.fromkeys(sorted(patients)), seed=0, from_training=False)
    assert set(drawn.values()) == {"train", "val", "test"}
    assert draw_splits(dict.fromkeys(rng.sample(sorted(patients), len(patients))), seed=0, from_training=False) == drawn


def test_shares_and_seed():
    patients = dict.fromkeys(map(str, range(100)))
    drawn = draw_splits(patients, seed=0, from_training=False)
    assert Counter(drawn.values()) == {"train": 70, "val": 10, "test": 20}
    assert draw_splits(patients, seed=1, from_training=False) != drawn
