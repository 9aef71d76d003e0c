import sys
from types import SimpleNamespace

import pytest

from recap.core import pretrained
from recap.core.errors import RecapError
from recap.core.pretrained import installed_weights, locate_pretrained, offline_copy

NAME = "invented/encoder"
SPELT = f"hf://{NAME}"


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
    pretrained._ask_hub.cache_clear()


def write(folder, **files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name.replace("__", ".")).write_text(text)
    return str(folder)


def test_installed_weights_need_no_request(hub):
    folder = write(installed_weights() / NAME, config__json="{}", commit="abc\n")
    assert (locate_pretrained(SPELT), offline_copy(NAME, "abc").commit, hub.requests) == (folder, "abc", 0)
    assert locate_pretrained(NAME) == folder
    with pytest.raises(RecapError, match="at revision def"):
        offline_copy(NAME, "def")


def test_a_hub_that_answers_serves_the_model(hub):
    hub.reachable = True
    assert (locate_pretrained(SPELT), locate_pretrained(SPELT), hub.requests) == (NAME, NAME, 1)


def test_only_a_whole_download_stands_in_for_the_hub(hub):
    write(hub.cache / "refs", main="abc")
    snapshot = hub.cache / "snapshots" / "abc"
    write(snapshot, config__json="{}", model__safetensors="")
    with pytest.raises(RecapError, match="not on this machine"):
        locate_pretrained(SPELT)
    assert write(snapshot, preprocessor_config__json="{}") == locate_pretrained(SPELT)


@pytest.mark.parametrize("path", ["/absent/encoder", "weights/dinov2", "dinov2", "weights/google/vit", "hf:///absent"])
def test_a_mistyped_path_is_not_sent_to_the_hub(hub, path):
    hub.reachable = True
    with pytest.raises(RecapError, match="Check the path"):
        locate_pretrained(path)
    assert hub.requests == 0


@pytest.mark.parametrize("name", ["facebook/dinov2-small", "microsoft/rad-dino", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_the_publishers_of_the_presets_need_no_prefix(hub, name):
    hub.reachable = True
    assert locate_pretrained(name) == name


def test_training_stops_after_one_request_and_names_what_to_copy(cli, hub, phantom_corpus, tmp_path):
    outcome = cli("run", phantom_corpus, "--preset", "cpu", "--set", f"encoder.name={SPELT}", "--out", tmp_path / "run")
    assert (outcome.status, hub.requests) == (2, 1)
    assert f"huggingface.co/{NAME} into {installed_weights() / NAME}" in outcome.err
    assert not (tmp_path / "run" / "graph.json").exists()
