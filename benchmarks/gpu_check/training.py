"""Both stages at the paper's size, for two short epochs on the phantom: once straight through, and once interrupted."""

import math
import statistics
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch

from benchmarks.speed import peak_gib, seconds_of
from recap import phantom
from recap.core.files import remove
from recap.core.settings.loading import load_settings
from recap.core.settings.schema import Settings
from recap.core.training.devices import default_device
from recap.core.training.loading import MicroBatch
from recap.core.training.loop import Trainer
from recap.experiments.runs.recap_run import RecapRun
from stage1.backbones import save_backbone

_STAGES = {"Stage 1": "stage1", "Stage 2": "stage2"}
_SHORT = [f"{stage}.{key}=2" for stage in _STAGES.values() for key in ("epochs", "validate_every")]
# A CPU would take an hour over the paper's batches.
_FOR_A_CPU = ["limit=4", "stage1.batch_size=2", "stage2.batch_size=2", "stage2.loader_workers=1"]
_LOSS_TOLERANCE = 0.02  # An accelerator sums in no fixed order, so that no two trainings are quite the same.


class _Interrupted(Exception):
    pass


@contextmanager
def _cuda_waits() -> Iterator[list[str]]:
    """Gives a list, which in the end names each line at which the host waited for a CUDA card."""
    lines: list[str] = []
    if default_device().type != "cuda":
        yield lines
        return
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            yield lines
        finally:
            torch.cuda.set_sync_debug_mode("default")
    lines += [f"{each.filename}:{each.lineno}" for each in caught if "called a synchronizing" in str(each.message)]


def _train(corpus: Path, settings: Settings, out: Path, *, interrupted: bool) -> dict[str, dict[str, Any]]:
    """For each stage. If `interrupted`, it is stopped as its second epoch begins, and started again."""
    step, stops = Trainer.step, set(_STAGES if interrupted else ())
    seconds: dict[str, list[float]] = defaultdict(list)
    waits: dict[str, set[str]] = defaultdict(set)

    def watched(trainer: Trainer, micro_batches: Iterator[MicroBatch]) -> None:
        def take() -> None:
            with _cuda_waits() as lines:
                step(trainer, micro_batches)
            waits[name].update(lines if trainer.state.step > 1 else ())  # The first sets libraries up.

        name = trainer.task.name
        if name in stops and trainer.state.step == trainer.steps_per_epoch:
            stops.remove(name)
            raise _Interrupted
        seconds[name].append(seconds_of(take))

    run, results = RecapRun(corpus, settings, out), {}
    with run.folder.locked(), patch.object(Trainer, "step", watched):
        for name, stage in _STAGES.items():
            with suppress(_Interrupted):
                getattr(run, stage)()
            if interrupted:
                getattr(run, stage)()
            record = run.folder.record(stage)
            assert record is not None
            results[stage] = {
                "steps": len(seconds[name]),
                "batch_size": getattr(settings, stage).batch_size,
                "median_seconds_a_step": statistics.median(seconds[name]),
                "epoch_losses": [sum(epoch["train"].values()) for epoch in record.results["history"]],
                "cuda_waits_in_steps": sorted(waits[name]) if default_device().type == "cuda" else None,
            }
    remove(out)  # Several GB.
    return results


def train_and_resume(overrides: Sequence[str] = (), vit: dict[str, int] | None = None) -> dict[str, Any]:
    from transformers import ViTConfig, ViTModel

    on_cpu = default_device().type == "cpu"
    with tempfile.TemporaryDirectory() as scratch:
        corpus, encoder = Path(scratch, "corpus"), Path(scratch, "vit")
        chosen = [f"encoder.name={encoder}", "min_count=1", *_SHORT, *(_FOR_A_CPU if on_cpu else ["limit=256"])]
        settings = load_settings("paper-mimic-cxr", [*chosen, *overrides])
        phantom.write_corpus(corpus, patients=max(12, settings.limit or 0), seed=0)
        torch.manual_seed(0)
        save_backbone(ViTModel(ViTConfig(image_size=settings.encoder.image_size, **vit or {})), encoder)
        straight, resumed = (_train(corpus, settings, Path(scratch, "run"), interrupted=flag) for flag in (False, True))
    for stage, own in straight.items():
        (first, last), again = own["epoch_losses"], resumed[stage]["epoch_losses"][-1]
        # A training that began again would take more steps.
        goes_on = resumed[stage]["steps"] == own["steps"]
        resumes = goes_on and math.isclose(again, last, rel_tol=0 if on_cpu else _LOSS_TOLERANCE)
        own |= {"last_loss_when_resumed": again, "learns": last < first, "resumes": resumes}
    passed = all(own["learns"] and own["resumes"] and not own["cuda_waits_in_steps"] for own in straight.values())
    return {"passed": passed, **straight, "peak_gib": peak_gib()}
