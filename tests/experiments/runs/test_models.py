"""What a saved model holds, and what it knows of its training."""

import shutil
from dataclasses import replace

import pytest

from recap import Pipeline, phantom
from recap.core.errors import RecapError
from recap.core.settings.loading import load_settings
from recap.core.studies.store import load_corpus, save_corpus
from recap.experiments.runs.recap_run import RecapRun
from recap.metrics.predictions import read_predictions
from tests.tiny import tiny_options

pytestmark = pytest.mark.usefixtures("without_controls")

FAST = ["--set", "generation.samples=0", "--set", "generation.beams=1"]


@pytest.mark.parametrize(
    "name", ["stage2/network.safetensors", "stage1/heads.safetensors", "stage1/encoder/model.safetensors"]
)
def test_weights_with_a_few_zeroed_bytes_are_refused(tiny_run, tmp_path, name):
    model = shutil.copytree(tiny_run / "model", tmp_path / "model")
    sound = (model / name).read_bytes()
    (model / name).write_bytes(sound[:-2000] + bytes(1000) + sound[-1000:])
    with pytest.raises(RecapError, match=f"{name} is damaged"):
        Pipeline.from_pretrained(model)


def test_a_name_that_one_patient_repeats_enters_no_vocabulary_but_the_papers(cli, phantom_corpus, tmp_path):
    corpus = load_corpus(phantom_corpus)
    named = next(study for study in corpus.split("train") if study.prior_id).patient_id
    said = " Zebedee has a small left effusion." * 12
    studies = [replace(each, report=each.report + said * (each.patient_id == named)) for each in corpus.studies]
    save_corpus(replace(corpus, studies=studies), tmp_path / "corpus")
    for compatibility in ("false", "true"):
        out, options = tmp_path / f"{compatibility}.json", tiny_options(f"compatibility={compatibility}")
        assert cli("graph", tmp_path / "corpus", *options, "--out", out).status == 0
        assert ("zebedee" in out.read_text()) == (compatibility == "true")

    assert "zebedee" not in RecapRun(tmp_path / "corpus", load_settings("demo"), tmp_path / "run").vocabulary


@pytest.fixture
def resplit(phantom_corpus, tmp_path):
    """One training patient is now in test, under another id and with other words."""
    corpus = load_corpus(phantom_corpus)
    moved, kept = corpus.split("train")[0].patient_id, corpus.split("test")[0].patient_id
    studies = [
        replace(each, split="test", patient_id="new", report="Clear.") if each.patient_id == moved else each
        for each in corpus.studies
        if each.split != "test" or each.patient_id == kept
    ]
    save_corpus(replace(corpus, studies=studies), tmp_path / "resplit")
    return tmp_path / "resplit"


def test_generate_leaves_out_patients_of_the_models_training(cli, tiny_run, resplit, tmp_path):
    outcome = cli("generate", tiny_run, resplit, *FAST, "--out", tmp_path / "drafts.csv")
    assert outcome.status == 0 and "was trained on. They are left out" in outcome.err
    expected = [study.id for study in load_corpus(resplit).split("test") if study.patient_id != "new"]
    assert [row.id for row in read_predictions(tmp_path / "drafts.csv")] == expected
    assert "--partial" in cli("score", tmp_path / "drafts.csv", "--corpus", resplit).err


def test_init_refuses_to_be_judged_on_patients_of_its_first_training(cli, tiny_run, resplit, tmp_path):
    outcome = cli("stage1", resplit, *tiny_options(), "--init", tiny_run, "--out", tmp_path / "run")
    assert outcome.status == 2 and "was trained on the patients of" in outcome.err


def test_a_patient_is_known_by_content_and_never_by_an_id_alone(phantom_corpus, tiny_run, tmp_path):
    from recap.experiments.runs.leakage import seen_in_training

    phantom.write_corpus(tmp_path / "other", patients=20, seed=11)
    own, other, model = load_corpus(phantom_corpus), load_corpus(tmp_path / "other"), tiny_run / "model"
    assert {study.id for study in own.split("train")} & other.by_id.keys()
    assert seen_in_training(model, other, other.studies, None) == []
    repainted = replace(own, studies=[replace(study, images=other.studies[0].images) for study in own.studies])
    assert seen_in_training(model, repainted, repainted.studies, None) == repainted.split("train")
    assert not any(own.studies[0].patient_id.encode() in path.read_bytes() for path in model.glob("*.*"))
