"""Training curves for TensorBoard or another of Accelerate's trackers. A tracker is given numbers and nothing else."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from recap.core.errors import RecapError, missing_extra
from recap.core.files import make_folder

LogCurves = Callable[[int, str, Mapping[str, float | None]], None]  # The step, a group such as "val", and its figures.


@dataclass(frozen=True)
class CurveDestination:
    """Where a run's curves go."""

    tracker: str
    folder: Path
    checkpoints: Path  # A training is named after its own folder in this one, as "stage1-fold-2".


_destination: ContextVar[CurveDestination | None] = ContextVar("curve_destination", default=None)


def require_tracker(name: str) -> None:
    """Accelerate passes over a tracker that is not installed, in silence."""
    from accelerate.tracking import get_available_trackers

    if name not in map(str, get_available_trackers()):
        if name == "tensorboard":
            raise missing_extra("log_with=tensorboard", "curves")
        raise RecapError(f"log_with={name} needs that tracker's package. Run: pip install {name}")


@contextmanager
def sending_curves(destination: CurveDestination | None) -> Iterator[None]:
    """For every training within, however many a stage has."""
    token = _destination.set(destination)
    try:
        yield
    finally:
        _destination.reset(token)


@contextmanager
def open_curves(checkpoints: Path, *, steps_done: int) -> Iterator[LogCurves]:
    """Those of the training that has its checkpoints in this folder."""
    if (destination := _destination.get()) is None:
        yield lambda step, group, figures: None
        return
    from accelerate import Accelerator

    from recap.core.training.devices import default_device

    make_folder(destination.folder)
    accelerator = Accelerator(
        cpu=default_device().type == "cpu",
        mixed_precision="no",
        log_with=destination.tracker,
        project_dir=destination.folder,
    )
    # TensorBoard hides what an earlier attempt logged beyond its checkpoint.
    name = "-".join(checkpoints.relative_to(destination.checkpoints).parts)
    accelerator.init_trackers(name, init_kwargs={"tensorboard": {"purge_step": steps_done + 1}})

    def log(step: int, group: str, figures: Mapping[str, float | None]) -> None:
        accelerator.log({f"{group}/{key}": float(value) for key, value in figures.items() if value is not None}, step)

    try:
        yield log
    finally:
        for tracker in accelerator.trackers:  # `end_training` would also part the processes.
            tracker.finish()
