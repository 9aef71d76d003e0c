import pytest
from PIL import Image

from recap.core.studies.observations import FINDINGS
from recap.core.studies.store import load_corpus
from recap.prepare.steps.history import PRIOR_LOST

HEADER = "id,patient_id,image,report"


@pytest.fixture
def run(cli, tmp_path):
    (tmp_path / "x").mkdir()
    for shade, name in enumerate("flab"):
        Image.new("L", (4, 4), shade).save(tmp_path / "x" / f"{name}.png")

    def run(*lines, options=(), encoding="utf-8"):
        (tmp_path / "t.csv").write_text("\n".join(lines), encoding=encoding)
        return cli("prepare", "csv", tmp_path / "t.csv", "--out", tmp_path / "c", *options)

    return run


def priors(corpus):
    return {study.id: study.prior_id for study in corpus.studies}


def reasons(corpus):
    return {exclusion.id: exclusion.reason for exclusion in corpus.exclusions}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_spreadsheets_table_gives_the_clean_corpus(prepare, encoding):
    clean = prepare(f"{HEADER},date", "1,7,x/f.png,Opacity of 5 µm.,2020-04-25", "2,7,x/f.png,Clear.,2020-03-05")
    saved = prepare(
        "Chest studies;;;;\r",
        "Study No;Patient ID;IMAGE;Report;Date\r",
        "2.0;7.0;x\\f.png;Clear.;05/03/2020\r",
        ";;;;\r",
        "1;7;.\\x\\f.png;Opacity of 5 µm.;25/04/2020 00:00\r",
        options=("--column", "id=Study No"),
        encoding=encoding,
    )
    assert priors(clean) == {"1": "2", "2": None}
    assert saved.content_hash == clean.content_hash


def test_an_ambiguous_date_names_the_row_and_the_option(run, prepare):
    lines = (f"{HEADER},date", "a,7,x/f.png,Clear.,03/04/2020", "b,7,x/f.png,Clear.,04/03/2020")
    outcome = run(*lines)
    assert outcome.status == 2
    assert "line 2: 03/04/2020" in outcome.err
    assert "--date-order" in outcome.err
    assert priors(prepare(*lines, options=("--date-order", "dmy"))) == {"a": "b", "b": None}
    assert priors(prepare(*lines, options=("--date-order", "MDY"))) == {"a": None, "b": "a"}


def test_order_overrides_date_and_time_settles_a_day(prepare):
    lines = (f"{HEADER},date,time,day", "a,7,x/f.png,A.,2020-01-01,9:05,10", "b,7,x/f.png,B.,2020-01-01,1 pm,9")
    assert priors(prepare(*lines)) == {"a": None, "b": "a"}
    assert priors(prepare(*lines, options=("--column", "order=day"))) == {"a": "b", "b": None}


def test_views_sections_and_units(prepare):
    report = "INDICATION: Cough. FINDINGS: Clear. IMPRESSION: Normal."
    lines = (
        f"{HEADER},view,order,Ward",
        f"a,7,x/l.png,{report},LL,1,East",
        "a,,x/f.png,,PA,,East",
        "b,7,x/l.png,LUNGS: Hazy.,Lateral,2,West",
    )
    first, second = prepare(*lines).studies
    assert ([image.view for image in first.images], first.extra["Ward"]) == (["PA", "lateral"], "East")
    assert (first.report, second.report) == ("Clear.", "LUNGS: Hazy.")
    corpus = prepare(*lines, options=("--unit", "image", "--sections", "findings+impression"))
    assert priors(corpus) == {"a_1": None, "a_2": None, "b_1": "a_1"}
    assert corpus.by_id["a_2"].report == "Clear. Normal."


def test_earlier_studies_that_are_no_targets(prepare):
    corpus = prepare(
        f"{HEADER},order",
        "a,7,x/f.png,IMPRESSION: Small effusion.,1",
        "b,7,x/f.png,Clear.,2",
        "c,7,x/gone.png,Clear.,3",
        "d,7,x/f.png,Clear.,4",
        "e,7,x/f.png,IMPRESSION: Normal.,5",
    )
    assert priors(corpus) == {"a": None, "b": "a", "d": None}
    assert (corpus.by_id["a"].prior_only, corpus.by_id["a"].report) == (True, "Small effusion.")
    assert reasons(corpus) == {
        "a": "empty target section (see --sections) (study kept as a prior only)",
        "c": "image missing",
        "e": "empty target section (see --sections)",
    }


