import shutil

from recap.core.files import read_json
from recap.core.settings.stored import read_any_settings
from recap.experiments.runs.model_controls import shuffled_drafts
from recap.experiments.tables.plans import plan_of
from recap.experiments.tables.results import Results
from recap.metrics.predictions import read_predictions
from recap.models.registry import load_model


def rows_of(path):
    return [line.split("|")[1].strip() for line in path.read_text().splitlines() if line.startswith("| HC-LLM")]


def test_tables_of_inputs_constraints_and_history(cli, hcllm_run, phantom_corpus, options, tmp_path):
    run = shutil.copytree(hcllm_run, tmp_path / "run")
    outcome = cli("tables", phantom_corpus, *options(), "--out", run)
    assert outcome.status == 0 and "10 runs, of which 8 train" in outcome.err
    plain = "HC-LLM w/o constraints"
    assert rows_of(run / "tables" / "inputs.md") == [
        f"{plain}, current image alone",
        plain,
        f"{plain}, prior image for prior report",
        f"{plain}, with prior image",
        "HC-LLM",
    ]
    without = [f"HC-LLM w/o {name}" for name in ("similarity", "contrastive", "structural")]
    assert rows_of(run / "tables" / "constraints.md") == [plain, *without, "HC-LLM"]
    untold = [f"{name}, tested without history" for name in (plain, "HC-LLM")]
    assert rows_of(run / "tables" / "history.md") == [plain, *untold, "HC-LLM"]

    weights = {path: (path / "model" / "trained.safetensors").read_bytes() for path in [run, *run.glob("variants/*")]}
    assert len(set(weights.values())) == 8 and weights[run] == weights[run / "variants" / "no-history-seed0"]
    results = Results.load(run / "tables" / "results.json")
    for path in weights:
        (row,) = (row for row in results.rows if row.name == plan_of(read_any_settings(path / "model")).row_name)
        assert row.figures["all"]["rouge_l"].value == round(read_json(path / "test" / "metrics.json")["rouge_l"], 6)
    assert not any("Missing controls" in remark for remark in results.remarks)


def test_one_table_holds_both_kinds_and_names_the_language_model(cli, tiny_run, phantom_corpus, options, tmp_path):
    assert cli("run", phantom_corpus, *options("limit=null"), "--out", tmp_path).status == 0
    outcome = cli("table", tiny_run, tmp_path, "--against", "hcllm")
    for words in ("| RECAP+ ", "| HC-LLM ", "Shuffled images (HC-LLM)", "not on its paper's LLaMA-2-7B-chat"):
        assert words in outcome.out


def test_the_shuffled_control_is_what_drafting_every_study_again_gives(hcllm_run, corpus, phantom_corpus):
    again = shuffled_drafts(load_model(hcllm_run), corpus, corpus.split("test")[:12], phantom_corpus / "cache")
    assert again == [row.hypothesis for row in read_predictions(hcllm_run / "controls/shuffled/predictions.csv")]


def test_variants_need_the_full_model(cli, phantom_corpus, options, tmp_path):
    outcome = cli("tables", phantom_corpus, *options("constraints.similarity=0"), "--out", tmp_path)
    assert outcome.status == 2 and "all three constraints" in outcome.err
