import json
from dataclasses import replace

import pytest
import torch

from recap import Pipeline
from recap.core.studies.store import load_corpus, save_corpus
from recap.models.recap_model import RecapModel
from stage1 import side_training
from stage1.image_sources import LiveImages
from stage2.data.cases import gold_case
from tests.tiny import tiny_options

pytestmark = pytest.mark.usefixtures("without_controls")

# One step that is too small to move a weight.
STILL = [
    f"{stage}.{name}"
    for stage in ("stage1", "stage2")
    for name in ("max_steps=1", "learning_rate=1e-12", "encoder_learning_rate=1e-12")
] + ["max_length=40"]


@pytest.fixture(scope="module")
def other_site(phantom_corpus, tmp_path_factory):
    """Its reports have a word that sorts early, and so moves the others, and lack one that the model knows."""
    corpus, folder = load_corpus(phantom_corpus), tmp_path_factory.mktemp("site") / "corpus"
    studies = [replace(each, report=each.report.replace("moderate", "abundant")) for each in corpus.studies[:60]]
    save_corpus(replace(corpus, studies=studies), folder)
    return folder


@torch.no_grad()
def test_words_and_nodes_keep_their_weights_by_name(cli, tiny_run, other_site, tmp_path, monkeypatch):
    monkeypatch.setattr(side_training, "_TRAINING", side_training._TRAINING.model_copy(update={"learning_rate": 1e-12}))
    options = [word for each in STILL for word in ("--set", each)]
    for command in ("stage1", "stage2"):
        with torch.enable_grad():
            outcome = cli(command, other_site, "--preset", "demo", *options, "--init", tiny_run, "--out", tmp_path)
        assert outcome.status == 0, outcome.err
    old, new = RecapModel.load(tiny_run), RecapModel.load(tmp_path)
    assert set(new.generator.vocabulary.words) == {*old.generator.vocabulary.words, "abundant"}
    assert {*old.generator.graph.nodes, "abundant"} <= set(new.generator.graph.nodes)
    nodes = [new.generator.graph.nodes.index(node) for node in old.generator.graph.nodes]
    torch.testing.assert_close(
        *(each.generator.network.graph_encoder.nodes.weight[rows] for each, rows in ((new, nodes), (old, ...)))
    )

    corpus = load_corpus(other_site)
    case, text = gold_case(corpus, corpus.studies[0]), "there is a moderate left effusion"
    before, after = (each.generator.read([case], [text], LiveImages(each.generator.encoder))[0] for each in (old, new))
    words = [new.generator.vocabulary.ids[token] for token in old.generator.vocabulary.tokens]
    torch.testing.assert_close(after.vocabulary_logits[..., words], before.vocabulary_logits, atol=1e-4, rtol=1e-4)
    kept, earlier = (each.predictor.state_dict() for each in (new, old))
    torch.testing.assert_close(kept, earlier)
    assert new.predictor.thresholds != old.predictor.thresholds
    assert "Fine-tuned from" in (tmp_path / "model" / "README.md").read_text()

    forgotten = cli("stage1", other_site, *tiny_options(*STILL), "--out", tmp_path)
    assert forgotten.status == 2 and "trained otherwise" in forgotten.err
    assert json.loads((tmp_path / "steps" / "stage2.json").read_text())["inputs"]["--init"] == new.data.started_from


def test_the_initial_model_is_verified_once(cli, tiny_run, other_site, tmp_path, monkeypatch):
    checked = []
    for module in ("experiments.runs.finetuning", "experiments.runs.saved_stage1", "models.registry"):
        monkeypatch.setattr(f"recap.{module}.verify", checked.append)
    options = tiny_options(*STILL, "limit=2", "generation.samples=0")
    assert cli("run", other_site, *options, "--init", tiny_run, "--out", tmp_path).status == 0
    assert checked.count(tiny_run / "model") == 1


def test_an_imported_model_can_be_fine_tuned(cli, shared, other_site, tmp_path):
    assert cli("import", shared / "parity", "--out", tmp_path / "imported").status == 0
    options = ["--limit", "4", "--set", "stage1.max_steps=1", "--set", "stage2.max_steps=1", "--set", "max_length=16"]
    for command in ("stage1", "stage2"):
        outcome = cli(command, other_site, *options, "--init", tmp_path / "imported", "--out", tmp_path / "run")
        assert outcome.status == 0, outcome.err
    assert Pipeline.from_pretrained(tmp_path / "run").report(load_corpus(other_site).studies[0].image).observations


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--set", "stage2.width=48"], "has stage2.width=24, which --init cannot change"),
        (["--preset", "hcllm-cpu"], "Leave --init out"),
        (["--stage1", "."], "not both"),
    ],
)
def test_what_init_cannot_do_is_refused(cli, tiny_run, other_site, tmp_path, options, message):
    outcome = cli("run", other_site, *options, "--init", tiny_run, "--out", tmp_path / "run")
    assert outcome.status == 2 and message in outcome.err
