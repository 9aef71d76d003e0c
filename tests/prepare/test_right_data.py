"""A corpus is right, or `prepare` says why not."""

import json
import shutil

import pytest
from PIL import Image

from recap.core.studies.observations import FINDINGS
from recap.core.studies.store import load_corpus
from tests.invented.dicom import write_image
from tests.invented.tables import write_rows

GERMAN = "Kein Pneumothorax."


@pytest.fixture
def run(cli, tmp_path):
    """Each row gets an id, a patient, a report and a picture of its own, unless it names one. None drops a column."""

    def run(*rows, options=()):
        filled = []
        for n, row in enumerate(rows):
            row = {"id": f"s{n}", "patient_id": f"p{n}", "image": f"{n}.png", "report": "No effusion.", **row}
            if not (path := tmp_path / row["image"]).exists():
                path.parent.mkdir(exist_ok=True)
                Image.new("L", (4, 4), n).save(path)
            filled.append({name: cell for name, cell in row.items() if cell is not None})
        return cli("prepare", "csv", write_rows(tmp_path / "t.csv", filled), "--out", tmp_path / "c", *options)

    return run


@pytest.fixture
def prepare(run, tmp_path):
    def prepare(*rows, **keywords):
        outcome = run(*rows, **keywords)
        assert outcome.status == 0, outcome.err
        return load_corpus(tmp_path / "c")

    return prepare


def reasons(corpus):
    return {exclusion.id: exclusion.reason for exclusion in corpus.exclusions}


def priors(corpus):
    return {study.id: study.prior_id for study in corpus.studies if study.prior_id}


def stated(study):
    return {finding: label for finding, label in zip(FINDINGS, study.labels, strict=True) if label is not None}


def views_of(*images):
    return [{"id": "a", "patient_id": "p", "image": image} for image in images]


@pytest.mark.parametrize(
    ("lateral", "frontal"),
    [
        ("s0_lat.png", "s0_pa.png"),
        ("a_LATERAL.png", "b.png"),
        ("a.png", "chestAP1.png"),
        ("lateral/a.png", "pa/a.png"),
        ("pa7-L.png", "pa7-x.png"),
    ],
)
def test_without_a_view_column_the_names_tell_the_frontal(prepare, lateral, frontal):
    assert prepare(*views_of(lateral, frontal)).by_id["a"].image.endswith(frontal)


def test_a_header_tells_the_frontal_before_a_name(prepare, tmp_path):
    write_image(tmp_path / "a_pa.dcm", ViewPosition="LL")
    write_image(tmp_path / "b.dcm", ViewPosition="AP")
    assert [image.view for image in prepare(*views_of("a_pa.dcm", "b.dcm")).by_id["a"].images] == ["AP", "lateral"]


def test_views_that_nothing_tells_apart_are_not_guessed(prepare):
    corpus = prepare(*views_of("x.png", "y.png"), {})
    assert list(corpus.by_id) == ["s2"] and "add a column view" in reasons(corpus)["a"]


@pytest.mark.parametrize(
    ("dates", "orders", "expected"),
    [
        (("2020-01-13", "2020-06-13"), (9041, 5120), {"s1": "s0"}),
        (("2020-01-13", "2020-06-13"), ("A-7", "A-3"), {"s1": "s0"}),
        (("2020-01-13", "2020-06-13"), (4, 4), {"s1": "s0"}),
        (("2020-01-13", "2020-06-13"), (4, ""), {"s1": "s0"}),
        (("2020", "2020-06-13"), (2, 1), {"s0": "s1"}),
        (("2020-01-13", "", "2020-06-13"), (3, 2, 1), {"s2": "s0"}),
    ],
)
def test_an_order_only_settles_what_the_dates_leave_open(prepare, dates, orders, expected):
    rows = ({"patient_id": "p", "date": date, "Order": order} for date, order in zip(dates, orders, strict=True))
    assert priors(prepare(*rows)) == expected


@pytest.mark.parametrize(
    ("header", "dates", "cure"),
    [
        ("date", ("15. Januar 2020", "15. Juni 2020"), "Write dates as"),
        ("StudyDate", ("2020-01-15", "2020-06-15"), "date=StudyDate"),
        ("Exam Date", ("15. Januar 2020", "15. Juni 2020"), "date=Exam Date"),
        ("Performed", ("20200115", "20200615"), "date=Performed"),
    ],
)
def test_an_order_never_stands_in_for_dates_that_exist(run, header, dates, cure):
    outcome = run(*({"patient_id": "p", header: date, "Order": 9 - n} for n, date in enumerate(dates)))
    assert (outcome.status, cure in outcome.err) == (2, True)


