import json
import shutil

import pytest

from recap.core.studies.store import load_corpus
from recap.core.training.loop import Trainer
from recap.experiments.runs.folder import RunFolder
from recap.metrics.predictions import read_predictions
from recap.reports.laterality import study_sides
from tests.tiny import set_options, tiny_options

pytestmark = pytest.mark.usefixtures("without_controls")

BRIEF = ["stage2.epochs=1", "generation.samples=0", "generation.beams=1"]


def contents(folder, pattern="*"):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob(pattern) if path.is_file()}


@pytest.fixture
def copy(tiny_run, tmp_path):
    return shutil.copytree(tiny_run, tmp_path / "copy")


def test_a_run_leaves_a_model_predictions_and_signed_metrics(tiny_run):
    metrics = json.loads((tiny_run / "test" / "metrics.json").read_text())
    assert {"bleu_4", "meteor", "rouge_l", "cider", "ce_macro_f1", "tem_f1", "distinct_reports"} <= metrics.keys()
    assert "phantom-v1" in metrics["signature"] and "Pleural Effusion" in metrics["signature"]
    assert metrics["stage1"]["per_finding"].keys() == metrics["per_finding"].keys()
    assert {path.suffix for path in contents(tiny_run / "model")} == {".json", ".safetensors", ".md"}
    assert not (tiny_run / "checkpoints").exists() and not (tiny_run / "curves").exists()
    history = RunFolder(tiny_run).record("stage2").results["history"]
    assert history[-1]["train"]["nll"] < 0.8 * history[0]["train"]["nll"]


def test_finished_steps_are_skipped(cli, phantom_corpus, copy):
    before = contents(copy)
    outcome = cli("run", phantom_corpus, *tiny_options(), "--out", copy)
    assert (outcome.status, outcome.err.count("already done")) == (0, 4)
    assert contents(copy) == before


def test_changed_settings_are_named_and_training_is_kept_until_redo(cli, phantom_corpus, copy):
    before, options = contents(copy), tiny_options("stage2.epochs=1")
    outcome = cli("run", phantom_corpus, *options, "--out", copy)
    assert outcome.status == 2 and "stage2.epochs was 4 and is now 1" in outcome.err
    assert contents(copy) == before

    outcome = cli("run", phantom_corpus, *options, "--out", copy, "--redo")
    assert outcome.status == 0 and "Stage 1: already done" in outcome.err
    assert len(RunFolder(copy).record("stage2").results["history"]) == 1
    assert (copy / "test" / "predictions.csv").read_bytes() != before[RunFolder(copy).predictions.relative_to(copy)]


def test_changed_decoding_drafts_again_without_training(cli, phantom_corpus, copy):
    model = contents(copy / "model")
    outcome = cli("run", phantom_corpus, *tiny_options("generation.beams=1"), "--out", copy)
    assert outcome.status == 0 and "generation.beams was 4 and is now 1" in outcome.err
    assert contents(copy / "model") == model
    assert RunFolder(copy).record("generate").inputs["generation.beams"] == 1


def test_an_interrupted_run_resumes_to_the_same_weights_and_drafts(cli, monkeypatch, phantom_corpus, tmp_path):
    options = tiny_options("stage2.dropout=0.1", "stage1.checkpoint_seconds=0", "stage2.checkpoint_seconds=0")
    assert cli("run", phantom_corpus, *options, "--out", tmp_path / "alone").status == 0
    step, stops = Trainer.step, {("Stage 1", 4), ("Stage 2", 15)}

    def interrupted(trainer, batch):
        if (here := (trainer.task.name, trainer.state.step)) in stops:
            stops.remove(here)
            raise KeyboardInterrupt
        return step(trainer, batch)

    monkeypatch.setattr(Trainer, "step", interrupted)
    outcomes = [cli("run", phantom_corpus, *options, "--out", tmp_path / "resumed") for _ in range(3)]
    assert [outcome.status for outcome in outcomes] == [130, 130, 0]
    assert "Stage 1: resuming at step 4" in outcomes[1].err and "Stage 2: resuming at step 15" in outcomes[2].err
    for part in ("model", "test"):
        assert contents(tmp_path / "resumed" / part) == contents(tmp_path / "alone" / part)


def test_the_stages_one_by_one_or_borrowed_give_the_same_model(cli, phantom_corpus, tiny_run, tmp_path):
    outcome = cli("stage2", phantom_corpus, *tiny_options(), "--out", tmp_path / "b")
    assert outcome.status == 2 and "recap stage1" in outcome.err
    assert cli("stage1", phantom_corpus, *tiny_options(), "--out", tmp_path / "a").status == 0
    assert (
        cli("stage2", phantom_corpus, *tiny_options(), "--stage1", tmp_path / "a", "--out", tmp_path / "b").status == 0
    )
    unscored, scored = (contents(run / "model") for run in (tmp_path / "b", tiny_run))
    assert [str(path) for path in scored | unscored if scored.get(path) != unscored.get(path)] == ["README.md"]


