from pathlib import Path

import pytest

from recap.core.errors import RecapError
from recap.models.hub import locate_model, model_name


@pytest.fixture
def asked(tmp_path, monkeypatch):
    """What a hub was asked for that has a model of every name but lab/absent."""
    (snapshot := tmp_path / "snapshot").mkdir()
    (snapshot / "settings.json").touch()
    requests = set()

    def probe(repository, name, revision):
        requests.add((repository, revision))
        if repository == "lab/absent":
            raise ConnectionError
        return revision

    def download(repository, *, revision, local_files_only, **_):
        requests.add((repository, revision))
        if local_files_only:
            raise FileNotFoundError
        return snapshot

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("recap.core.pretrained._commit", probe)
    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    return requests


@pytest.mark.parametrize("path", ["runs/demo", Path("runs/demo"), "runs/demo@v2", "google/model", "runs/demo/model"])
def test_a_mistyped_path_is_never_a_download(asked, path):
    with pytest.raises(RecapError, match=r"does not exist\. Check the path"):
        locate_model(path)
    assert not asked


@pytest.mark.parametrize("kind", [str, Path])
def test_a_model_on_the_hub_is_spelt_out(asked, tmp_path, kind):
    assert locate_model(kind("hf://lab/model@v2")) == tmp_path / "snapshot" and asked == {("lab/model", "v2")}
    assert model_name(str(kind("hf://lab/model@v2"))) == "lab/model@v2"
    with pytest.raises(RecapError, match="no recap model named lab/absent"):
        locate_model(kind("hf://lab/absent"))
    with pytest.raises(RecapError, match="Write hf://OWNER/NAME"):
        locate_model(kind("hf://model"))
