import csv

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from recap.core.errors import RecapError
from recap.metrics.predictions import Prediction, read_predictions, write_predictions

TEXT = st.text("ab '\"=+-@,;|\t\n.é", max_size=10).map(str.strip)


@given(st.lists(st.tuples(TEXT, TEXT, st.sampled_from([True, False, None])), min_size=1, max_size=4))
@example([("=1+1", "'=1+1", True), ("- a list", "' @b", False), ("'", "''-", None)])
def test_text_comes_back_and_never_runs_as_a_formula(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "round_trip.csv"
    written = [
        Prediction(f"-s{n}", draft, reference or None, visit) for n, (draft, reference, visit) in enumerate(rows)
    ]
    write_predictions(path, written)
    assert read_predictions(path) == written
    with path.open(newline="", encoding="utf-8") as stream:
        assert not any(cell.lstrip().startswith(tuple("=+-@")) for row in csv.reader(stream) for cell in row)


def test_ordinary_text_is_written_unchanged(tmp_path):
    write_predictions(tmp_path / "p.csv", [Prediction("s1", "[UNK] left-sided fluid .", "'Old' film, +1.", False)])
    expected = "id,hypothesis,reference,follow_up\ns1,[UNK] left-sided fluid .,\"'Old' film, +1.\",False\n"
    assert (tmp_path / "p.csv").read_text() == expected


def test_a_carriage_return_does_not_end_the_row(tmp_path):
    write_predictions(tmp_path / "p.csv", [Prediction("s1", "a\rb", "\r=c")])
    assert read_predictions(tmp_path / "p.csv") == [Prediction("s1", "a\nb", "=c")]


def test_a_file_from_a_spreadsheet(tmp_path):
    text = "My results\r\n\r\nStudy;Hypothesis;Follow Up\r\n7.0;No fluid, no mass.;YES\r\n;;\r\n8;;0,0\r\n"
    (tmp_path / "p.csv").write_text(text, encoding="utf-16", newline="")
    expected = [Prediction("7", "No fluid, no mass.", None, True), Prediction("8", "", None, False)]
    assert read_predictions(tmp_path / "p.csv", columns={"id": "Study"}) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,hypothesis\n", "no predictions"),
        ("id,hypothesis\n1,a\n,b\n", "line 3: the id is missing"),
        ("id,hypothesis,follow_up\n1,a,maybe\n", "line 2: follow_up must be true or false"),
        ("id,report\n1,a\n", "no column 'hypothesis'"),
    ],
)
def test_bad_files(tmp_path, text, message):
    (tmp_path / "p.csv").write_text(text)
    with pytest.raises(RecapError, match=message):
        read_predictions(tmp_path / "p.csv")
