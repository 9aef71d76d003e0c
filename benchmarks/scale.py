"""Time per step and peak memory of the `cpu` preset, on a phantom of IU X-Ray's size and on one ten times as large.

python -m benchmarks.scale

The encoder is a one-layer stand-in of DINOv2-small's width, so the feature cache has its real size and fills quickly.
"""

import multiprocessing
import resource
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from recap import phantom

_PATIENTS = 1270  # About 2,950 studies.
_STEPS = 150
_OVERRIDES = [
    "encoder.name=scratch",
    "encoder.image_size=48",
    "encoder.scratch.patch_size=16",
    "encoder.scratch.width=384",
    "encoder.scratch.layers=1",
    f"stage2.max_steps={_STEPS}",
    "stage2.select_by=loss",
]


def _train(folder: Path) -> tuple[int, float, float]:
    """Studies, Stage 2's median seconds a step, and the peak memory in MiB of both stages."""
    from unittest.mock import patch

    from recap.core.settings.loading import load_settings
    from recap.core.training.loop import Trainer
    from recap.experiments.runs.recap_run import RecapRun

    step, seconds = Trainer.step, []

    def timed(trainer: Trainer, micro_batches: Any) -> None:
        started = time.perf_counter()
        step(trainer, micro_batches)
        seconds.append(time.perf_counter() - started)

    run = RecapRun(folder / "corpus", load_settings("cpu", _OVERRIDES), folder)
    with run.folder.locked():
        run.stage1()
        with patch.object(Trainer, "step", timed):
            run.stage2()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return len(run.corpus.studies), statistics.median(seconds), peak


def main() -> None:
    for times in (1, 10):
        with tempfile.TemporaryDirectory() as scratch:
            phantom.write_corpus(Path(scratch, "corpus"), patients=times * _PATIENTS, seed=0)
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
                studies, seconds, peak = worker.submit(_train, Path(scratch)).result()
        print(f"{studies:,} studies: {1000 * seconds:.0f} ms a step, peak memory {peak:,.0f} MiB", flush=True)


if __name__ == "__main__":
    main()
