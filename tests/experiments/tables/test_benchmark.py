import csv
import json
import shutil
import subprocess
import sys
from statistics import mean, stdev

import pytest

from benchmarks import compare_runs, export_results
from recap.core.errors import RecapError
from recap.core.studies.store import load_corpus
from recap.experiments.runs.folder import RunFolder
from recap.experiments.tables.comparing import compare
from recap.experiments.tables.layouts import all_tables
from recap.experiments.tables.results import Results
from recap.experiments.tables.table import LeftOut
from recap.metrics.predictions import as_predictions, write_predictions
from tests.experiments.tables.conftest import QUICK


def contents(folder, pattern="*"):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob(pattern) if path.is_file()}


def metrics(run):
    return json.loads(RunFolder(run).metrics.read_text())


def test_every_table_is_written_and_ablations_borrow_stage1(benchmark, phantom_corpus):
    names = [*(f"table{number}" for number in (1, 3, 4, 5, 6, 7, 9, 10, 11)), "hcllm", "unmeasured", "details"]
    written = {path.name for path in (benchmark / "tables").iterdir()}
    assert {f"{name}.{suffix}" for name in (*names, "paired") for suffix in ("md", "tex", "csv")} <= written
    assert {"training.png", "findings.png", "ablations.png", "tables.tex"} <= written
    assert contents(benchmark / "variants" / "no_prr-seed0" / "stage1") == contents(benchmark / "stage1")
    assert not list(benchmark.glob("variants/*/controls"))
    with (benchmark / "tables" / "table4.csv").open() as stream:
        cells = {(row["row"], row["column"]): row for row in csv.DictReader(stream)}
    expected = metrics(benchmark / "variants" / "no_op-seed0")
    cell = cells["RECAP+ w/o OP", "B-1"]
    found = [float(cell[part]) for part in ("value", "low", "high")]
    assert found == pytest.approx([expected["bleu_1"], *expected["intervals"]["bleu_1"]], abs=1e-6)
    assert cell["marks"] == "synthetic"
    follow_ups = sum(study.prior_id is not None for study in load_corpus(phantom_corpus).split("val"))
    assert Results.load(benchmark / "tables" / "results.json").progressions["Follow-ups"][1] == follow_ups


def test_one_seed_gives_the_same_bytes_and_nothing_is_trained_twice(cli, benchmark, phantom_corpus, tmp_path):
    assert cli("run", phantom_corpus, *QUICK, "--out", tmp_path).status == 0
    trained = {path: path.stat().st_mtime_ns for path in tmp_path.glob("steps/stage[12].json")}
    assert "The tables need 5 runs" in cli("tables", phantom_corpus, *QUICK, "--seeds", 1, "--out", tmp_path).err
    assert len(trained) == 2 and all(path.stat().st_mtime_ns == written for path, written in trained.items())
    assert contents(tmp_path, "predictions.csv") == contents(benchmark, "predictions.csv")
    assert contents(tmp_path / "tables") == contents(benchmark / "tables")


def test_seeds_form_one_row_and_a_trial_is_marked(cli, phantom_corpus, tmp_path):
    (tmp_path / "own.py").write_text("def length(drafts, references):\n    return [len(each) for each in references]")
    options = ("--seeds", 2, "--no-ablations", "--limit", 8, "--metric", f"{tmp_path / 'own.py'}:length")
    outcome = cli("tables", phantom_corpus, *QUICK, *options, "--out", tmp_path)
    assert "TRIAL" in outcome.out and "Table 4 is left out: no ablations" in outcome.err
    row = Results.load(tmp_path / "tables" / "results.json").rows[0]
    values = [metrics(run)["bleu_1"] for run in (tmp_path, tmp_path / "variants" / "none-seed1")]
    figure = row.figures["all"]["bleu_1"]
    assert (row.seeds, figure.value, figure.deviation) == pytest.approx((2, mean(values), stdev(values)), abs=1e-6)
    lengths = [len(study.report) for study in load_corpus(phantom_corpus).split("test")[:8]]
    assert row.figures["all"]["length"].value == pytest.approx(mean(lengths))
    with pytest.raises(RecapError, match="trial"):
        export_results.export(Results.load(tmp_path / "tables" / "results.json"), "trial", tmp_path)


