from hypothesis import given
from hypothesis import strategies as st

from recap.core.studies.study import StudyImage, View
from recap.prepare.records import Record
from recap.prepare.steps import history

# Each time with the hours that it covers, worked out by hand.
HOURS = {
    "2019-12-31": (-24, 0),
    "2020": (0, 8784),
    "2020-01": (0, 744),
    "2020-01-01": (0, 24),
    "2020-01-01T09:00:00": (9, 9.001),
    "2020-01-01T17:00:00": (17, 17.001),
    "2020-01-02": (24, 48),
    "2020-02-01": (744, 768),
    "2021": (8784, 17544),
}
VISITS = st.lists(
    st.tuples(st.sampled_from("pq"), st.sampled_from([*HOURS, None]), st.sampled_from(list(View))), max_size=9
)


def record(name, time, view=View.PA, patient="p", report="Clear.", **fields):
    images = (StudyImage(f"/{name}.png", view),)
    return Record(id=name, origin="", split=None, images=images, report=report, patient_id=patient, time=time, **fields)


def pairs(records, lost=(), by="time"):
    counts = history.link_priors(records, lost, by=by)
    return {r.id: r.prior_id for r in records if r.prior_id}, +counts


@given(VISITS)
def test_the_prior_is_the_latest_that_is_certainly_earlier(visits):
    records = {str(n): record(str(n), time, view, patient) for n, (patient, time, view) in enumerate(visits)}
    pairs(list(records.values()))
    for current in records.values():
        dated = [r for r in records.values() if r.time and current.time and r.patient_id == current.patient_id]
        earlier = {r.id: HOURS[r.time][0] for r in dated if HOURS[r.time][1] <= HOURS[current.time][0]}
        assert earlier.get(current.prior_id) == max(earlier.values(), default=None)
        assert (current.prior_id is None) == (not earlier)


@given(VISITS, st.randoms())
def test_shuffled_rows_and_reversed_ids_give_the_same_pairs(visits, rng):
    def linked(name_of, shuffle):
        records = [record(name_of(n), t, view, p, f"Report {n}.") for n, (p, t, view) in enumerate(visits)]
        shuffle(records)
        found, counts = pairs(records)
        reports = {r.id: r.report for r in records}
        return {reports[current]: reports[prior] for current, prior in found.items()}, counts

    assert linked(str, list) == linked(lambda n: str(9 - n), rng.shuffle)


def test_special_cases_are_counted():
    records = [
        record("side", "2020-01-01", View.LATERAL),
        record("front", "2020-01-01", View.UNKNOWN),
        record("later", "2020-03-01"),
        record("undated", None),
    ]
    found, counts = pairs(records, lost=[record("gone", "2020-02-01")])
    assert found == {"later": "front"}
    once = (history.UNDATED, history.TIED_PRIORS, history.PASSED_OVER, history.NOT_FRONTAL)
    assert counts == {history.SIMULTANEOUS: 2, **dict.fromkeys(once, 1)}


def test_every_image_of_a_study_gets_the_priors_frontal_image():
    views = {"1": View.LATERAL, "2": View.AP}
    studies = {"a": 10, "b": -2}
    records = [record(s + n, None, views[n], study_id=s, order=order) for s, order in studies.items() for n in views]
    assert pairs(records, by="order") == ({"a1": "b2", "a2": "b2"}, {})
