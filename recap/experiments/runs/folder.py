"""A run folder's bookkeeping: its lock, and a record per step of what that step was given."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout

from recap.core.errors import RecapError, some_of
from recap.core.files import damage_reported, make_folder, read_versioned, remove, write_versioned
from recap.core.outputs import Output
from recap.core.processes import is_main_process, on_main_process, wait_for_everyone
from recap.core.settings.stored import RUN_FILE
from recap.core.studies.study import Study
from recap.metrics.predictions import as_predictions, write_predictions

if TYPE_CHECKING:
    from recap.metrics.scoring import Scores

FORMAT_VERSION = 1
CONTROLS = ("constant", "nearest", "prior", "shuffled", "oracle", "reference")
RECAP_CONTROLS = ("nearest", "oracle")  # Stage 1 defines them.
TRAININGS = ("stage1", "stage2", "hcllm")  # The steps that train.
# These may change between two attempts at one training, as after running out of memory.
HARMLESS_SETTINGS = ("checkpoint_seconds", "micro_batch_size", "loader_workers", "log_with")


@dataclass(frozen=True)
class StepRecord:
    """What a step read, and what came of it."""

    inputs: Mapping[str, Any]  # Settings by dotted key, and hashes of data.
    finished: bool = False
    results: Mapping[str, Any] = field(default_factory=dict)


def differences(before: Mapping[str, Any], now: Mapping[str, Any]) -> str:
    """Empty if there are none."""
    return some_of(
        f"{key} was {before.get(key, 'not recorded')} and is now {value}"
        for key, value in now.items()
        if before.get(key) != value
    )


def save_drafts(output: Output, studies: Sequence[Study], texts: Sequence[str]) -> None:
    with output.file() as scratch:
        write_predictions(scratch, as_predictions(studies, texts))


class ScoreFolder:
    """One system's drafts and their scores: a run's test folder, a control, or what `recap score --out` writes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.predictions = path / "predictions.csv"
        self.metrics = path / "metrics.json"
        self.statistics = path / "statistics.json"

    def save(self, scores: "Scores", **extras: object) -> None:
        scores.statistics.save(self.statistics)
        write_versioned(self.metrics, scores.as_dict() | extras, version=FORMAT_VERSION)


class RunFolder:
    """Where each thing lies in a run."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest = path / RUN_FILE
        self.graph = path / "graph.json"
        self.stage1 = path / "stage1"
        self.model = path / "model"
        self.curves = path / "curves"
        self.test = path / "test"
        self.scores = ScoreFolder(self.test)
        self.predictions, self.metrics = self.scores.predictions, self.scores.metrics
        self.statistics = self.scores.statistics
        self.impressions = ScoreFolder(self.test / "impression")

    def control(self, name: str) -> ScoreFolder:
        return ScoreFolder(self.path / "controls" / name)

    def checkpoints(self, step: str) -> Path:
        return self.path / "checkpoints" / step

    def discard_checkpoints(self, step: str) -> None:
        def discard() -> None:
            remove(self.checkpoints(step))
            with suppress(OSError):  # It may hold another step's.
                self.checkpoints(step).parent.rmdir()

        on_main_process(discard)

    def record_path(self, step: str) -> Path:
        return self.path / "steps" / f"{step}.json"

    def record(self, step: str) -> StepRecord | None:
        path = self.record_path(step)
        if not path.is_file():
            return None
        stored = read_versioned(path, version=FORMAT_VERSION)
        with damage_reported(path):
            return StepRecord(dict(stored["inputs"]), stored["finished"], dict(stored["results"]))

    def write_record(self, step: str, record: StepRecord) -> None:
        on_main_process(lambda: write_versioned(self.record_path(step), asdict(record), version=FORMAT_VERSION))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Of several processes, the first holds the lock for all."""
        with self._lock() if is_main_process() else nullcontext():
            wait_for_everyone()
            yield

    @contextmanager
    def _lock(self) -> Iterator[None]:
        if self.path.exists() and not self.path.is_dir():
            raise RecapError(f"{self.path} is a file, and a run is a folder. Name a new folder.")
        make_folder(self.path)
        lock = FileLock(self.path / ".lock", mode=0o600)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise RecapError(
                f"Another command is writing to {self.path}. Wait for it, or name another --out."
            ) from None
        try:
            yield
        finally:
            lock.release()
