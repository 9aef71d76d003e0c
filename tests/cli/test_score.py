import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from recap import score
from recap.core.studies.store import load_corpus
from recap.metrics.predictions import Prediction, read_predictions, write_predictions
from recap.metrics.protocols import find_protocol
from recap.metrics.signature import parse_signature

# What pycocoevalcap gives for CvT2DistilGPT2's released outputs on IU X-Ray.
EXPECTED = {
    "bleu_1": 0.473413,
    "bleu_2": 0.303623,
    "bleu_3": 0.223991,
    "bleu_4": 0.175243,
    "rouge_l": 0.376114,
    "cider": 0.694108,
    "distinct_reports": 4,
}


@pytest.fixture
def scored(cli):
    def run(*arguments):
        outcome = cli("score", *arguments, "--json")
        assert outcome.status == 0, outcome.err
        return json.loads(outcome.out)

    return run


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "drafts.csv"
    with path.open("w", newline="") as stream:
        rows = [["1", "Mild\nedema.", "Mild edema."], ["2", "", "No fluid."], ["3", "No ||| mass.", "No mass."]]
        csv.writer(stream).writerows([["id", "hypothesis", "reference"], *rows])
    return path


def test_another_systems_published_figures(cli, scored, shared, real_data, tmp_path):
    source, outputs = real_data / "iu_xray", shared / "data" / "scored"
    assert cli("prepare", "r2gen", source, "--labels", source / "id2tag.csv", "--out", tmp_path / "c").status == 0
    pairs = scored(outputs / "cvt2distilgpt2_iu_pairs.csv", "--protocol", "as-is", "--resamples", 1000)
    columns = ["--column", "id=dicom_id", "--column", "hypothesis=report"]
    raw = scored(outputs / "cvt2distilgpt2_iu_raw.csv", "--corpus", tmp_path / "c", "--protocol", "r2gen", *columns)
    # Their references are the corpus's, though cleaned, cut and with unknown words.
    both = scored(outputs / "cvt2distilgpt2_iu_pairs.csv", "--corpus", tmp_path / "c", "--protocol", "r2gen")
    for figures in (pairs, raw, both):
        assert {name: figures[name] for name in EXPECTED} == pytest.approx(EXPECTED, abs=1e-6)
        assert figures["meteor"] == (pytest.approx(0.1999, abs=1e-4) if shutil.which("java") else None)
    assert parse_signature(pairs["signature"])["references"] == parse_signature(raw["signature"])["references"]
    rows = read_predictions(outputs / "cvt2distilgpt2_iu_pairs.csv")
    drafts, references = {row.id: row.hypothesis for row in rows}, {row.id: row.reference for row in rows}
    assert dict(score(drafts, references, protocol="as-is")) == pairs


def test_parity_with_the_original(cli, scored, shared, tmp_path):
    source = shared / "parity"
    files = ["--labels", source / "id2tag.csv", "--priors", source / "temporal_ids.json"]
    assert cli("prepare", "r2gen", source, *files, "--out", tmp_path / "c").status == 0
    expected, corpus = json.loads((source / "expected.json").read_text()), load_corpus(tmp_path / "c")
    studies = expected["studies"]
    references = find_protocol("recap").prepare_references([corpus.by_id[row["id"]].report for row in studies], corpus)
    assert references == [study["reference"] for study in studies]
    for variant, metrics in expected["metrics"].items():
        write_predictions(tmp_path / "p.csv", [Prediction(study["id"], study[variant]["text"]) for study in studies])
        figures = scored(tmp_path / "p.csv", "--corpus", tmp_path / "c", "--protocol", "recap", "--no-meteor")
        assert {name: figures[name.lower()] for name in metrics} == pytest.approx(metrics, abs=1e-6)