def test_a_table_needs_no_model_drafts_or_torch(cli, benchmark, tmp_path):
    bare = shutil.copytree(benchmark, tmp_path / "bare", ignore=shutil.ignore_patterns("model", "stage1", "*.csv"))
    program = "import sys; sys.modules['torch'] = None; from recap.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", program, "table", bare], check=True, capture_output=True, text=True)
    assert done.stdout == cli("table", benchmark).out
    assert "Gold observations (oracle)" in done.stdout


def test_differences_are_the_row_minus_the_named_one(benchmark):
    results = compare([benchmark], against="constant")
    model, constant = results.rows[:2]
    gap = model.figures["all"]["rouge_l"].value - constant.figures["all"]["rouge_l"].value
    assert model.differences["all"]["rouge_l"].value == pytest.approx(gap, abs=2e-6) and gap != 0
    assert not constant.differences
    with pytest.raises(RecapError, match="Did you mean 'Shuffled images'"):
        compare([benchmark], against="Shufled images")


def test_another_system_is_a_row_if_its_signature_agrees(cli, benchmark, phantom_corpus, tmp_path):
    scoring = ("score", RunFolder(benchmark).predictions, "--corpus", phantom_corpus, "--out")
    assert cli(*scoring, tmp_path / "theirs").status == 0
    rows = {row.name: row for row in compare([benchmark, tmp_path / "theirs"]).rows}
    assert (rows["theirs"].differences["all"]["bleu_1"].value, rows["theirs"].role) == (0, "system")
    assert cli(*scoring, tmp_path / "theirs", "--uncertain", "negative").status == 0
    outcome = cli("table", benchmark, tmp_path / "theirs")
    assert outcome.status == 2 and "uncertain (positive against negative)" in outcome.err
    assert cli(*scoring, benchmark / "test").status == 2
    assert "neither a run nor" in cli("table", tmp_path).err


def test_a_run_and_its_fine_tune_are_two_rows(cli, benchmark, phantom_corpus, tmp_path):
    tuning = ("--init", benchmark / "model", "--set", "seed=1", "--out", tmp_path)
    assert cli("run", phantom_corpus, *QUICK, *tuning).status == 0
    rows = compare([benchmark, tmp_path]).rows
    models = [(row.seeds, "--init=" in row.name) for row in rows if row.role == "model"]
    assert models == [(1, True), (1, True)]
    (ceiling,) = (row.figures["all"] for row in rows if "ceiling" in row.name)
    assert ceiling["rouge_l"].value == 1
    assert ceiling["ce_micro_f1"].value == pytest.approx(metrics(benchmark)["ceiling"]["ce_micro_f1"], abs=1e-6)


def test_writing_the_tables_again_destroys_nothing(cli, benchmark, phantom_corpus, tmp_path):
    run = shutil.copytree(benchmark, tmp_path / "run", ignore=shutil.ignore_patterns("variants"))
    for name in ("notes.txt", "table1.tex"):
        (run / "tables" / name).write_text("mine")
    arguments = ("tables", phantom_corpus, *QUICK, "--seeds", 1, "--no-ablations", "--out", run)
    outcome = cli(*arguments)
    assert outcome.status == 2 and "table1.tex has changed" in outcome.err
    assert cli(*arguments, "--overwrite").status == 0
    assert (run / "tables" / "notes.txt").read_text() == "mine" != (run / "tables" / "table1.tex").read_text()


