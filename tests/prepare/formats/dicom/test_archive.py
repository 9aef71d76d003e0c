import json
import os
import shutil
from collections import Counter

import pytest

from recap.core.studies.store import load_corpus
from recap.dicom import scanning
from recap.dicom.files import files_under
from recap.prepare.formats.dicom import records
from recap.reports.deidentification import scrubbing
from tests.invented.dicom import ALPHA, BETA, visit, write_image, write_report

HEADER = "AccessionNumber,PatientID,report"
ROWS = ("001,A1,Small left effusion.", "002,A1,The effusion has resolved.", "003,B2,No pneumothorax.")
TEXTS = {row[:3]: row[7:] for row in ROWS}


@pytest.fixture
def add(tmp_path):
    def add(number, date, patient=ALPHA, name=None, **attributes):
        attributes = {"AccessionNumber": f"00{number}", **visit(number, date, patient=patient), **attributes}
        return write_image(tmp_path / "pacs" / (name or f"IM{number}"), **attributes)

    add(1, "20240101")
    add(2, "20240201", PatientBirthDate="19600202", PatientSex="F", Manufacturer="M", ManufacturerModelName="1")
    add(3, "20240301", BETA, PatientAge="018M", InstitutionName="East")
    return add


@pytest.fixture
def run(cli, add, tmp_path):
    def run(*lines, options=(), reports="ris.csv"):
        (tmp_path / "ris.csv").write_text("\n".join(lines))
        arguments = (tmp_path / "pacs", "--reports", tmp_path / reports, "--out", tmp_path / "c", *options)
        return cli("prepare", "dicom", *arguments)

    return run


def texts(corpus):
    return {study.id: study.report for study in corpus.studies}


def priors(corpus):
    return {study.id: study.prior_id for study in corpus.studies if study.prior_id}


def reasons(corpus):
    return Counter(exclusion.reason for exclusion in corpus.exclusions)


def test_studies_priors_and_what_the_header_says(prepare):
    corpus = prepare(HEADER, *ROWS)
    assert (texts(corpus), priors(corpus), reasons(corpus)) == (TEXTS, {"002": "001"}, {})
    assert corpus.by_id["002"].extra == {"sex": "F", "age": "63", "device": "M 1", "site": ""}
    assert corpus.by_id["003"].extra == {"sex": "", "age": "1", "device": "", "site": "East"}
    assert corpus.by_id["003"].time == "2024-03-01"


@pytest.mark.parametrize(
    ("lines", "options"),
    [
        (["StudyInstanceUID,report", *(f"1.2.3.{key[-1]},{text}" for key, text in TEXTS.items())], ()),
        (["Acc;Text", *(f"{key};{text}" for key, text in TEXTS.items())], ("AccessionNumber=Acc", "report=Text")),
        ([HEADER, "001,a1,Small left", ",,effusion.", *ROWS[1:], ROWS[2]], ()),
        ([f"{HEADER},Line No", "001,A1,effusion.,10", "001,A1,Small left,9", *(f"{r},1" for r in ROWS[1:])], ()),
        ([f"{HEADER},Report Status", *(f"{row},Final" for row in ROWS), "001,A1,Mass.,Prelim"], ()),
        ([f"{HEADER},Signed", *(f"{r},2 May 2024" for r in ROWS), "001,A1,Mass.,30 April 2024"], ("version=Signed",)),
        ([f"{HEADER},status", "001,A1,Small,F", "001,,left,", "001,A1,effusion.,f", *(f"{r},F" for r in ROWS[1:])], ()),
        ([f"{HEADER},line", "001,A1,Small left,1", ",,effusion.,", *(f"{r},1" for r in ROWS[1:]), "(4 rows)"], ()),
        ([HEADER, '="001",A1,Small left effusion.', f"'{ROWS[1]}", ROWS[2]], ()),
        ([f"{HEADER},Reading Rad", f"{ROWS[0]} Mock.,Mock", *(f"{row}," for row in ROWS[1:])], ()),
    ],
)
def test_tables_of_other_shapes_give_the_same_corpus(prepare, lines, options):
    assert texts(prepare(*lines, options=[word for option in options for word in ("--column", option)])) == TEXTS


