"""A step is done again exactly when the content of what it reads changes."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image, ImageOps

from recap.core.studies.store import load_corpus, save_corpus
from recap.experiments.runs.folder import RunFolder
from tests.conftest import run_recap
from tests.tiny import tiny_options

QUICK = ["limit=4", "stage1.max_steps=1", "stage2.max_steps=1", "max_length=8", "generation.samples=0"]


@pytest.fixture(scope="module")
def options(tiny_run):
    """With one frozen encoder, Stage 2's weights do not depend on which Stage 1 there is."""
    frozen = [f"encoder.name={tiny_run / 'stage1' / 'encoder'}", "stage1.tune_encoder=false"]
    return lambda *more: tiny_options(*QUICK, *frozen, *more)


@pytest.fixture(scope="module")
def finished(phantom_corpus, options, tmp_path_factory):
    """Its images are not compressed, so their size does not depend on their pixels."""
    folder, corpus = tmp_path_factory.mktemp("inputs"), load_corpus(phantom_corpus)
    patients = {study.patient_id for split in ("train", "val", "test") for study in corpus.split(split)[:4]}
    (folder / "corpus").mkdir()
    studies = []
    for study in (study for study in corpus.studies if study.patient_id in patients):
        Image.open(study.image).save(path := folder / "corpus" / f"{study.id}.png", compress_level=0)
        studies.append(replace(study, images=(replace(study.images[0], path=str(path)),)))
    save_corpus(replace(corpus, studies=studies), folder / "corpus")
    run_recap("run", folder / "corpus", *options(), "--out", folder / "run")
    return folder


@pytest.fixture
def copy(finished, tmp_path):
    shutil.copytree(finished, tmp_path, dirs_exist_ok=True)
    return tmp_path / "corpus", RunFolder(tmp_path / "run")


def written(run):
    return {path.stem: (path.stat().st_ino, path.stat().st_mtime_ns) for path in run.path.glob("steps/*.json")}


def redone(run, before):
    return {step for step, stamp in written(run).items() if stamp != before[step]}


def invert(path):
    size = Path(path).stat().st_size
    ImageOps.invert(Image.open(path)).save(path, compress_level=0)
    assert Path(path).stat().st_size == size


def test_another_stage1_alone_redoes_predictions_metrics_and_controls(cli, copy, options, tmp_path):
    corpus, run = copy
    weights = run.model / "stage2" / "network.safetensors"
    before, stage2 = written(run), weights.read_bytes()
    results = (run.predictions, run.metrics, run.control("shuffled").predictions)
    for path in results:
        os.utime(path, (0, 0))
    assert cli("stage1", corpus, *options("seed=1"), "--out", tmp_path / "other").status == 0
    assert cli("run", corpus, *options(), "--stage1", tmp_path / "other", "--redo", "--out", run.path).status == 0
    assert weights.read_bytes() == stage2
    assert {"generate", "score", "draft-nearest", "draft-shuffled", "draft-oracle"} <= redone(run, before)
    assert not {"graph", "draft-constant", "score-constant"} & redone(run, before)
    assert all(path.stat().st_mtime for path in results)


@pytest.mark.usefixtures("without_controls")
def test_other_pixels_of_the_same_size_redo_what_reads_them_and_no_more(cli, copy, options):
    corpus, run = copy
    command, before = ["run", corpus, *options(), "--out", run.path], written(run)
    invert(load_corpus(corpus).split("test")[0].image)
    assert cli(*command).status == 0
    assert {"generate", "score"} <= redone(run, before) and not {"stage1", "stage2"} & redone(run, before)

    invert(load_corpus(corpus).split("train")[0].image)
    refused = cli(*command)
    assert refused.status == 2 and "the train images' content was" in refused.err
    assert cli(*command, "--redo").status == 0
    assert {"stage1", "stage2"} <= redone(run, before) and "graph" not in redone(run, before)


