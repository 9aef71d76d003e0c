from hypothesis import given
from hypothesis import strategies as st

from recap.core.studies.timeline import Timeline, days_between, is_before

NINE = "2020-01-01T09:00:00"
TIMES = ["", "2019-12-31", "2020", "2020-01", "2020-01-01", NINE, f"{NINE}.500000", "2020-01-02", "2021"]


def test_only_a_known_order_is_before():
    assert is_before(NINE, f"{NINE}.500000") and is_before(NINE, "2020-01-02") and is_before((9,), (10,))
    for one, other in [(NINE, NINE), ("2020-01-01", NINE), ("2020", "2020-01-02"), (NINE, None), (NINE, "")]:
        assert not is_before(one, other) and not is_before(other, one)


def test_days_are_as_precise_as_both_times():
    assert [days_between(NINE, later) for later in ("2020-01-02T21:00:00", "2020-01-03", "2020-01-01")] == [
        1.5,
        2,
        None,
    ]


@given(st.lists(st.sampled_from(TIMES), max_size=8), st.sampled_from(TIMES))
def test_the_index_finds_what_comparing_every_pair_does(times, now):
    timeline = Timeline(times, str)
    assert list(timeline.before(now)) == sorted((time for time in times if is_before(time, now)), reverse=True)
    tied = [time for time in times if not is_before(time, now) and not is_before(now, time)]
    assert sorted(timeline.tied_with(now)) == sorted(tied)