def test_a_folder_of_reports(prepare, tmp_path):
    folder = tmp_path / "ris"
    write_report(folder / "SR", TEXTS["003"], **visit(3, "20240301", patient=BETA))
    (folder / "001.txt").write_text("FINAL REPORT\nSmall left effusion.", encoding="utf-16")
    (folder / "001_preliminary.txt").write_text("Mass.")
    (folder / "1.2.3.2.rtf").write_text(r"{\rtf1 The effusion has resolved.}")
    (folder / "004.rtf").write_text(r"{\rtf1 There is no")
    (folder / "005.pdf").write_text("%PDF-")
    corpus = prepare(reports="ris")
    assert (texts(corpus), reasons(corpus)) == (TEXTS, {"report file unreadable": 1, "file that is not DICOM": 1})
    shutil.move(folder, tmp_path / "pacs")
    among_images = prepare(reports="pacs")
    assert (among_images.content_hash, reasons(among_images)) == (corpus.content_hash, reasons(corpus))


@pytest.mark.parametrize("rows", [["001 004,A1,Mass."], ["001,A1,Mass.", "004,A1,Mass."]])
def test_studies_of_one_report_are_not_each_others_prior(add, prepare, rows):
    add(1, "20240101", StudyTime="0800")
    add(4, "20240101", StudyTime="0900", ViewPosition="AP")
    corpus = prepare(HEADER, *rows, *ROWS[1:])
    assert (texts(corpus)["004"], priors(corpus)) == ("Mass.", {"002": "001"})


def test_the_case_of_an_accession_does_not_count(add, prepare):
    add(4, "20240401", AccessionNumber="RX4")
    assert texts(prepare(HEADER, *ROWS, "rx4,A1,Mass."))["RX4"] == "Mass."


def test_an_addendum_file_may_be_numbered(prepare, tmp_path):
    (tmp_path / "ris").mkdir()
    for name, text in {"001": "Clear.", "001_addendum_10": "Two.", "001_addendum_9": "One."}.items():
        (tmp_path / "ris" / f"{name}.txt").write_text(text)
    assert texts(prepare(reports="ris")) == {"001": "Clear. One. Two."}


def test_a_reused_accession_needs_the_patient_id(add, prepare):
    add(4, "20240401", BETA, AccessionNumber="001")
    corpus = prepare(HEADER, *ROWS, "001,B2,Mass.")
    assert (texts(corpus)["1.2.3.1"], texts(corpus)["1.2.3.4"]) == (TEXTS["001"], "Mass.")
    corpus = prepare(HEADER, "001,,Mass.", *ROWS[1:])
    assert reasons(corpus) == {
        "report that fits the studies of several days or patients": 1,
        "study without a report": 2,
    }


def test_one_id_for_two_people_gives_no_prior(add, prepare):
    add(2, "20240201", {**BETA, "PatientID": "A1"})
    corpus = prepare(HEADER, *ROWS)
    assert (len(corpus.studies), priors(corpus)) == (3, {})
    add(1, "20240101", IssuerOfPatientID="East")
    add(2, "20240201", IssuerOfPatientID="West")
    assert [study.patient_id for study in prepare(HEADER, *ROWS).studies] == ["East/A1", "West/A1", "B2"]


def test_no_older_study_stands_in_for_a_lost_prior(add, prepare):
    between = add(4, "20240115")
    assert priors(prepare(HEADER, *ROWS)) == {}
    assert priors(prepare(HEADER, *ROWS, "004,A1,Mass.")) == {"004": "001", "002": "004"}
    between.write_bytes(between.read_bytes()[:-20])
    corpus = prepare(HEADER, *ROWS, "004,A1,Mass.")
    assert (priors(corpus), reasons(corpus)["radiograph cut short or unreadable"]) == ({}, 1)


