import json
import sys
from types import SimpleNamespace

import pytest
from huggingface_hub.utils import filter_repo_objects

from recap.core import pretrained
from recap.core.errors import RecapError
from recap.core.pretrained import installed_weights, locate_pretrained, pretrained_file, pretrained_model

NAME = "invented/encoder"
ON_HUB = f"hf://{NAME}"


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    """Out of reach, with an empty cache."""
    state = SimpleNamespace(reachable=False, requests=0, cache=tmp_path / "cache" / "models--invented--encoder")

    def ask(url):
        state.requests += 1
        if not state.reachable:
            raise ConnectionError

    monkeypatch.setattr("huggingface_hub.get_hf_file_metadata", ask)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(state.cache.parent))
    monkeypatch.setattr(sys, "prefix", str(tmp_path / "environment"))
    yield state
    pretrained._commit.cache_clear()


@pytest.fixture
def served(hub, tmp_path, monkeypatch):
    """The hub answers, and has a model of any name with these files."""
    hub.reachable, files = True, ["config.json", "model.safetensors", "pytorch_model.bin", "onnx/model.safetensors"]

    def download(repository, *, allow_patterns, ignore_patterns, local_files_only, revision):
        assert (local_files_only, revision) == (False, "served-commit")
        wanted = filter_repo_objects(files, allow_patterns=allow_patterns, ignore_patterns=ignore_patterns)
        return write(tmp_path / repository, **dict.fromkeys(wanted, ""))

    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda _, name, revision: f"served-commit/{name}")
    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    return files


def write(folder, **files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name.replace("__", ".")).write_text(text)
    return str(folder)


def test_installed_weights_need_no_request(hub):
    folder = write(installed_weights() / NAME, config__json="{}", commit="abc\n")
    assert (locate_pretrained(ON_HUB), pretrained_model(NAME, "abc").commit, hub.requests) == (folder, "abc", 0)
    assert locate_pretrained(NAME) == folder
    with pytest.raises(RecapError, match="at revision def"):
        pretrained_model(NAME, "def")


@pytest.mark.parametrize("weights", ["model.safetensors", "pytorch_model.bin"])
def test_a_hub_that_answers_serves_one_copy_of_the_weights(hub, served, tmp_path, weights):
    if weights != "model.safetensors":
        served.remove("model.safetensors")
    folder = tmp_path / NAME
    assert (locate_pretrained(ON_HUB), locate_pretrained(ON_HUB), hub.requests) == (str(folder), str(folder), 1)
    assert {path.name for path in folder.iterdir()} == {"config.json", weights}


SHARDED = ["config.json", "preprocessor_config.json", "model-1-of-2.safetensors", "model-2-of-2.safetensors"]


@pytest.mark.parametrize("missing", SHARDED)
def test_only_a_whole_download_stands_in_for_the_hub(hub, missing):
    commit = "a" * 40
    listing = {"format_version": 1, "files": {name: {"size": 0, "blob_id": commit} for name in SHARDED}}
    write(hub.cache / "refs", main=commit)
    write(hub.cache / "trees", **{f"{commit}.json": json.dumps(listing)})  # As `snapshot_download` leaves it.
    snapshot = hub.cache / "snapshots" / commit
    write(snapshot, **{name: "" for name in SHARDED if name != missing})
    with pytest.raises(RecapError, match="not on this machine"):
        locate_pretrained(ON_HUB)
    assert write(snapshot, **{missing: ""}) == locate_pretrained(ON_HUB)


def test_a_cached_file_is_used_without_a_request(hub):
    write(hub.cache / "refs", main="abc")
    write(snapshot := hub.cache / "snapshots" / "abc", vocab__txt="")
    assert (pretrained_file(NAME, "vocab.txt", cure="Copy it"), hub.requests) == (snapshot / "vocab.txt", 0)
    with pytest.raises(RecapError, match=rf"other.pth of {NAME} cannot be fetched \(ConnectionError\). Copy it"):
        pretrained_file(NAME, "other.pth", cure="Copy it")


@pytest.mark.parametrize("path", ["/absent/encoder", "weights/dinov2", "dinov2", "weights/google/vit", "hf:///absent"])
def test_a_mistyped_path_is_not_sent_to_the_hub(hub, path):
    hub.reachable = True
    with pytest.raises(RecapError, match="Check the path"):
        locate_pretrained(path)
    assert hub.requests == 0


@pytest.mark.parametrize("name", ["facebook/dinov2-small", "microsoft/rad-dino", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_the_publishers_of_the_presets_need_no_prefix(served, tmp_path, name):
    assert locate_pretrained(name) == str(tmp_path / name)


def test_training_stops_after_one_request_and_names_what_to_copy(cli, hub, phantom_corpus, tmp_path):
    outcome = cli(
        "run", phantom_corpus, "--preset", "cpu", "--set", f"encoder.name={ON_HUB}", "--out", tmp_path / "run"
    )
    assert (outcome.status, hub.requests) == (2, 1)
    assert f"huggingface.co/{NAME} into {installed_weights() / NAME}" in outcome.err
    assert not (tmp_path / "run" / "graph.json").exists()