def test_a_patient_in_two_splits_stays_in_the_held_out_one(prepare):
    corpus = prepare(
        f"{HEADER},order,split",
        "a,7,x/f.png,Old.,1,train",
        "b,7,x/f.png,New.,2,Test",
        "c,7,x/f.png,Newest.,3,valid",
        "d,7,x/gone.png,Lost.,4,train",
        "e,8,x/a.png,Clear.,1,train",
        "f,8,x/gone.png,Held out.,2,test",
        "g,9,x/b.png,Other.,1,valid",
    )
    assert [(s.id, s.split, s.prior_only) for s in corpus.studies if s.patient_id == "7"] == [
        ("a", "test", True),
        ("b", "test", False),
    ]
    assert reasons(corpus)["c"] == "in val, but its patient is in test"
    assert corpus.training_reports() == ["Clear."]


@pytest.mark.parametrize(
    "lost", [["b,7,x/gone.png,Mass.,2"], ["b,7,x/a.png,,2"], ["b,7,x/a.png,Mass.,2", "b,7,x/l.png,Clear.,2"]]
)
def test_no_older_study_stands_in_for_a_lost_prior(prepare, lost):
    corpus = prepare(f"{HEADER},order", "a,7,x/f.png,Clear.,1", *lost, "c,7,x/b.png,The mass is smaller.,3")
    assert priors(corpus) == {"a": None, "c": None}
    assert corpus.provenance.details["notes"][PRIOR_LOST] == 1


def test_text_that_is_no_report_is_refused_unless_a_table_labels_it(run):
    def rows(*texts):
        return [f"s{n},7,x/f.png,{text}" for n, text in enumerate(texts * 5)]

    indications = rows("Routine pre-op check for the patient", "Chest pain and cough")
    outcome = run(HEADER, *indications)
    assert outcome.status == 2 and "--column report=HEADER" in outcome.err
    assert run(f"{HEADER},Edema", *(f"{row},1" for row in indications)).status == 0
    for normal in ("Normal chest.", "No acute process.", "No active cardiopulmonary disease.", "NAD"):
        assert run(HEADER, *rows(normal)).status == 0


def test_labels_of_another_section_are_named_so(prepare, tmp_path):
    (labels := tmp_path / "l.csv").write_text(f"subject_id,study_id,{','.join(FINDINGS)}\n7,a{',1' * 14}")
    lines = (HEADER, "a,7,x/f.png,FINDINGS: Clear. IMPRESSION: Edema.")
    assert prepare(*lines, options=("--labels", labels)).provenance.labels == "file:l.csv(impression)"
    assert prepare(*lines, options=("--labels", labels, "--sections", "impression")).provenance.labels == "file:l.csv"


def test_bad_rows_are_named(prepare):
    corpus = prepare(
        f"{HEADER},date,split",
        "a,1,x/f.png,Clear.,soon,",
        "b,2,x/f.png,Clear, really.,2020,",
        "c,3,x/f.png,One.,2020,",
        "c,3,x/l.png,Another.,2020,",
        "d,,x/f.png,Clear.,2020,",
        "e,4,x/f.png,Clear.,2020,holdout",
        ",5,x/f.png,Clear.,2020,",
        "f,6,,Clear.,2020,",
    )
    assert list(corpus.by_id) == ["a"]
    assert reasons(corpus) == {
        "a": "date unreadable (study kept without it)",
        "c": "rows of one study differ in report",
        "f": "image missing",
        **dict.fromkeys(("t.csv, line 3", "d", "e", "t.csv, line 8"), "bad row"),
    }


def test_the_tables_labels_are_used_where_it_has_them(prepare):
    lines = ("a,1,x/f.png,Cardiomegaly.,,-1.0" + "," * 12, "b,2,x/f.png,Cardiomegaly." + "," * 14)
    corpus = prepare(",".join([HEADER, *FINDINGS]), *lines)
    assert ([study.labels[1] for study in corpus.studies], corpus.provenance.labels) == ([-1, 1], "file:t.csv")


def test_an_option_of_another_format_is_refused(run):
    assert "no use for --reports" in run(HEADER, options=("--reports", "r.zip")).err


def test_reports_are_scrubbed_with_the_names_of_their_rows(run, tmp_path):
    report = "HISTORY: Alpha, 44021. FINDINGS: Small 4.5 cm mass, per Mock. Signed by Gamma Dummy on 3/4/2020."
    outcome = run(
        f"{HEADER},Patient Name,Referring Physician",
        f'a,44021,x/f.png,"{report}",,',
        "a,,x/l.png,,SMALL^ALPHA,Beta Mock",
        "b,044021,x/f.png,Clear.,,",
    )
    study = load_corpus(tmp_path / "c").by_id["a"]
    assert (study.report, study.sections) == ("Small 4.5 cm mass.", {"findings": "Small 4.5 cm mass."})
    assert "id spelt otherwise" in outcome.out
    assert "44021" not in outcome.err + outcome.out