def test_a_study_of_an_unknown_patient_is_never_held_out(add, run, prepare):
    for number in range(10, 30):
        add(number, f"202405{number}", {"PatientID": ""})
    unknown = [f"00{number},,Mass." for number in range(10, 30)]
    outcome = run(HEADER, *ROWS, *unknown)
    assert outcome.status == 2 and "too few others remain" in outcome.err
    add(4, "20240401", {"PatientID": "C3"})
    lines = [f"{row}," for row in (*ROWS, "004,C3,Edema.", *unknown)]
    corpus = prepare(f"{HEADER},split", *lines[:-1], f"{lines[-1]}test")
    assert "Mass." not in texts(corpus).values()
    assert reasons(corpus)["its patient is unknown, and may be in val or test"] == 19
    assert reasons(corpus)["in test, but its patient is unknown"] == 1


def test_an_unknown_patient_is_trained_on_only_if_the_header_shows_someone_else(add, prepare):
    add(4, "20240401", {"PatientID": "C3", "PatientName": "MOCK^GAMMA"}, PatientBirthDate="19700303")
    people = [("MOCK^GAMMA", "19700303"), ("WED^DELTA", "19700303"), ("MOCK^G", ""), ("OTHER^ONE", "19800404")]
    for number, (name, born) in enumerate(people, 5):
        add(number, f"2024050{number}", {"PatientID": "", "PatientName": name}, PatientBirthDate=born)
    known = (f"{ROWS[0]},train", f"{ROWS[2]},val", "004,C3,Edema.,test")
    corpus = prepare(f"{HEADER},split", *known, *(f"00{number},,Mass.," for number in range(5, 9)))
    assert {study.id: study.split for study in corpus.studies if study.report == "Mass."} == {"008": "train"}
    assert reasons(corpus)["its patient is unknown, and may be in val or test"] == 3


@pytest.mark.parametrize(
    ("report", "kept"),
    [
        ("Small left pneumothorax. ADDENDUM: This is a skin fold. There is no pneumothorax.", False),
        ("FINDINGS: Clear. IMPRESSION: Possible pneumonia. ADDENDUM: No pneumonia.", False),
        ("No pneumothorax. ADDENDUM: Small left pneumothorax.", False),
        ("Small left pneumothorax. ADDENDUM: No right pneumothorax. Rib fracture.", True),
    ],
)
def test_a_report_that_its_addendum_contradicts_is_neither_target_nor_prior(prepare, report, kept):
    corpus = prepare(HEADER, f"001,A1,{report}", *ROWS[1:])
    assert ("001" in corpus.by_id, bool(priors(corpus))) == (kept, kept)
    assert reasons(corpus)["study whose addendum contradicts its report"] == (not kept)


@pytest.mark.parametrize(
    ("cells", "knee"), [(["001 004"], "004"), (["001", "004"], "004"), (["001"], "001"), (["001 004"], None)]
)
def test_a_report_that_also_covers_a_knee_is_left_out(add, prepare, cells, knee):
    if knee:
        add(4, "20240101", AccessionNumber=knee, BodyPartExamined="KNEE")
    report = "Chest: clear. Left knee: fracture of the patella."
    corpus = prepare(HEADER, *(f"{cell},A1,{report}" for cell in cells), *ROWS[1:])
    assert (list(corpus.by_id), priors(corpus)) == (["002", "003"], {})
    assert reasons(corpus)["study whose report also covers another examination"] == 1


def test_a_preliminary_report_serves_only_as_a_prior(prepare):
    corpus = prepare(f"{HEADER},status", f"{ROWS[0]},P", f"{ROWS[1]},F")
    assert [(study.id, study.prior_only) for study in corpus.studies] == [("001", True), ("002", False)]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["Acc,report", "001,Clear."], "--column AccessionNumber=HEADER"),
        ([HEADER, "1,A1,Clear."], "dropped the zeros"),
        ([HEADER, "001,B2,Clear."], "PatientID differs"),
        ([HEADER, "1.2E+11,A1,Clear."], "line 2: a spreadsheet has rounded"),
        ([f"{HEADER},status", "001,A1,Clear.,inpatient"], "--column status=HEADER"),
        ([f"{HEADER},line", "001,A1,No edema, effusion,1", "001,A1,or mass.,2"], "would lose a line"),
        ([HEADER, "001,A1,No edema, effusion", "001,A1,or mass."], "would lose a line"),
        ([HEADER, "001,A1,No edema or", "effusion.", ROWS[1]], "would lose a line"),
        ([HEADER, "001,A1,Signed by Dr Mock"], "no usable study"),
        ([HEADER], "holds no report"),
    ],
)
def test_a_mistake_gets_a_message_without_ids(run, tmp_path, lines, message):
    outcome = run(*lines)
    assert (outcome.status, message in outcome.err) == (2, True), outcome.err
    assert not {"001", "A1", "IM1"} & set(outcome.err.replace("/", " ").replace(")", " ").split())
    assert not (tmp_path / "c").exists()


