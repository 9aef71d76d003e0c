from hypothesis import given
from hypothesis import strategies as st

from recap.prepare.records import Record
from recap.prepare.steps.links import cut_impossible_links, name_patients


def records_with(priors):
    return {
        name: Record(id=name, origin="", split="train", images=(), report="", prior_id=prior)
        for name, prior in priors.items()
    }


def ancestors(priors, name):
    found = []
    while (name := priors.get(name)) and name not in found:
        found.append(name)
    return found


@given(st.dictionaries(st.sampled_from("abcdefg"), st.none() | st.sampled_from("abcdefgh")))
def test_exactly_the_links_on_cycles_are_cut_and_chains_share_a_patient(priors):
    records = records_with(priors)
    cut = [exclusion.id for exclusion in cut_impossible_links(records)]
    assert sorted(cut) == sorted(name for name in priors if name in ancestors(priors, name))
    name_patients(records)
    kept = {name: record.prior_id for name, record in records.items()}
    assert all(record.patient_id == [name, *ancestors(kept, name)][-1] for name, record in records.items())


def test_a_very_long_history():
    records = records_with({f"s{number}": f"s{number - 1}" for number in range(20_000, 0, -1)})
    assert list(cut_impossible_links(records)) == []
    name_patients(records)
    assert {record.patient_id for record in records.values()} == {"s0"}