def test_awkward_drafts_get_a_right_score(cli, scored, table):
    figures = scored(table, "--no-meteor", "--resamples", 10, "--uncertain", "Negative")
    assert (figures["rouge_l"], figures["empty_drafts"]) == (pytest.approx(2 / 3), 1)
    assert figures["intervals"]["rouge_l"][0] < figures["intervals"]["rouge_l"][1]
    assert parse_signature(figures["signature"])["uncertain"] == "negative"
    printed = cli("score", table, "--no-meteor", "--uncertain", "negative").out
    assert ["ROUGE-L", "0.667"] in [line.split() for line in printed.splitlines()]
    assert figures["signature"] in printed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--protocol", "r2gn"], "Did you mean 'r2gen'"),
        (["--protocol", "recap"], "Give --corpus"),
        (["--labeller", "rulez"], "Unknown labeller"),
        (["--column", "reference=truth"], "no column 'truth'"),
        (["--metric", "bertscor"], "Did you mean 'bertscore'"),
        (["--metric", "absent.py:overlap"], "neither in"),
        (["--corpus", "no-such-corpus"], "no-such-corpus"),
    ],
)
def test_mistakes_get_one_message(cli, table, options, message):
    outcome = cli("score", table, *options)
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err


def test_intervals_resample_the_files_patients(scored, tmp_path):
    def scores(copies, header="patient_id", *options):
        rows = [f"{n}-{copy},{'Edema' if n % 2 else 'Mass'},Edema,p{n}" for n in range(8) for copy in range(copies)]
        (tmp_path / "p.csv").write_text("\n".join([f"id,hypothesis,reference,{header}", *rows]))
        found = scored(tmp_path / "p.csv", "--no-meteor", "--resamples", 200, *options)
        return found["patients"], found["intervals"]["ce_micro_f1"]

    assert scores(1) == scores(10) == scores(10, "MRN", "--column", "patient_id=MRN")


def test_out_replaces_only_the_scores_of_the_same_file(cli, table, tmp_path):
    options = ("--no-meteor", "--out", tmp_path / "theirs")
    assert cli("score", table, *options).status == 0
    (tmp_path / "theirs" / "notes.txt").write_text("mine")
    assert cli("score", table, *options, "--uncertain", "negative").status == 0
    other, before = shutil.copy(table, tmp_path / "other.csv"), (tmp_path / "theirs" / "metrics.json").read_text()
    assert cli("score", other, *options).status == 2
    assert (tmp_path / "theirs" / "metrics.json").read_text() == before
    assert cli("score", other, *options, "--overwrite").status == 0
    assert (tmp_path / "theirs" / "metrics.json").read_text() != before
    assert (tmp_path / "theirs" / "notes.txt").read_text() == "mine"


def test_a_table_replaces_only_itself_and_shows_the_ceiling(cli, table, tmp_path):
    assert cli("score", table, "--no-meteor", "--out", tmp_path / "theirs").status == 0
    command, before = ("table", tmp_path / "theirs", "--out"), table.read_text()
    assert cli(*command, table).status == 2 and table.read_text() == before
    assert [cli(*command, tmp_path / "t.md").status for _ in range(2)] == [0, 0]
    assert cli(*command, table, "--overwrite").status == 0
    row = next(line for line in table.read_text().splitlines() if "ceiling" in line)
    assert [cell.strip() for cell in row.split("|")[-6:-1]] == ["\N{EN DASH}"] * 2 + [f"{2 / 14:.3f}"] * 3


def test_each_studys_scores_are_written_in_the_files_order(cli, tmp_path):
    drafts = tmp_path / "p.csv"
    drafts.write_text("id;hypothesis;reference;GREEN\n=b;No mass.;No mass.;0,25\n007;;Edema.;1\n")
    for name in ("each.csv", "each.jsonl", "each.csv"):
        assert cli("score", drafts, "--no-meteor", "--metric", "GREEN", "--per-study", tmp_path / name).status == 0
    rows = list(csv.DictReader((tmp_path / "each.csv").read_text().splitlines()))
    found = [[row[key] for key in ("id", "rouge_l", "GREEN", "side_accuracy")] for row in rows]
    assert found == [["'=b", "1.0", "0.25", ""], ["007", "0.0", "1.0", ""]]
    first = json.loads((tmp_path / "each.jsonl").read_text().splitlines()[0])
    assert (first["id"], first["GREEN"], first["side_accuracy"]) == ("=b", 0.25, None)
    assert "one of the inputs" in cli("score", drafts, "--per-study", drafts, "--overwrite").err
    (tmp_path / "each.csv").write_text("mine")
    assert "--overwrite" in cli("score", drafts, "--per-study", tmp_path / "each.csv").err


