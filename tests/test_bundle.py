"""The bundle's logic, with stand-ins for pip and the hub. benchmarks/offline.sh tries the real ones."""

import hashlib
import json
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from recap.bundle import gather, install
from recap.core.errors import RecapError
from recap.core.pretrained import installed_weights, pretrained_model

ROOT = Path(__file__).resolve().parents[1]
WHEEL = "wheels/demo-1-py3-none-any.whl"
WEIGHTS = "weights/facebook/dinov2-small/model.safetensors"


@pytest.fixture
def world(tmp_path, monkeypatch):
    checkout, snapshot, calls = tmp_path / "checkout", tmp_path / "abc123", []
    for folder in (checkout, snapshot):
        folder.mkdir()
    for name in ("setup.cfg", "constraints.txt", "pyproject.toml", "Makefile"):
        shutil.copy(ROOT / name, checkout)
    for name in ("config.json", "model.safetensors", "pytorch_model.bin", "modelling.py"):
        (snapshot / name).write_text(name)

    def pip(command, *, env, **_):
        calls.append((command, env))
        if "--wheel-dir" in command:
            wheels = Path(command[command.index("--wheel-dir") + 1])
            wheels.mkdir()
            for name in (Path(WHEEL).name, "recap_cxr-1-py3-none-any.whl"):
                (wheels / name).write_text("wheel")
        return SimpleNamespace(returncode=0)

    monkeypatch.setattr("recap.bundle.subprocess", SimpleNamespace(run=pip))
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda name, **_: snapshot)
    monkeypatch.setattr("recap.core.pretrained._commit", lambda *_: None)
    monkeypatch.chdir(checkout)
    monkeypatch.setattr(sys, "prefix", str(checkout / ".venv"))
    bundle = tmp_path / "Ann's drive"
    gather(bundle, ["cpu"], [])
    ((gathering, _),) = calls
    calls.clear()
    return SimpleNamespace(checkout=checkout, snapshot=snapshot, bundle=bundle, calls=calls, gathering=gathering)


def manifest(world):
    return json.loads((world.bundle / "bundle.json").read_text())


def recipe(world, *arguments):
    make = ["make", "--dry-run", "--no-print-directory", *arguments]
    return subprocess.run(make, cwd=world.checkout, check=True, capture_output=True, text=True).stdout


def test_the_wheels_are_the_tested_ones_with_the_extras_and_the_build_backend(world):
    assert {"constraints.txt", ".[dev]", "setuptools>=70.1"} <= set(world.gathering)
    expected = f"./{WHEEL} --hash=sha256:{hashlib.sha256(b'wheel').hexdigest()}\n"
    assert (world.bundle / "requirements.txt").read_text() == expected


def test_a_bundle_holds_no_pickle_and_no_code(world):
    found = {path.relative_to(world.bundle).as_posix() for path in world.bundle.glob("w*/**/*") if path.is_file()}
    assert found == {WHEEL, WEIGHTS, "weights/facebook/dinov2-small/config.json"}
    (world.snapshot / "model.safetensors").unlink()
    with pytest.raises(RecapError, match=r"has no \.safetensors"):
        gather(world.bundle, ["cpu"], [])
    assert (world.bundle / WEIGHTS).is_file()


@pytest.mark.parametrize(
    ("presets", "overrides", "models"),
    [
        (["demo"], [], set()),
        (["cpu"], ["encoder.name=/models/own"], set()),
        (["cpu"], ["encoder.name=models/own"], set()),
        (["cpu"], ["encoder.name=hf://invented/encoder"], {"invented/encoder"}),
        (["cpu", "paper-mimic-cxr"], [], {"facebook/dinov2-small", "google/vit-base-patch16-224-in21k"}),
        (["hcllm-cpu"], [], {"facebook/dinov2-small", "HuggingFaceTB/SmolLM2-135M-Instruct"}),
    ],
)
def test_the_models_of_presets(world, presets, overrides, models):
    gather(world.bundle, presets, overrides)
    assert set(manifest(world)["models"]) == models


def test_installing_uses_the_bundle_alone_and_then_needs_it_no_more(world, monkeypatch):
    monkeypatch.setenv("PIP_FIND_LINKS", "elsewhere")
    install(world.bundle)
    assert len(world.calls) == 2
    for command, environment in world.calls:
        assert "--no-index" in command
        assert [name for name in environment if name.startswith("PIP_")] == ["PIP_CONFIG_FILE"]
    shutil.rmtree(world.bundle)
    copy = pretrained_model("facebook/dinov2-small")
    assert ((copy.folder / "model.safetensors").read_text(), copy.commit) == ("model.safetensors", "abc123")


def test_a_users_files_in_a_bundle_or_among_the_weights_are_kept(world):
    (chexbert := world.bundle / "chexbert.pth").write_text("Mine.")
    gather(world.bundle, ["demo"], [])
    assert chexbert.exists() and not (world.bundle / WEIGHTS).exists()

    gather(world.bundle, ["cpu"], [])
    (copied := installed_weights() / "facebook" / "dinov2-small" / "model.safetensors").parent.mkdir(parents=True)
    copied.write_text("Mine.")
    with pytest.raises(RecapError, match="--overwrite"):
        install(world.bundle)
    assert copied.read_text() == "Mine."
    (world.checkout / ".venv").chmod(0o750)
    install(world.bundle, overwrite=True)
    assert (copied.read_text(), copied.stat().st_mode & 0o777) == ("model.safetensors", 0o640)


def rewrite(**changes):
    return lambda world: (world.bundle / "bundle.json").write_text(json.dumps(manifest(world) | changes))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda world: (world.bundle / WEIGHTS).write_text("cut"), f"{WEIGHTS} is missing, or its hash"),
        (lambda world: (world.bundle / WEIGHTS).unlink(), f"{WEIGHTS} is missing"),
        (lambda world: (world.bundle / "bundle.json").unlink(), "no bundle in"),
        (rewrite(format_version=1), "other requirements"),
        (rewrite(machine="python3.99 on Plan9 mips"), "made for python3.99 on Plan9 mips.*PYTHON=python3.99;"),
        (rewrite(models={"../outside": ""}), "outside the bundle"),
        (rewrite(models=None), "is damaged"),
    ],
)
def test_a_bundle_that_does_not_fit_is_refused_before_pip_runs(world, spoil, message):
    spoil(world)
    with pytest.raises(RecapError, match=message):
        install(world.bundle)
    assert not world.calls


def test_pip_refuses_a_damaged_wheel(world, monkeypatch, capfd):
    monkeypatch.setattr("recap.bundle.subprocess", subprocess)
    (world.bundle / WHEEL).write_text("cut")
    with pytest.raises(RecapError, match="copy the bundle again"):
        install(world.bundle)
    assert "DO NOT MATCH THE HASHES" in capfd.readouterr().err


def test_make_stays_offline_once_installed_from_a_bundle(world):
    given = f"BUNDLE={world.bundle}"
    assert "pip install" in recipe(world, "bundle", given)
    assert "pip install" not in recipe(world, "test", given)
    install(world.bundle)
    again = recipe(world, "test")
    assert "recap.bundle install" in again and "pip install" not in again
    (world.checkout / ".venv" / ".installed").touch()
    assert "recap.bundle" not in recipe(world, "test")
    assert "recap.bundle install" in recipe(world, "install", given)


def test_the_installer_needs_only_the_standard_library(tmp_path):
    command = [sys.executable, "-S", "-m", "recap.bundle", "install", tmp_path]
    outcome = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert (outcome.returncode, outcome.stderr[:25]) == (2, "Error: There is no bundle")
