import json
import shutil

import pytest

from recap.core.studies.store import load_corpus
from recap.experiments.runs.reproduce import validation_perplexity
from recap.models.importing.original import import_original
from tests.conftest import run_recap_twice_at_once
from tests.invented.chexbert import write_checkpoint
from tests.invented.mimic import write_download

pytestmark = pytest.mark.usefixtures("without_controls")

SMALL = {
    **{f"stage{number}.epochs": 1 for number in (1, 2)},
    **{f"stage2.{part}_layers": 1 for part in ("encoder", "decoder", "graph")},
    "stage2.width": 16,
    "stage2.feed_forward_width": 16,
    "encoder.image_size": 32,
    "max_length": 12,
    "generation.beams": 1,
    "min_count": 2,
    "graph.min_word_count": 2,
    "graph.min_spatial_count": 2,
    "precision": "fp32",
}


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def download(tmp_path_factory):
    return write_download(tmp_path_factory.mktemp("physionet"), studies=40)


@pytest.fixture(scope="module")
def command(download):
    labeller = f"chexbert:{write_checkpoint(download.folder / 'chexbert')}"
    return ["reproduce", download.release, "--scene-graphs", download.write_scene_graphs(), "--labeller", labeller]


def test_from_raw_files_to_scores(cli, command, download, tmp_path):
    from transformers import ViTConfig, ViTModel

    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    ViTModel(ViTConfig(image_size=32, **sizes)).save_pretrained(tmp_path / "vit")
    settings = [f"--set={key}={value}" for key, value in {**SMALL, "encoder.name": tmp_path / "vit"}.items()]
    run = tmp_path / "run"
    arguments = [*command, "--radgraph", download.write_radgraph(), "--out", run, *settings]
    first = cli(*arguments)
    assert first.status == 0, first.err

    corpus, saved = load_corpus(run / "corpus"), json.loads((run / "test/reproduction.json").read_text())
    assert len(corpus.studies) == sum(len(visit.views) for visit in download.visits if visit.findings)
    assert (corpus.provenance.entities, corpus.provenance.progressions) == ("radgraph", "imagenome")
    for field in ("protocol:recap", "unit:image", "sections:findings", "priors:imagenome", "draft_labeller:chexbert-"):
        assert field in saved["signature"]
    assert "reference_labeller:chexbert-" in saved["signature"]
    assert saved["scores"]["meteor"] is not None
    assert (run / "test/reproduction.txt").read_text() == first.out
    for phrase in ("RECAP (published)     0.429", "a stand-in", "built-in labeller", "encoder.name is", "270,790"):
        assert phrase in first.out

    written = (run / "corpus/studies.parquet").stat().st_mtime_ns
    again = cli(*arguments)
    assert (again.out, (run / "corpus/studies.parquet").stat().st_mtime_ns) == (first.out, written)
    assert "Stage 2: already done" in again.err
    changed = cli(*arguments, "--scene-graphs", download.write_scene_graphs(zipped=False))
    assert (changed.status, "was prepared otherwise: scene_graphs" in changed.err) == (2, True)


def test_all_that_is_missing_is_listed_at_once(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    (tmp_path / "empty").mkdir()
    outcome = cli(
        "reproduce", tmp_path / "empty", "--out", tmp_path / "run", "--labeller", f"chexbert:{tmp_path}/no.pth"
    )
    assert outcome.status == 2
    for phrase in ("metadata.csv.gz", "no images", "reports.zip", "--scene-graphs", "--radgraph", "no.pth", "Java"):
        assert phrase in outcome.err
    assert not (tmp_path / "run").exists()


def test_the_built_in_labeller_is_no_fall_back(cli, command, download, tmp_path):
    outcome = cli(*command, "--radgraph", download.write_radgraph(), "--out", tmp_path / "run", "--labeller", "rules")
    assert (outcome.status, "labels with CheXbert" in outcome.err) == (2, True)


def test_a_checkpoint_is_imported_and_scored(cli, command, shared, tmp_path):
    arguments = [*command, "--checkpoint", shared / "parity", "--set", "generation.beams=1", "--out", tmp_path / "run"]
    outcome = cli(*arguments)
    assert outcome.status == 0, outcome.err
    perplexity = json.loads((tmp_path / "run/test/reproduction.json").read_text())["validation_perplexity"]
    assert f"Validation perplexity: {perplexity:.2f}" in outcome.out
    assert not (tmp_path / "run/steps/stage2.json").exists()
    assert "Drafting: already done" in cli(*arguments).err


def test_the_abn_preset_reads_mimic_abn_and_two_processes_share_the_run(command, download, tmp_path):
    settings = [f"--set={key}={value}" for key, value in {**SMALL, "encoder.name": "scratch"}.items()]
    sources = [download.write_abn(), *command[2:], "--radgraph", download.write_radgraph()]
    printed = run_recap_twice_at_once(
        "reproduce", *sources, "--preset", "paper-mimic-abn", "--out", tmp_path / "run", *settings
    )
    assert load_corpus(tmp_path / "run/corpus").provenance.format == "mimic-abn"
    assert "RECAP (published)     0.321" in printed
    assert (tmp_path / "run/test/reproduction.txt").read_text() == printed


def test_a_shifted_vocabulary_raises_perplexity(shared, parity_corpus, tmp_path):
    corpus, model = load_corpus(parity_corpus), import_original(shared / "parity")
    folder = shutil.copytree(shared / "parity", tmp_path / "shifted", ignore=shutil.ignore_patterns("images"))
    # One word less at the front and one more at the back: the size still fits the checkpoint, and the ids do not.
    vocabulary = model.generator.vocabulary
    dropped = next(word for word in vocabulary.words if word.isalpha() and word not in model.generator.graph.nodes)
    report = " ".join([*(word for word in vocabulary.words if word != dropped), "zzz"])
    (folder / "annotation.json").chmod(0o644)
    (folder / "annotation.json").write_text(json.dumps({"train": [{"report": report}] * 10}))
    right, shifted = (validation_perplexity(each, corpus) for each in (model, import_original(folder)))
    assert shifted > 100 > 10 * right