def test_an_order_does_not_place_an_unreadable_date(prepare):
    dates = ("2020-01-15", "15. Juni 2020")
    assert priors(prepare(*({"patient_id": "p", "date": date, "Order": 9 - n} for n, date in enumerate(dates)))) == {}


def test_a_birth_date_is_no_rival_to_the_order(prepare):
    assert priors(prepare(*({"patient_id": "p", "Birth Date": "1960-01-15", "order": n} for n in (1, 2)))) == {
        "s1": "s0"
    }


def test_an_order_is_no_way_past_ambiguous_dates(run):
    rows = [{"patient_id": "p", "date": date, "Order": 1 + n} for n, date in enumerate(("06/06/2020", "01/02/2020"))]
    assert "--date-order" in run(*rows).err


@pytest.mark.parametrize("spelling", ["p7", "P007", "p 7", "P-7"])
def test_a_respelt_patient_leaves_train(prepare, spelling):
    rows = [("P7", "test"), (spelling, "train"), ("P70", "train"), ("P8", "val")]
    corpus = prepare(*({"patient_id": patient, "split": split} for patient, split in rows))
    assert list(corpus.by_id) == ["s0", "s2", "s3"]
    assert reasons(corpus) == {"s1": "in train, but its patient's id, spelt otherwise, is in test"}


@pytest.mark.parametrize("name", ["0.png", "copy.png"])
def test_a_held_out_picture_leaves_train_even_as_a_prior(prepare, tmp_path, name):
    Image.new("L", (4, 4), 99).save(tmp_path / "0.png")
    shutil.copy(tmp_path / "0.png", tmp_path / "copy.png")
    history = [{"patient_id": "q", "split": "train", "order": order} for order in (1, 2)]
    corpus = prepare(
        {"split": "val", "order": 1}, {"split": "test", "order": 1}, history[0] | {"image": name}, history[1]
    )
    assert reasons(corpus) == {"s2": "in train, but its image is in val"}
    assert (list(corpus.by_id), priors(corpus)) == (["s0", "s1", "s3"], {})


def test_a_drawn_split_keeps_copies_and_spellings_together(prepare):
    rows = [{"patient_id": f"{'pP'[n % 2]}{n // 2}"} for n in range(20)]
    corpus = prepare(*rows, *({"patient_id": f"x{n}", "image": f"{2 * n}.png"} for n in range(10)))
    splits = [corpus.by_id[f"s{n}"].split for n in range(30)]
    assert splits[0:20:2] == splits[1:20:2] == splits[20:] and set(splits) == {"train", "val", "test"}


def test_a_published_split_stays_and_names_its_leak(cli, tmp_path):
    (tmp_path / "images").mkdir()
    for name in "ab":
        Image.new("L", (4, 4)).save(tmp_path / "images" / f"{name}.png")
    rows = [[{"id": name, "report": "Clear.", "image_path": [f"{name}.png"]}] for name in "ab"]
    (tmp_path / "annotation.json").write_text(json.dumps(dict(zip(("train", "test"), rows, strict=True))))
    assert "its image is in test: 1 (a with b)" in cli("prepare", "r2gen", tmp_path, "--out", tmp_path / "c").out
    assert [study.split for study in load_corpus(tmp_path / "c").studies] == ["train", "test"]


def test_a_report_in_another_language_is_neither_target_nor_prior(prepare, run):
    corpus = prepare({"patient_id": "p", "order": 1, "report": GERMAN}, {"patient_id": "p", "order": 2})
    assert (list(corpus.by_id), priors(corpus)) == (["s1"], {}) and "not in English" in reasons(corpus)["s0"]
    outcome = run({"report": GERMAN})
    assert outcome.status == 2 and "--labels" in outcome.err


def test_another_language_serves_with_labels_of_its_own(prepare):
    rows = [{"patient_id": "p", "order": n, "report": "Pneumothorax droit stable.", "Pneumothorax": 1} for n in (1, 2)]
    study = prepare(*rows).by_id["s1"]
    assert (stated(study), study.prior_id, study.progressions) == ({"Pneumothorax": 1}, "s0", ())


