"""Real processes: killed, short of disk, or two at once."""

import errno
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from recap.core.studies.store import load_corpus
from recap.core.training.loop import Trainer
from recap.metrics.predictions import read_predictions
from tests.conftest import run_recap_twice_at_once
from tests.tiny import tiny_options

EVERY_STEP = ["stage1.checkpoint_seconds=0", "stage2.checkpoint_seconds=0"]

# Runs recap twice, and each time the process is killed as it begins a step. They are forked, to import torch once.
KILLED = """
import os, signal
import stage1.training, stage2.training
from recap.cli import main
from recap.core.training.loop import Trainer
step = Trainer.step
def doomed(trainer, batch):
    if (trainer.task.name, trainer.state.step) == stop:
        os.kill(os.getpid(), signal.SIGKILL)
    return step(trainer, batch)
Trainer.step = doomed
for stop in (("Stage 1", 4), ("Stage 2", 15)):
    if not os.fork():
        main()
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


def weights(run):
    model = run / "model"
    return {str(path.relative_to(model)): load_file(path) for path in model.rglob("*.safetensors")}


@pytest.mark.usefixtures("without_controls")
def test_a_run_killed_in_mid_epoch_of_each_stage_ends_with_the_same_weights(cli, phantom_corpus, tmp_path):
    command = ["run", phantom_corpus, *tiny_options("stage2.dropout=0.1", "stage2.tune_encoder=true", *EVERY_STEP)]
    assert cli(*command, "--out", tmp_path / "alone").status == 0
    workers = ["--set=stage1.loader_workers=1", "--set=stage2.loader_workers=2"]  # They must end with their parent.
    killed = subprocess.run(
        [sys.executable, "-c", KILLED, *command, *workers, "--out", tmp_path / "killed"], capture_output=True, text=True
    )
    assert list(map(int, killed.stdout.split())) == [-signal.SIGKILL] * 2, killed.stderr
    assert "Stage 1: resuming at step 4" in killed.stderr
    assert "Stage 2: resuming at step 15" in cli(*command, "--out", tmp_path / "killed").err
    torch.testing.assert_close(weights(tmp_path / "killed"), weights(tmp_path / "alone"), rtol=0, atol=0)
    assert len({(tmp_path / run / "test" / "predictions.csv").read_bytes() for run in ("alone", "killed")}) == 1


def test_two_processes_give_the_weights_and_drafts_of_one(cli, phantom_corpus, tmp_path):
    # With 13 training studies, each epoch ends in a batch of one, which leaves the second process nothing.
    small = [
        "limit=13",
        "stage1.batch_size=6",
        "stage2.batch_size=6",
        "stage2.micro_batch_size=2",
        "generation.batch_size=4",
    ]
    options = tiny_options(*small, "stage2.tune_encoder=true", "stage2.epochs=10", "stage2.validate_every=5")
    corpora = [
        shutil.copytree(phantom_corpus, tmp_path / name, ignore=shutil.ignore_patterns("cache")) for name in "12"
    ]
    assert cli("run", corpora[0], *options, "--out", tmp_path / "one").status == 0
    assert run_recap_twice_at_once("run", corpora[1], *options, "--out", tmp_path / "two").count("BLEU-4") == 1

    alone, shared = ({path.name: path.read_bytes() for path in each.glob("cache/pixels-*/*")} for each in corpora)
    assert alone == shared and alone["keys.txt"].count(b"\n") > 32  # More than a batch for each.
    one, two = weights(tmp_path / "one"), weights(tmp_path / "two")
    for tensors in (*one.values(), *two.values()):
        # No output depends on a key's bias, so its gradient is pure rounding, which Adam scales up to whole steps.
        for name in [name for name in tensors if name.endswith("key.bias")]:
            del tensors[name]
    torch.testing.assert_close(two, one, rtol=0, atol=2e-4)
    for folder in ("test", "controls/oracle", "controls/shuffled", "controls/nearest"):
        drafts = read_predictions(tmp_path / "two" / folder / "predictions.csv")
        assert drafts == read_predictions(tmp_path / "one" / folder / "predictions.csv")
        assert [draft.id for draft in drafts] == [study.id for study in load_corpus(phantom_corpus).split("test")[:13]]
        assert len(drafts) % 2 and len({draft.hypothesis for draft in drafts}) > 1


def test_other_commands_refuse_to_run_as_several_processes(cli, monkeypatch, tmp_path):
    for name, value in {"WORLD_SIZE": "2", "RANK": "0", "LOCAL_RANK": "0"}.items():
        monkeypatch.setenv(name, value)
    outcome = cli("demo", "--out", tmp_path)
    assert outcome.status == 2 and "one process" in outcome.err


@pytest.fixture
def file_size_limit():
    """Sets the size beyond which a write fails, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    yield lambda size=before[0]: resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("fault", ["disk", "memory", "gpu memory", "no space"])
def test_a_fault_gets_a_message_and_spares_the_checkpoint(
    cli, monkeypatch, file_size_limit, phantom_corpus, tiny_run, tmp_path, fault
):
    step = Trainer.step

    def faulty(trainer, batch):
        if trainer.state.step == 4:
            if fault == "memory":
                torch.empty(2**60, dtype=torch.uint8)
            elif fault == "gpu memory":
                raise torch.OutOfMemoryError("CUDA out of memory.")
            elif fault == "no space":
                raise OSError(errno.ENOSPC, "No space left on device")
            file_size_limit(2000)
        return step(trainer, batch)

    command = ["stage1", phantom_corpus, *tiny_options(*EVERY_STEP), "--out", tmp_path]
    with monkeypatch.context() as patched:
        patched.setattr(Trainer, "step", faulty)
        outcome = cli(*command)
        file_size_limit()
    assert outcome.status == 2
    assert ("micro_batch_size" if "memory" in fault else "disk space") in outcome.err.splitlines()[-1]
    assert {path.name for path in tmp_path.glob("checkpoints/*/*")} <= {"checkpoint.safetensors", "best.safetensors"}
    assert "resuming at step 4" in cli(*command).err
    heads = Path("stage1", "heads.safetensors")
    assert (tmp_path / heads).read_bytes() == (tiny_run / heads).read_bytes()