@pytest.mark.parametrize("ablation", ["no_prr", "no_pro", "no_obs", "no_op"])
def test_ablations_train_save_and_draft(cli, phantom_corpus, tmp_path, ablation):
    options = tiny_options(f"ablation={ablation}", "stage2.epochs=1")
    outcome = cli("run", phantom_corpus, *options, "--limit", 6, "--out", tmp_path)
    assert outcome.status == 0 and outcome.out.startswith("TRIAL")
    assert (tmp_path / "stage1").exists() == (ablation in ("no_prr", "no_pro"))
    assert (tmp_path / "model" / "graph.json").exists() == (ablation == "no_pro")
    assert len(read_predictions(tmp_path / "test" / "predictions.csv")) == 6


def test_a_frozen_encoder_is_stored_once_and_its_features_are_shared(cli, phantom_corpus, tmp_path):
    corpus = shutil.copytree(phantom_corpus, tmp_path / "corpus", ignore=shutil.ignore_patterns("cache"))
    options = tiny_options("stage1.tune_encoder=false", "stage2.tune_encoder=false", "precision=fast", *BRIEF)
    assert cli("run", corpus, *options, "--out", tmp_path / "run").status == 0
    mirrored, plain = sorted(len(keys.read_text().splitlines()) for keys in corpus.glob("cache/*/keys.txt"))
    assert plain == len(list(corpus.glob("images/**/*.png")))
    assert mirrored == sum(bool(study_sides(study)) for study in load_corpus(corpus).split("train"))
    assert len(list(tmp_path.glob("run/model/*/encoder"))) == 1


def test_two_commands_cannot_write_one_run(cli, phantom_corpus, tmp_path):
    with RunFolder(tmp_path).locked():
        outcome = cli("run", phantom_corpus, *tiny_options(), "--out", tmp_path)
    assert outcome.status == 2 and "Another command" in outcome.err


@pytest.mark.parametrize("damage", ["missing", "corrupt"])
def test_a_bad_image_is_named(cli, phantom_corpus, tmp_path, damage):
    corpus = shutil.copytree(phantom_corpus, tmp_path / "corpus", ignore=shutil.ignore_patterns("cache"))
    image = min(corpus.glob("images/**/*.png"))
    image.unlink() if damage == "missing" else image.write_bytes(image.read_bytes()[:300])
    outcome = cli("run", corpus, *tiny_options(), "--out", tmp_path / "run")
    assert outcome.status == 2 and image.name in outcome.err.splitlines()[-1]


def test_the_demo_shows_a_follow_up(cli, tmp_path):
    outcome = cli("demo", "--patients", 60, *set_options(*BRIEF), "--out", tmp_path)
    assert outcome.status == 0
    assert all(title in outcome.out for title in ("Synthetic", "Prior report:", "Draft:", "Reference:", "unverified"))
    outcome = cli("demo", "--patients", 40, *set_options(*BRIEF), "--out", tmp_path)
    assert outcome.status == 2 and "60 patients" in outcome.err


def test_a_trials_stage1_cannot_pass_into_a_full_run(cli, phantom_corpus, tmp_path):
    assert cli("stage1", phantom_corpus, *tiny_options(), "--limit", 8, "--out", tmp_path / "trial").status == 0
    outcome = cli("run", phantom_corpus, *tiny_options(), "--stage1", tmp_path / "trial", "--out", tmp_path / "full")
    assert outcome.status == 2 and "limit was 8" in outcome.err


def test_a_newer_labeller_scores_again(cli, monkeypatch, phantom_corpus, copy):
    monkeypatch.setattr("recap.reports.labellers.RuleLabeller.name", "rules-v99")
    assert "Scoring runs again: labeller" in cli("run", phantom_corpus, *tiny_options(), "--out", copy).err
    assert "rules-v99" in json.loads((copy / "test" / "metrics.json").read_text())["signature"]


def test_a_trials_drafts_are_scored_only_when_asked(cli, phantom_corpus, tiny_run, tmp_path):
    assert cli("generate", tiny_run, phantom_corpus, "--limit", 3, "--out", tmp_path / "p.csv").status == 0
    command = ["score", tmp_path / "p.csv", "--corpus", phantom_corpus]
    assert "--partial" in cli(*command).err
    assert "studies:partial,3/" in cli(*command, "--partial").out
