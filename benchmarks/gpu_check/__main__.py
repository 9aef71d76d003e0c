"""Runs each check on the accelerator, or on the CPU where there is none, and writes what it found.

python -m benchmarks.gpu_check [--out FILE]
"""

import argparse
import multiprocessing
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.gpu_check.outputs import compare_with_cpu
from benchmarks.gpu_check.training import train_and_resume
from recap.core.console import note
from recap.core.files import read_json, write_versioned
from recap.core.memory import keep_freed_memory
from recap.experiments.runs import environment

Check = Callable[[], dict[str, Any]]  # Its `passed` is None if it could not run.
_ROOT = Path(__file__).resolve().parents[2]


def parity() -> dict[str, Any]:
    """The tests that hold recap to the authors' program. They load the model on the accelerator."""
    if not (_ROOT.parent / "shared" / "parity").is_dir():
        return {"passed": None, "reason": "../shared is absent"}
    command = [sys.executable, "-m", "pytest", "--quiet", "--tb=line", "tests/test_parity.py"]
    tests = subprocess.run(command, cwd=_ROOT, capture_output=True, text=True)
    return {"passed": tests.returncode == 0, "printed": (tests.stdout + tests.stderr).splitlines()[-30:]}


def benchmark() -> dict[str, Any]:
    """One round of `make bench`."""
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "bench.json")
        command = [sys.executable, "-m", "benchmarks.speed", "--rounds", "1", "--out", str(out)]
        subprocess.run(command, cwd=_ROOT, stdout=subprocess.DEVNULL, check=True)
        figures = read_json(out)
    return {"passed": figures["generate_fp32_same_text"], **figures}


def _apart(check: Check) -> dict[str, Any]:
    """In a process of its own, since a CUDA error spoils the one that meets it."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), initializer=keep_freed_memory) as process:
        return process.submit(check).result()


def run_checks(checks: Mapping[str, Check], out: Path) -> bool:
    """Did none fail? `out` is written after each."""
    found: dict[str, dict[str, Any]] = {}
    machine = {"hardware": environment.hardware(), "versions": environment.versions()}
    print(f"device: {machine['hardware']['device']}", flush=True)  # type: ignore[index]
    for name, check in checks.items():
        note(f"Checking {name}.")
        started = time.monotonic()
        try:
            found[name] = check()
        except Exception:  # Whatever it is, the other checks have more to tell.
            found[name] = {"passed": False, "error": traceback.format_exc().splitlines()}
        found[name]["seconds"] = seconds = round(time.monotonic() - started)
        write_versioned(out, machine | found, version=1)
        verdict = {True: "passed", False: "FAILED", None: "not run"}[found[name]["passed"]]
        print(f"{name}: {verdict}, {seconds} s", flush=True)
    return all(each["passed"] is not False for each in found.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/gpu-check.json"))
    out = parser.parse_args().out
    checks: dict[str, Check] = {
        "outputs": lambda: _apart(compare_with_cpu),
        "parity": parity,
        "training": lambda: _apart(train_and_resume),
        "benchmark": benchmark,
    }
    if not run_checks(checks, out):
        sys.exit(f"A check failed. {out} has the details.")
    print(f"{out} has the figures.")


if __name__ == "__main__":
    main()
