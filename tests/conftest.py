import os
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

from recap import phantom
from recap.cli import app, main
from recap.core.memory import keep_freed_memory
from tests.tiny import tiny_options

SHARED = Path(__file__).resolve().parents[2] / "shared"

keep_freed_memory()  # As every command does.
settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and parity files beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("needs the folder ../shared, which holds data that we may not redistribute")
    return SHARED


@pytest.fixture(scope="session")
def real_data(shared, tmp_path_factory):
    """A folder that holds openi, iu_xray, iu_kaggle and covid, each in its publisher's layout."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "real_data"  # Workers share one copy.
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            partial = tmp_path_factory.mktemp("unpacking")
            subprocess.run([sys.executable, shared / "data" / "unpack", partial], check=True, capture_output=True)
            partial.rename(folder)
    return folder


def run_recap(*arguments):
    """For fixtures that outlive a test. Errors are raised as they are."""
    app(list(map(str, arguments)), standalone_mode=False)


def run_recap_twice_at_once(*arguments):
    """As two processes, under torchrun. Returns what they print."""
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    loopback = ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"]
    command = [*launcher, *loopback, "-m", "recap", *map(str, arguments)]
    both = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert both.returncode == 0, both.stderr
    return both.stdout


@pytest.fixture(scope="session")
def parity_corpus(shared, tmp_path_factory):
    source, folder = shared / "parity", tmp_path_factory.mktemp("parity_corpus")
    labels, priors = source / "id2tag.csv", source / "temporal_ids.json"
    run_recap("prepare", "r2gen", source, "--labels", labels, "--priors", priors, "--out", folder)
    return folder


@pytest.fixture(scope="session")
def phantom_corpus(tmp_path_factory):
    """A small phantom's corpus folder."""
    folder = tmp_path_factory.mktemp("phantom") / "corpus"
    phantom.write_corpus(folder, patients=50, seed=3)
    return folder


@pytest.fixture(scope="session")
def tiny_run(phantom_corpus, tmp_path_factory):
    """A finished run of the tiny settings. Tests that write to it take a copy."""
    folder = tmp_path_factory.mktemp("tiny") / "run"
    run_recap("run", phantom_corpus, *tiny_options(), "--out", folder)
    return folder


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs `recap ARGUMENTS` in this process."""

    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["recap", *map(str, arguments)])
        handler = signal.getsignal(signal.SIGTERM)
        with pytest.raises(SystemExit) as stop:
            main()
        signal.signal(signal.SIGTERM, handler)
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    return run


def pytest_sessionfinish(session):
    """Where the shared folder is present, CI has all that the tests need, so a skip would hide a fault."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("CI") and SHARED.is_dir() and reporter.stats.get("skipped"):
        reporter.write_line("\nTests were skipped although ../shared is present.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session", autouse=True)
def _one_java():
    """A training stops METEOR to free its memory, and each new start would cost the tests ten seconds."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("recap.experiments.runs.tracking.stop_meteor", lambda: None)
        yield


@pytest.fixture(autouse=True)
def without_redrafts(request, monkeypatch):
    """A barely trained model always disagrees with its observations, and would spend most of a test trying again."""
    if "tiny_run" in request.fixturenames and request.path.name != "test_consistency.py":
        monkeypatch.setattr("recap.models.recap_model.RecapModel._most_guided", lambda model, output, _: output)


@pytest.fixture
def without_controls(monkeypatch):
    """For tests that never read a run's controls, which are a third of its time."""
    monkeypatch.setattr("recap.experiments.runs.base.BaseRun._complete_controls", lambda run: None)