def test_a_model_holds_no_local_path_and_still_drafts_when_moved(cli, finished, tiny_run, tmp_path):
    model = shutil.copytree(finished / "run" / "model", tmp_path / "model")
    for path in filter(Path.is_file, model.rglob("*")):
        assert tiny_run.parent.name.encode() not in path.read_bytes(), path
    assert cli("generate", model, finished / "corpus", "--limit", 1, "--out", tmp_path / "drafts.csv").status == 0


@pytest.mark.usefixtures("without_controls")
def test_training_again_keeps_the_users_files_and_additions_to_the_card(cli, copy, options):
    corpus, run = copy
    (run.model / ".git").mkdir()
    (run.model / ".git" / "HEAD").write_text("ref: main")
    card = run.model / "README.md"
    mine = {"language: en\n": "license: mit\n", "## Scores\n": "We also tested it.\n", "## Limits\n": "- Ours.\n"}
    text = card.read_text() + "\n## Contact\n\nThe imaging lab.\n"
    for line, added in mine.items():
        text = text.replace(line, line + added)
    card.write_text(text)
    for changes in (["protocol=hcllm"], ["protocol=r2gen", "stage2.max_steps=2"]):
        assert cli("run", corpus, *options(*changes), "--redo", "--out", run.path).status == 0
        now = card.read_text()
        assert all(line + added in now for line, added in mine.items()) and now.endswith("The imaging lab.\n")
        assert now.count("protocol:") == now.count(changes[0].replace("=", ":")) == now.count("| BLEU-4 |") == 1
        assert len(now.splitlines()) == len(text.splitlines())
    assert (run.model / ".git" / "HEAD").read_text() == "ref: main"


def test_edited_predictions_are_not_drafted_over(cli, copy, options):
    corpus, run = copy
    run.predictions.write_text(edited := run.predictions.read_text().replace("\n", ",\n"))
    outcome = cli("run", corpus, *options("generation.beams=1"), "--out", run.path)
    assert outcome.status == 2 and "predictions.csv has changed" in outcome.err
    assert run.predictions.read_text() == edited


def test_a_damaged_stage1_is_named_and_redo_trains_it_again(cli, copy, options):
    corpus, run = copy
    heads, command = run.stage1 / "heads.safetensors", ["stage1", corpus, *options(), "--out", run.path]
    sound = heads.read_bytes()
    heads.write_bytes(sound[:-1] + bytes([sound[-1] ^ 1]))
    outcome = cli(*command)
    assert outcome.status == 2 and "heads.safetensors is damaged" in outcome.err
    assert cli(*command, "--redo").status == 0 and heads.read_bytes() == sound


@pytest.mark.parametrize(
    "name", ["run.json", "graph.json", "stage1/a", "model/README.md", "checkpoints/stage2/a", "test/metrics.json"]
)
def test_a_users_file_where_a_run_writes_is_refused_before_any_training(cli, finished, options, tmp_path, name):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text("{}")
    outcome = cli("run", finished / "corpus", *options(), "--redo", "--out", tmp_path)
    assert outcome.status == 2 and str(tmp_path / name.split("/")[0]) in outcome.err and "--overwrite" in outcome.err
    assert (tmp_path / name).read_text() == "{}" and not (tmp_path / "steps").exists()


def test_all_of_a_run_is_private(finished):
    assert {path.stat().st_mode & 0o077 for path in (finished / "run", *(finished / "run").rglob("*"))} == {0}


@pytest.mark.usefixtures("without_controls")
def test_a_split_that_has_a_training_image_in_test_does_not_look_clean(cli, copy, options):
    corpus, run = copy
    studies = load_corpus(corpus)
    shutil.copyfile(studies.split("train")[0].image, studies.split("test")[0].image)
    outcome = cli("run", corpus, *options(), "--out", run.path)
    assert outcome.status == 0 and "NOT A CLEAN TEST" in outcome.out
    assert "Not a clean test" in (run.model / "README.md").read_text()
