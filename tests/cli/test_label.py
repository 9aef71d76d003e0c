import csv

import pytest

from recap.core.studies.observations import FINDINGS


@pytest.fixture
def label(cli, tmp_path):
    def run(content, out="out.csv"):
        (tmp_path / "in.csv").write_text(content)
        outcome = cli("label", tmp_path / "in.csv", "--text-column", "report", "--out", tmp_path / out)
        written = (tmp_path / out).read_text() if (tmp_path / out).exists() else ""
        return outcome, list(csv.DictReader(written.splitlines(keepends=True)))

    return run


def test_every_row_and_column_is_kept(label):
    outcome, rows = label(
        'ID;Report;\n007;"No edema.\nPossible pneumonia; cardiomegaly.";\n007;;\n1.0;NaN;\n9;Clear.;\n'
    )
    assert list(rows[0]) == ["ID", "Report", *FINDINGS]
    assert [{name: cell for name, cell in row.items() if cell and name != "Report"} for row in rows] == [
        {"ID": "007", "Edema": "0", "Pneumonia": "-1", "Cardiomegaly": "1"},
        {"ID": "007"},
        {"ID": "1.0"},
        {"ID": "9", "No Finding": "1"},
    ]
    assert "line 4, 5: there is no report" in outcome.err and "4 rows, labelled by rules-v2" in outcome.out


def test_existing_labels_stay_under_another_name(label):
    outcome, (row,) = label("report,edema,Edema (input)\nMild edema.,-1.0,0\n")
    assert (row["edema (input) (input)"], row["Edema (input)"], row["Edema"]) == ("-1.0", "0", "1")
    assert "already has edema" in outcome.err


def test_formulas_stay_text_and_numbers_numbers(label):
    _, (row,) = label("report,=A1,offset,sum\n- Mild edema.,@a,-2.5,-2+A1\n")
    assert list(row.items())[:4] == [
        ("report", "'- Mild edema."),
        ("'=A1", "'@a"),
        ("offset", "-2.5"),
        ("sum", "'-2+A1"),
    ]


@pytest.mark.parametrize(
    ("content", "out", "message"),
    [
        ("id,text\n1,Clear.\n", "out.csv", "has no column 'report'"),
        (f"report\n{'a ' * 10_001}\n", "out.csv", "line 2: the report has over 20,000"),
        ("report\nClear.\n", "out.xlsx", "ends in .csv"),
    ],
    ids=["column", "length", "format"],
)
def test_a_mistake_writes_nothing(label, content, out, message):
    outcome, rows = label(content, out)
    assert (outcome.status, rows) == (2, []) and message in outcome.err
