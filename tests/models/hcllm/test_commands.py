import json
import shutil
import sys

import httpx
import huggingface_hub
import pytest
from huggingface_hub.errors import GatedRepoError

from recap import Pipeline, RecapError
from recap.core.training.loop import Trainer
from recap.metrics.predictions import read_predictions
from recap.models.hcllm.base_models import PinnedModel, fetch, fetch_pinned

CONTROLS = {"constant", "prior", "reference", "shuffled"}


@pytest.fixture(scope="module")
def follow_up(corpus):
    study = next(study for study in corpus.split("test")[:12] if study.prior_id)
    return study, corpus.prior_of(study)


def drafts(path):
    return {row.id: row.hypothesis for row in read_predictions(path)}


def test_generate_and_pipeline_repeat_the_runs_drafts(cli, hcllm_run, phantom_corpus, follow_up, tmp_path):
    expected, (study, prior) = drafts(hcllm_run / "test" / "predictions.csv"), follow_up
    command = ["generate", hcllm_run, phantom_corpus, "--limit", 12, "--out", tmp_path / "drafts.csv"]
    assert cli(*command).status == 0
    assert drafts(tmp_path / "drafts.csv") == expected
    pipeline = Pipeline.from_pretrained(hcllm_run)
    draft = pipeline.report(study.image, prior_report=prior.report)
    assert (draft.raw_report, draft.follow_up, draft.observations) == (expected[study.id], True, ())

    assert cli(*command, "--set", "generation.history=false").status == 0
    assert drafts(tmp_path / "drafts.csv")[study.id] == pipeline.report(study.image).raw_report != draft.raw_report
    assert {path.name for path in (hcllm_run / "controls").iterdir()} == CONTROLS


def test_what_is_absent_ignored_or_cut_is_said(cli, hcllm_run, follow_up, tmp_path):
    pipeline, (study, prior) = Pipeline.from_pretrained(hcllm_run), follow_up
    draft = pipeline.report(study.image, prior_image=prior.image, prior_report=prior.report * 9, explain=True)
    for words in ("ignores the prior image", "reads its first 80", "no observations, graph or heat maps"):
        assert words in " ".join(draft.warnings)
    assert not pipeline.report(study.image, prior_image=prior.image).follow_up
    with pytest.raises(RecapError, match="no observations"):
        pipeline.report(study.image, observations={"Edema": "positive"})
    assert cli("report", hcllm_run, study.image, "--format", "html", "--out", tmp_path / "page.html").status == 0
    assert "This draft has no graph" in (tmp_path / "page.html").read_text()


@pytest.mark.usefixtures("without_controls")
def test_a_resumed_training_ends_where_an_uninterrupted_one_does(
    cli, hcllm_run, phantom_corpus, options, tmp_path, monkeypatch
):
    command, step = ["run", phantom_corpus, *options("training.checkpoint_seconds=0"), "--out", tmp_path], Trainer.step

    def interrupted(trainer, batch):
        if trainer.state.step == 1:
            raise MemoryError
        return step(trainer, batch)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "step", interrupted)
        assert cli(*command).status == 2
    assert "resuming at step 1" in cli(*command).err
    one, other = ((run / "model" / "trained.safetensors").read_bytes() for run in (tmp_path, hcllm_run))
    assert one == other


def test_a_trained_model_is_not_replaced_unasked(cli, hcllm_run, phantom_corpus, options):
    other_inputs = cli("run", phantom_corpus, *options("inputs=both"), "--out", hcllm_run)
    assert other_inputs.status == 2 and "inputs was prior_report and is now both" in other_inputs.err
    other_kind = cli("run", phantom_corpus, "--preset", "demo", "--out", hcllm_run, "--redo")
    assert other_kind.status == 2 and "of the kind hcllm" in other_kind.err


def test_without_the_extra_the_message_says_what_to_install(cli, hcllm_run, follow_up, monkeypatch):
    monkeypatch.setitem(sys.modules, "peft", None)
    for name in [name for name in sys.modules if name.startswith("recap.models.hcllm")]:
        monkeypatch.delitem(sys.modules, name)
    outcome = cli("report", hcllm_run, follow_up[0].image)
    assert outcome.status == 2 and "pip install '.[llm]'" in outcome.err


def test_without_access_the_message_says_what_to_request(cli, phantom_corpus, tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise GatedRepoError("401", response=httpx.Response(401, request=httpx.Request("GET", "https://hub.invalid")))

    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", refuse)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)
    outcome = cli("run", phantom_corpus, "--preset", "hcllm-paper", "--out", tmp_path)
    assert outcome.status == 2
    assert "Request access at https://huggingface.co/meta-llama/Llama-2-7b-chat-hf" in outcome.err


def test_a_hub_model_is_pinned_to_its_commit(stand_ins, tmp_path, monkeypatch):
    def download(name, revision, **_):
        return shutil.copytree(stand_ins / "llama", tmp_path / (revision or "latest-commit"))

    monkeypatch.setattr("recap.core.pretrained._commit", lambda _, __, revision: revision)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    assert fetch("hf://invented/model")[0] == PinnedModel("invented/model", "latest-commit")
    pinned = PinnedModel("invented/model", "older-commit")
    assert fetch_pinned(pinned, model=tmp_path, stated="invented/model") == tmp_path / "older-commit"
    with pytest.raises(RecapError, match="Check the path"):
        fetch("models/mistyped")


def test_a_model_names_no_local_folder_and_still_finds_its_base_models(hcllm_run, stand_ins, tmp_path):
    model = shutil.copytree(hcllm_run / "model", tmp_path / "model")
    assert [path.name for path in model.iterdir() if str(stand_ins).encode() in path.read_bytes()] == []
    assert Pipeline.from_pretrained(model).capabilities.priors == 1


def test_a_base_model_that_moved_or_changed_is_noticed(hcllm_run, stand_ins, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "another machine"))
    model = shutil.copytree(hcllm_run / "model", tmp_path / "model")
    shutil.copytree(stand_ins / "swin", tmp_path / "swin")
    with pytest.raises(RecapError, match="If it has moved"):
        Pipeline.from_pretrained(model)
    stored = json.loads((model / "base_models.json").read_text())
    stored["language_model"]["name"] = str(tmp_path / "moved")
    (model / "base_models.json").write_text(json.dumps(stored))
    weights = shutil.copytree(stand_ins / "llama", tmp_path / "moved") / "model.safetensors"
    assert Pipeline.from_pretrained(model).capabilities.priors == 1
    weights.write_bytes(weights.read_bytes()[:-4] + b"1234")
    with pytest.raises(RecapError, match="not those that this model was trained with"):
        Pipeline.from_pretrained(model)


def test_an_encoder_is_no_language_model(build, stand_ins):
    with pytest.raises(RecapError, match="must be a causal language model"):
        build(f"language_model.name={stand_ins / 'swin'}")
