from recap.core.readers.doubts import count_doubts
from recap.core.readers.records import Record
from recap.core.studies.study import StudyImage


def records(*rows):
    defaults = {"origin": "test", "split": "train", "report": "Clear."}
    made = (
        Record(**defaults | {"id": str(n), "images": (StudyImage(f"{n}.png"),)} | row) for n, row in enumerate(rows)
    )
    return {record.id: record for record in made}


def test_patients_spelt_two_ways_are_named(capsys):
    found = count_doubts(records(*({"patient_id": name} for name in ("007", "7", "p8", "P8", "70"))))
    assert found == {"patient ids that differ only in case or leading zeros": 2}
    assert "007 and 7, P8 and p8" in capsys.readouterr().err


def test_an_image_in_two_splits():
    shared = {"images": (StudyImage("same.png"),)}
    assert count_doubts(records(shared, shared)) == {}
    assert count_doubts(records(shared, shared | {"split": "test"})) == {
        "studies whose image is also in another split": 1
    }


def test_a_prior_that_is_certainly_later():
    assert count_doubts(records({"time": "2020-02-01"}, {"time": "2020", "prior_id": "0"})) == {}
    found = count_doubts(records({"time": "2020-02-01"}, {"time": "2020-01-05", "prior_id": "0"}))
    assert found == {"follow-ups whose prior has a later date": 1}