def test_recap_label_leaves_another_language_blank_and_prepare_does_not_learn_that(cli, prepare, tmp_path):
    write_rows(tmp_path / "in.csv", [{"id": "s0", "text": GERMAN}, {"id": "s1", "text": "No PTX."}])
    outcome = cli("label", tmp_path / "in.csv", "--text-column", "text", "--out", tmp_path / "labels.csv")
    assert (tmp_path / "labels.csv").read_text().splitlines()[1] == f"s0,{GERMAN}" + "," * 14
    assert "1 that are not in English" in outcome.out
    assert list(prepare({"report": GERMAN}, {}, options=("--labels", tmp_path / "labels.csv")).by_id) == ["s1"]


@pytest.mark.parametrize("apart", [False, True])
def test_no_label_column_is_lost(prepare, tmp_path, apart):
    labels = dict.fromkeys((finding for finding in FINDINGS if finding != "Fracture"), "")
    labels |= {"Edema": 1, "emphysema": -1, "Smoker": 1}
    options = ("--labels", write_rows(tmp_path / "labels.csv", [{"id": "s0", **labels}])) if apart else ()
    corpus = prepare({"report": "Rib fracture. No edema.", **({} if apart else labels)}, options=options)
    (study,) = corpus.studies
    assert (stated(study), study.finding_labels) == ({"Edema": 1, "Fracture": 1}, {"Emphysema": -1})
    assert corpus.provenance.labels.endswith(".csv+rules-v2")


def test_a_stray_cell_does_not_hide_a_label_column(run, prepare, tmp_path):
    rows = [{"Edema": 0, "Hernia": cell, "Drains": count} for cell, count in ((1, 0), (0, 2), ("yes", 1))]
    corpus = prepare(*rows)
    assert (corpus.by_id["s0"].finding_labels, reasons(corpus)) == ({"Hernia": 1}, {"s2": "bad row"})
    assert any("'Drains'" in note for note in corpus.provenance.details["notes"])
    labels = write_rows(tmp_path / "labels.csv", [{"id": f"s{n}", **row} for n, row in enumerate(rows)])
    assert "line 4, column Hernia" in run({}, {}, {}, options=("--labels", labels)).err


def person(n):
    return {
        "Patient Name": f"Mock{n % 2}",
        "DOB": f"1961-02-0{n + 1}",
        "Home address": f"{n} Sham Road",
        "Familie": f"Dummy{n}",
        "Col9": f"555 0100 19{n % 2}",
        "BSN": f"77001122{n}",
        "Sex": "FM"[n % 2],
        "Age": 60 + n,
        "Site Name": f"Site {n}",
        "BMI": f"2{n}.5",
        "Shift": "Ask for Phony" if n == 0 else "night",
    }


def test_only_columns_that_identify_nobody_are_kept(run, tmp_path):
    outcome = run(*map(person, range(4)))
    assert "Patient Name, DOB, Home address, Familie, Col9, BSN" in outcome.out
    kept = {"Sex": "F", "Age": "60", "Site Name": "Site 0", "BMI": "20.5", "Shift": "other"}
    assert load_corpus(tmp_path / "c").by_id["s0"].extra == kept


def test_a_column_is_kept_on_request(prepare, run):
    assert prepare(person(0), options=("--keep-column", "dob")).by_id["s0"].extra["DOB"] == "1961-02-01"
    assert run(person(0), options=("--keep-column", "Born")).status == 2


def test_a_table_of_labels_alone(prepare):
    rows = [(1, "", ""), ("", "", 1), (-1, 0, ""), ("", "", "")]
    base = {"patient_id": "p", "report": None, "portable": 1}
    corpus = prepare(
        *(base | {"order": n, "Effusion": a, "rib_lesion": b, "No Finding": c} for n, (a, b, c) in enumerate(rows))
    )
    assert not corpus.provenance.has_reports and reasons(corpus) == {"s3": "no label"}
    assert set(corpus.provenance.findings) == {"Pleural Effusion", "Rib Lesion", "No Finding"}
    assert [study.finding_labels for study in corpus.studies] == [
        {"Pleural Effusion": 1, "No Finding": 0},
        {"Pleural Effusion": 0, "Rib Lesion": 0, "No Finding": 1},
        {"Pleural Effusion": -1, "Rib Lesion": 0},
    ]
    assert [study.finding_progressions for study in corpus.studies] == [{}, {"Pleural Effusion": "Better"}, {}]


@pytest.mark.parametrize("columns", [{}, {"Edema": 1, "Report Text": "Mild edema."}])
def test_reports_under_another_header_are_not_passed_over(run, columns):
    outcome = run({"report": None, **columns})
    assert outcome.status == 2 and "--column report=HEADER" in outcome.err
