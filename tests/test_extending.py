"""Runs the examples of docs/extending.md, and trains on encoders of other shapes."""

import csv
import io
import json
import re
from dataclasses import replace
from pathlib import Path

import pytest
import transformers as hf

from recap import Pipeline, RecapError, score
from recap.core.settings.loading import load_settings
from recap.core.studies.store import load_corpus, save_corpus
from recap.core.studies.study import StudyImage, View
from recap.experiments.runs.recap_run import RecapRun
from recap.metrics.predictions import read_predictions
from tests.tiny import TINY, tiny_options

PAGE = (Path(__file__).parents[1] / "docs" / "extending.md").read_text()
ENCODER, LOSS = re.findall(r"--set (\S+=my_\S+)", PAGE)
BRIEF = (
    "limit=6",
    "stage1.max_steps=2",
    "stage2.max_steps=2",
    "max_length=12",
    "stage1.chance_test=false",
    "stage1.folds=1",
)


@pytest.fixture
def own_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for code, name in re.findall(r"```python\n(# (\S+)\n.*?)```", PAGE, re.DOTALL):
        Path(name).write_text(code)


def test_an_own_metric_reaches_a_latex_table_with_its_interval(cli, tiny_run, phantom_corpus, own_files):
    (metric,) = re.findall(r"--metric (\S+)", PAGE)
    drafts = {row.id: row.hypothesis for row in read_predictions(tiny_run / "test" / "predictions.csv")}
    scores = score(drafts, corpus=phantom_corpus, metrics=[metric], meteor=False)
    latex = cli("table", tiny_run, "--metric", metric, "--format", "latex").out.splitlines()
    head = next(number for number, line in enumerate(latex) if line.endswith(r"& word\_overlap \\"))
    assert latex[head + 2].endswith(rf"& {scores['word_overlap']:.3f} \\")
    assert "{:.3f}, {:.3f}".format(*scores.intervals["word_overlap"]) in latex[head + 3].split("&")[-1]
    cells = csv.DictReader(io.StringIO(cli("table", tiny_run, "--metric", metric, "--format", "csv").out))
    ceiling, gap = (each for each in cells if each["column"] == "word_overlap" and "ceiling" in each["row"])
    assert (float(ceiling["value"]), float(gap["value"])) == pytest.approx((1, 1 - scores["word_overlap"]), abs=1e-6)
    assert float(gap["p_value"]) < 0.05


def test_an_own_encoder_trains_and_runs_only_when_trusted(cli, phantom_corpus, own_files):
    options = tiny_options(*BRIEF, ENCODER, "encoder.image_size=own")
    assert cli("stage1", phantom_corpus, *options, "--out", "run").status == 0
    assert cli("stage2", phantom_corpus, *options, "--out", "run").status == 0
    source = Path("my_encoder.py")
    source.write_text(source.read_text() + "\nopen('ran', 'w').close()\n")

    image = load_corpus(phantom_corpus).studies[0].image
    with pytest.raises(RecapError, match="would run the Python code my_encoder:SmallConvolutions"):
        Pipeline.from_pretrained("run")
    assert "--trust-code" in cli("generate", "run", phantom_corpus, "--out", "drafts.csv").err
    assert (
        "runs Python code" in cli("stage2", phantom_corpus, *tiny_options(*BRIEF), "--stage1", "run", "--out", "b").err
    )
    assert "the file of encoder.name was" in cli("stage1", phantom_corpus, *options, "--out", "run").err
    assert not Path("ran").exists()
    draft = Pipeline.from_pretrained("run", trust_code=True).report(image, explain=True)
    assert Path("ran").exists() and len(draft.explanation.heat_maps["Edema"]) == 8


def test_an_extra_loss_and_the_constraints_are_logged_and_leave_no_trace(cli, phantom_corpus, tiny_run, own_files):
    weights = [f"stage2.constraints.{name}=1" for name in ("similarity", "contrastive", "structural")]
    options = tiny_options("stage2.max_steps=12", "stage2.validate_every=9", LOSS, *weights)
    outcome = cli("stage2", phantom_corpus, *options, "--stage1", tiny_run, "--out", "run")
    assert re.search(r"contrastive [\d.]+, structural [\d.]+, extra [\d.]+", outcome.err)
    first, *_, last = (
        epoch["train"] for epoch in json.loads(Path("run/steps/stage2.json").read_text())["results"]["history"]
    )
    assert all(0 < last[name] < first[name] for name in ("extra", "contrastive", "structural", "similarity"))
    Path("my_loss.py").unlink()
    assert Pipeline.from_pretrained("run").report(load_corpus(phantom_corpus).studies[0].image).raw_report


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("stage2.extra_loss=absent:Loss", "neither in"),
        ("stage2.extra_loss=my_loss:Other", "no torch.nn.Module named Other"),
        ("stage2.extra_loss=my_loss", "Write module:Class"),
        ("stage2.extra_loss=scalar.py:FindingsFromReport", "one loss a study"),
    ],
)
def test_a_wrong_extension_is_named(cli, phantom_corpus, tiny_run, own_files, setting, message):
    Path("scalar.py").write_text(Path("my_loss.py").read_text().replace(".mean(dim=1)", ".mean()"))
    outcome = cli("stage2", phantom_corpus, *tiny_options(setting), "--stage1", tiny_run, "--out", "run")
    assert outcome.status == 2 and message in outcome.err


NARROW = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
STAND_INS = {
    # RAD-DINO's layout: 37 patches a side and a class token. Two views of 22 × 22 + 1 fit beside the text.
    "1,370 tokens": (hf.Dinov2Config(**NARROW, image_size=518, patch_size=14), 37, 485),
    "no class token": (
        hf.SwinConfig(image_size=32, embed_dim=8, depths=[1, 1], num_heads=[1, 2], window_size=2),
        4,
        17,
    ),
}


@pytest.mark.parametrize("name", STAND_INS)
def test_a_stand_in_with_two_views_trains_and_generates(name, phantom_corpus, tmp_path):
    config, side, tokens = STAND_INS[name]
    hf.AutoModel.from_config(config).save_pretrained(tmp_path / "encoder")
    corpus = load_corpus(phantom_corpus)
    studies = [
        replace(
            study, images=(*study.images, StudyImage(corpus.studies[row - 5].image, View.LATERAL))[: 2 - (row == 1)]
        )
        for row, study in enumerate(corpus.studies)
    ]
    save_corpus(replace(corpus, studies=studies), tmp_path / "corpus")
    small = [each for each in TINY if each.startswith(("stage2.", "graph.")) and "positions" not in each]
    own = [f"encoder.name={tmp_path / 'encoder'}", "encoder.token_grid=null", "generation.samples=2", "limit=3"]
    run = RecapRun(tmp_path / "corpus", load_settings("best", [*small, *BRIEF, *own]), tmp_path / "run")
    with run.folder.locked():
        run.stage1()
        run.stage2()

    pipeline = Pipeline.from_pretrained(tmp_path / "run")
    encoder = pipeline._model.generator.encoder
    assert (encoder.patch_grid, encoder.token_count) == (side, tokens)
    both, frontal = (pipeline.report(studies[0].image, lateral=view) for view in (studies[0].lateral, None))
    assert both.raw_report and both.observations != frontal.observations