def test_a_column_is_tabled_and_tested_where_both_rows_have_it(cli, tmp_path):
    def keep(name, value, *options):
        rows = [f"{n},Edema.,Edema.,{value + n / 10}" for n in range(8)]
        (tmp_path / f"{name}.csv").write_text("\n".join(["id,hypothesis,reference,green", *rows]))
        assert cli("score", tmp_path / f"{name}.csv", "--no-meteor", "--out", tmp_path / name, *options).status == 0
        return tmp_path / name

    folders = [keep("a", 0.1, "--metric", "green"), keep("b", 0.3, "--metric", "green"), keep("c", 0.5)]
    cells = csv.DictReader(cli("table", *folders, "--format", "csv").out.splitlines())
    found = [(row["row"], float(row["value"]), bool(row["p_value"])) for row in cells if row["column"] == "green"]
    assert found == [("a", 0.45, False), ("b", 0.65, False), ("b", 0.2, True)]
    assert cli("table", *folders, "--against", "c").status == 0

    (tmp_path / "own.py").write_text("def green(drafts, references):\n    return [0] * len(drafts)")
    own = ("--metric", f"{tmp_path / 'own.py'}:green")
    assert "their green differs" in cli("table", folders[0], keep("d", 0, *own)).err
    assert "keeps no drafts" in cli("table", folders[2], *own).err
    assert str(tmp_path) not in cli("table", tmp_path / "d").out


def test_the_json_of_recap_report_is_scored(cli, scored, tiny_run, phantom_corpus, tmp_path):
    studies = [study for study in load_corpus(phantom_corpus).split("test") if study.prior_id][:2]
    (folder := tmp_path / "films").mkdir()
    for study in studies:
        shutil.copy(study.image, folder / f"{study.id}.png")
    (folder / "broken.png").write_text("no image")
    assert cli("report", tiny_run, folder, "--force", "--out", tmp_path / "d.jsonl").status == 0
    lines = [json.loads(line) for line in (tmp_path / "d.jsonl").read_text().splitlines()]
    drafts = {Path(line["file"]).stem: line["report"] for line in lines if "report" in line}
    (tmp_path / "r.json").write_text(json.dumps([{"Film": study.id, "Text": study.report} for study in studies]))
    options = ("--references", tmp_path / "r.json", "--column", "reference_id=Film", "--column", "reference=Text")
    assert "on 1 of its lines" in cli("score", tmp_path / "d.jsonl", *options).err
    figures = scored(tmp_path / "d.jsonl", *options, "--no-meteor", "--partial")
    expected = score(drafts, {study.id: study.report for study in studies}, meteor=False)
    assert (figures["studies"], figures["rouge_l"]) == (2, expected["rouge_l"])
    by_corpus = scored(tmp_path / "d.jsonl", "--corpus", phantom_corpus, "--no-meteor", "--partial")
    assert (by_corpus["rouge_l"], by_corpus["follow_ups"], figures["follow_ups"]) == (expected["rouge_l"], 2, 0)

    single = tmp_path / f"{studies[0].id}.json"
    single.write_text(cli("report", tiny_run, studies[0].image, "--force", "--format", "json").out)
    assert "1 of its 2 studies have no draft" in cli("score", single, *options).err
    assert (
        scored(single, *options, "--no-meteor", "--partial")["rouge_l"] == expected.per_study["rouge_l"][studies[0].id]
    )
    assert "no reference for other" in cli("score", single.rename(tmp_path / "other.json"), *options).err


def test_a_message_names_the_file(cli, tmp_path):
    (tmp_path / "p.csv").write_text("id,hypothesis\n1,a\n")
    assert f"{tmp_path / 'p.csv'}: there are no references" in cli("score", tmp_path / "p.csv").err


def test_scoring_does_not_import_torch(table):
    command = [sys.executable, "-X", "importtime", "-m", "recap", "score", table, "--no-meteor"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    assert "recap.metrics.registry" in imports
    assert "torch" not in imports
