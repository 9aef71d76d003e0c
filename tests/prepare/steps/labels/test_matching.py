import csv
import gzip
import json

import pytest

from recap.core.errors import RecapError
from recap.core.studies.observations import FINDINGS
from recap.core.studies.study import StudyImage
from recap.prepare.records import Record
from recap.prepare.steps.labels.matching import match_labels
from recap.prepare.steps.labels.table import read_label_table
from recap.reports.labellers import load_labeller
from recap.reports.labellers.spreadsheet import add_labels

REPORTS = ["- Mild edema,\nno effusion.", "Possible pneumonia.", "The lungs are clear."]
LABELS = load_labeller().label(REPORTS)
RECORDS = [
    Record(
        id=f"sample{n}",
        study_id=f"5000000{n}",
        origin="",
        split="train",
        images=(StudyImage(f"/data/train/patient{n}/study1/view1.png", None),),
        report=report,
        sections={"findings": report, "impression": f"Summary number {n}."},
    )
    for n, report in enumerate(REPORTS)
]
EXPECTED = {record.id: labels for record, labels in zip(RECORDS, LABELS, strict=True)}
PATHS = [f"train/patient{n}/study1/view1.jpg" for n in range(3)]


def write(path, columns):
    """Rows and findings in another order than ours, with pandas' decimals."""
    with (gzip.open if path.suffix == ".gz" else open)(path, "wt", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow([*columns, *reversed(FINDINGS)])
        for *cells, labels in reversed(list(zip(*columns.values(), LABELS, strict=True))):
            writer.writerow([*cells, *("" if label is None else float(label) for label in reversed(labels))])
    return path


def match(path, sections="findings"):
    matched, _ = match_labels(read_label_table(path), RECORDS, sections=sections)
    return {name: tuple(map(labels.get, FINDINGS)) for name, labels in matched.items()}


@pytest.mark.parametrize(
    ("name", "columns", "warns"),
    [
        ("id2tag.csv", {"": range(3), "Id": list(EXPECTED)}, False),
        ("labeled_reports.csv", {"Report Impression": [" ".join(text.split()) for text in REPORTS]}, False),
        ("labeled_reports.csv", {"Reports": [f'"{text.lower()}"' for text in REPORTS]}, False),
        ("a.csv.gz", {"subject_id": range(3), "study_id": [f"5000000{n}.0" for n in range(3)]}, True),
        ("a_findings.csv", {"subject_id": range(3), "study_id": [f"s5000000{n}" for n in range(3)]}, False),
        ("train.csv", {"Path": [f"CheXpert-v1.0/{path}" for path in PATHS], "Frontal/Lateral": "FFF"}, True),
    ],
)
def test_published_layouts(tmp_path, capsys, name, columns, warns):
    assert match(write(tmp_path / name, columns)) == EXPECTED
    assert ("describe the impression, but the target is the findings" in capsys.readouterr().err) == warns


def test_json_lines(tmp_path, capsys):
    path = tmp_path / "impression_fixed.json"
    rows = [{"path_to_image": p, **dict(zip(FINDINGS, row, strict=True))} for p, row in zip(PATHS, LABELS, strict=True)]
    path.write_text("\n".join(map(json.dumps, rows)) + "\n\n")
    assert match(path, "impression") == EXPECTED and not capsys.readouterr().err
    assert match(path) == EXPECTED and "describe the impression" in capsys.readouterr().err
    path.write_text(path.read_text()[:-9])
    with pytest.raises(RecapError, match="line 3 is not a whole JSON object"):
        match(path)


def test_our_own_output_is_joined_on_its_text(tmp_path):
    write(tmp_path / "in.csv", {"Accession": range(3), "Befund": REPORTS})
    add_labels(tmp_path / "in.csv", tmp_path / "out.csv", text_column="Befund", labeller=load_labeller())
    assert match(tmp_path / "out.csv") == EXPECTED


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"Reports": [REPORTS[0], REPORTS[1], REPORTS[1]]}, "line 3: the same report has other labels on line 2"),
        ({"Reports": ["Another text.", "And another.", REPORTS[2]]}, "no column of text matches half"),
        ({"Reports": [record.sections["impression"] for record in RECORDS]}, "Give --sections impression"),
        ({"": range(3)}, "has no column id"),
        ({"id": "abc"}, "labels none of the studies. Its ids: c, b"),
        ({"id": ["sample0", "sample1", "sample1"]}, "sample1 has other labels"),
        ({"id": ["sample0", "sample1", ""]}, "line 2: the id is empty"),
        ({"Path": ["view1.jpg"] * 3}, "view1 has other labels"),
    ],
)
def test_what_cannot_be_matched_safely_is_refused(tmp_path, columns, message):
    with pytest.raises(RecapError, match=message):
        match(write(tmp_path / "labels.csv", columns))