def test_an_interrupted_run_resumes_and_a_changed_file_is_read_again(add, run, prepare, tmp_path, monkeypatch):
    read, names = scanning._read, []

    def interrupted(name, **options):
        names.append(name[-3:])
        if names == ["IM1", "IM2", "IM3"]:
            raise KeyboardInterrupt
        return read(name, **options)

    monkeypatch.setattr(scanning, "_read", interrupted)
    assert run(HEADER, *ROWS).status == 130
    with (tmp_path / "c.headers.jsonl").open("a") as cache:
        cache.write('[["a line cut short')
    resumed = prepare(HEADER, *ROWS)
    assert (names[3:], texts(resumed), resumed.by_id["002"].extra["age"]) == (["IM3"], TEXTS, "63")
    assert not list(tmp_path.rglob("*headers.jsonl"))
    names.clear()
    assert run(HEADER, *ROWS).status == 130
    os.utime(add(1, "20240215"), (1, 1))
    assert (priors(prepare(HEADER, *ROWS)), names[3:]) == ({"001": "002"}, ["IM1", "IM3"])
    assert not list(tmp_path.rglob("*headers.jsonl"))


def test_several_processes_read_what_one_does(add, tmp_path, monkeypatch):
    (tmp_path / "pacs" / "empty").touch()
    alone = scanning.scan(files_under(tmp_path / "pacs"))
    monkeypatch.setattr(scanning, "_FILES_A_PROCESS", 2)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1}, raising=False)
    monkeypatch.setattr(scanning, "header_from", None)  # Only a new process has the real one.
    assert scanning.scan(files_under(tmp_path / "pacs")) == alone


def test_several_processes_scrub_what_one_does(prepare, monkeypatch):
    monkeypatch.setattr(records, "_REPORTS_A_PROCESS", 1)
    monkeypatch.setattr(records, "_REPORTS_A_TASK", 1)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1}, raising=False)
    monkeypatch.setattr(scrubbing, "redact", None)  # Only a new process has the real one.
    assert texts(prepare(HEADER, f"{ROWS[0]} Signed by Gamma Mock.", ROWS[1], f"{ROWS[2]} Mock.")) == TEXTS


def test_the_key_to_the_exclusions_is_apart_and_never_stale(prepare, tmp_path):
    corpus = prepare(HEADER, *ROWS[:2])
    cases = json.loads((tmp_path / "c" / "left_out.json").read_text())["cases"]
    assert (cases[corpus.exclusions[0].id]["id"], cases["#1"]["detail"][-3:]) == ("003", "IM3")
    prepare(HEADER, *ROWS)
    assert not (tmp_path / "c" / "left_out.json").exists()


def test_real_radiographs(shared, cli, tmp_path):
    from pydicom import dcmread

    paths = sorted((shared / "data" / "dicom").iterdir())
    rows = [f"{dcmread(path, stop_before_pixels=True).StudyInstanceUID},No effusion." for path in paths]
    (tmp_path / "ris.csv").write_text("\n".join(["StudyInstanceUID,report", *rows]))
    outcome = cli("prepare", "dicom", paths[0].parent, "--reports", tmp_path / "ris.csv", "--out", tmp_path / "c")
    assert outcome.status == 0, outcome.err
    assert sorted(study.image for study in load_corpus(tmp_path / "c").studies) == [str(p.resolve()) for p in paths]