def test_test_patients_that_were_trained_on_mark_the_scores(cli, benchmark, phantom_corpus, tmp_path):
    run = RunFolder(shutil.copytree(benchmark, tmp_path / "run", ignore=shutil.ignore_patterns("variants")))
    words = "NOT A CLEAN TEST: the patients of 3 test studies"
    assert "CONTAMINATED" not in cli("table", run.path).out and "CLEAN" not in cli("score", run.predictions).out
    record = run.record("generate")
    record.results["seen_in_training"] = 3
    run.write_record("generate", record)
    run.metrics.write_text(json.dumps(metrics(run.path) | {"seen_in_training": 3}))
    assert words in cli("score", run.predictions, "--out", tmp_path / "again").out
    for folder in (run.path, tmp_path / "again"):
        table = cli("table", folder).out
        assert "CONTAMINATED" in table and words in table

    trained = load_corpus(phantom_corpus).split("train")[:3]
    write_predictions(tmp_path / "train.csv", as_predictions(trained, ["Edema."] * 3))
    assert words in cli("score", tmp_path / "train.csv", "--corpus", phantom_corpus, "--partial").out


def test_a_released_run_gives_its_figures(cli, shared):
    def figures(text):
        return [line for line in text.splitlines() if line.startswith(("|", "Signature"))]

    released = shared / "released" / "1"
    expected = (released / "table.md").read_text().replace("| RECAP ", "| RECAP+")
    assert figures(cli("table", released / "run").out) == figures(expected)


def test_stale_scores_are_not_tabled(cli, benchmark, tmp_path):
    run = RunFolder(shutil.copytree(benchmark, tmp_path / "run", ignore=shutil.ignore_patterns("variants")))
    assert "same settings and seed" in cli("table", benchmark, run.path).err
    record = run.record("draft-shuffled")
    record.inputs["model"] = "an earlier one"
    run.write_record("draft-shuffled", record)
    assert "makes for the full model: Shuffled images." in cli("table", run.path).out
    (run.model / "stage2" / "network.safetensors").write_bytes(b"trained again")
    assert "changed since it was scored" in cli("table", run.path).err


def test_without_follow_ups_tables_are_left_out_with_the_reason(benchmark):
    results = Results.load(benchmark / "tables" / "results.json")
    results.studies["follow_ups"], results.progressions = 0, {}
    reasons = {table.name: table.reason for table in all_tables(results) if isinstance(table, LeftOut)}
    assert {"table3", "table6", "table7", "table10", "hcllm", "paired-by-visit"} <= reasons.keys()
    assert all("follow-ups" in reason for reason in reasons.values())


@pytest.mark.skipif(shutil.which("pdflatex") is None, reason="needs pdflatex")
def test_the_latex_compiles_and_fits_the_page(benchmark, tmp_path):
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", benchmark / "tables" / "tables.tex"]
    log = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stdout
    assert "Overfull" not in log and "too large" not in log


def test_an_export_holds_aggregates_only(benchmark, phantom_corpus, tmp_path):
    results = Results.load(benchmark / "tables" / "results.json")
    results.settings |= {"labeller": f"chexbert:{tmp_path}", "encoder.name": str(tmp_path), "graph.triples": "/a/b"}
    export_results.export(results, "tiny", tmp_path)
    text = (tmp_path / "tiny.json").read_text()
    assert '"/' not in text and str(tmp_path) not in text
    assert not any(study.id in text or study.report in text for study in load_corpus(phantom_corpus).studies)


def test_labelled_runs_are_compared(benchmark, monkeypatch):
    kept = {}
    monkeypatch.setattr(compare_runs, "export", lambda results, name: kept.update({name: results}))
    compare_runs.main("tiny", [f"Ours={benchmark}"])
    assert kept["tiny"].against == "Ours" and "Shuffled images" in [row.name for row in kept["tiny"].rows]
    assert kept["tiny"].settings == Results.load(benchmark / "tables" / "results.json").settings


@pytest.mark.parametrize("name", ["tables.md", "tables.tex"])
def test_a_document_gives_each_note_once(benchmark, name):
    text = (benchmark / "tables" / name).read_text()
    assert [text.count(words) for words in ("say nothing of real patients", "In brackets", "Signature")] == [1, 1, 1]
    assert "Notes: 1, " in text
