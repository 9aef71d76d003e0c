"""What the steps not yet done will cost, from counts of arithmetic and stated rates. docs/tables.md has the method."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from typing import Any

from recap.core.console import note
from recap.core.settings.schema import SCRATCH, Ablation, EncoderSettings, TrainingSettings
from recap.core.studies.study import SPLITS
from recap.experiments.runs import environment
from recap.experiments.runs.base import BaseRun
from recap.experiments.runs.steps import Run

# Operations a second in fp32: of one thread of an AMD EPYC, and as assumed for GPUs.
_THREAD_RATE, _THREAD_SCALING, _MOST_THREADS = 50e9, 0.8, 32
_GPU_RATES = {"mps": 2e12, "cuda": 15e12}
_BFLOAT16_GAIN = {"cpu": 2.0, "cuda": 6.0}  # It shows only in networks this wide:
_WIDE = 384
_STEP_SECONDS = {"stage1": 0.015, "stage2": 0.03}  # What a step costs beside its arithmetic.
_TOKEN_SECONDS = 0.005  # The same, for one token of a batch's beam search.
_READ_SECONDS, _READ_SECONDS_A_BYTE = 0.001, 25e-9
_JAVA_SECONDS, _SCORE_SECONDS = 8.0, 0.004  # To load METEOR, and to score a draft.
_VOCABULARY = 2000  # Counting the real one would take longer than it is worth.
_SAMPLE = 200


@dataclass(frozen=True)
class Cost:
    trainings: int = 0
    seconds: float = 0.0
    disk: float = 0.0  # Bytes.

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.trainings + other.trainings, self.seconds + other.seconds, self.disk + other.disk)


@dataclass(frozen=True)
class Machine:
    device: str  # "cpu", "mps" or "cuda".
    threads: int
    bfloat16: bool

    def rate(self, width: int, precision: str) -> float:
        plain = _GPU_RATES.get(self.device, _THREAD_RATE * min(self.threads, _MOST_THREADS) ** _THREAD_SCALING)
        reduced = self.bfloat16 and precision == "fast" and width >= _WIDE
        return plain * (_BFLOAT16_GAIN.get(self.device, 1.0) if reduced else 1.0)


def _encoder_shape(settings: EncoderSettings) -> tuple[int, int, int]:
    """Width, layers and patch size. A published encoder's follow from its name, or else are ViT-B's."""
    if settings.name == SCRATCH:
        return settings.scratch.width, settings.scratch.layers, settings.scratch.patch_size
    name = Path(settings.name).name.lower()
    sizes = {"tiny": (192, 12), "small": (384, 12), "large": (1024, 24)}
    width, layers = next((shape for size, shape in sizes.items() if size in name), (768, 12))
    return width, layers, 14 if "dino" in name else 16


class Costs:
    """Of each step of one run."""

    def __init__(self, run: Run, machine: Machine) -> None:
        self.run, self.settings = run, run.settings
        settings, stage = run.settings, run.settings.stage2
        splits = [run.corpus.split(name)[: settings.limit] for name in SPLITS]
        self.train, self.val, self.test = map(len, splits)
        sample = splits[0][:: 1 + self.train // _SAMPLE]
        self.priors = mean(study.prior_id is not None for study in sample) * settings.ablation.uses_prior
        self.words = min(settings.max_length, 1.2 * mean(len(study.report.split()) for study in sample))
        self.read = _READ_SECONDS + _READ_SECONDS_A_BYTE * mean(Path(study.image).stat().st_size for study in sample)

        width, layers, patch = _encoder_shape(settings.encoder)
        size = settings.encoder.image_size
        self.size = size if isinstance(size, int) else int(EncoderSettings().image_size)
        grid, views = self.size // patch, settings.encoder.views
        tokens, pooled = 1 + grid**2, 1 + min(settings.encoder.token_grid or grid, grid) ** 2
        self.encoder_bytes, self.feature_bytes = (
            4 * 12 * layers * width**2,
            4 * views * (3 + pooled + (settings.encoder.finding_grid or 0) ** 2) * width,
        )
        self.encode = (
            views * layers * tokens * width * (24 * width + 4 * tokens) / machine.rate(width, settings.precision)
        )

        feed_forward = 2 * stage.width * stage.feed_forward_width
        reading = stage.encoder_layers * (4 * stage.width**2 + feed_forward)
        writing = stage.decoder_layers * (12 * stage.width**2 + feed_forward) + _VOCABULARY * stage.width
        self.network_bytes = 4 * (2 * reading + writing + 6 * stage.graph_layers * stage.width**2)
        rate = machine.rate(stage.width, settings.precision)
        self.context = 2 * reading * (pooled + self.priors * (pooled + self.words)) / rate
        self.write = 2 * writing * self.words / rate

    def _epochs(self, stage: TrainingSettings, name: str) -> tuple[float, float, int]:
        """The studies that training meets, the seconds of its steps' overhead, and its validations."""
        per_epoch = math.ceil(self.train / stage.batch_size)
        steps = stage.max_steps or stage.epochs * per_epoch
        epochs = steps / per_epoch
        return epochs * self.train, steps * _STEP_SECONDS[name], math.ceil(epochs / stage.validate_every)

    def _drafting(self, studies: int) -> float:
        generation = self.settings.generation
        images = (1 + self.priors) * 2 * (self.encode + self.read) * self.settings.stage2_tunes_encoder
        search = _TOKEN_SECONDS * self.words * math.ceil(studies / generation.batch_size)
        return studies * (images + self.context + 2 * (generation.beams + generation.samples) * self.write) + search

    def stage1(self) -> Cost:
        stage = self.settings.stage1
        seen, overhead, validations = self._epochs(stage, "stage1")
        tuning = seen * (3 + self.priors) * self.encode + validations * self.val * self.encode
        trainings = 1 + stage.folds * (stage.folds > 1 and not stage.tune_encoder)
        return Cost(1, trainings * overhead + tuning * stage.tune_encoder, self.encoder_bytes)

    def borrowed_stage1(self) -> Cost:
        return Cost(disk=self.encoder_bytes)

    def stage2(self) -> Cost:
        stage = self.settings.stage2
        seen, overhead, validations = self._epochs(stage, "stage2")
        tuned, more = (
            self.settings.stage2_tunes_encoder,
            1 + stage.spliced_share * (1 - self.priors) * (not stage.max_steps),
        )
        seen, overhead = seen * more, overhead * more
        study = self.context + self.write + (1 + self.priors) * self.encode * tuned
        encoders = 1 + (tuned and self.settings.ablation.uses_observations)
        seconds = overhead + 3 * seen * study + validations * self._drafting(self.val)
        return Cost(1, seconds, self.network_bytes + encoders * self.encoder_bytes)

    def generate(self) -> Cost:
        """With the scores, and with the controls where the run has them."""
        seconds, outputs = self._drafting(self.test), 1
        if self.settings.ablation is Ablation.NONE:
            seconds, outputs = 3 * seconds + self.train * self.encode * self.settings.stage2_tunes_encoder, 6
        seconds += _JAVA_SECONDS + outputs * self.test * _SCORE_SECONDS
        return Cost(0, seconds, outputs * self.test * 16 * self.words)

    def once(self) -> Cost:
        """What all the runs of a command share: the corpus's caches, and room for one training's checkpoints."""
        settings, images = self.settings, self.train + self.val + self.test
        cost = Cost(disk=4 * (self.network_bytes + self.encoder_bytes * settings.stage2_tunes_encoder))
        for tuned in {settings.stage1.tune_encoder, settings.stage2_tunes_encoder}:
            row = self.size**2 if tuned else self.feature_bytes
            # Which encoder filled a cache is known only once it is loaded, so any of that kind is taken to serve.
            files = self.run.cache.glob(f"{'pixels' if tuned else 'features'}-*/rows.bin")
            missing = max(0, images - max((path.stat().st_size // row for path in files), default=0))
            copies = 3 if tuned and settings.stage1.augmentation == "paper" else 1  # With a margin to crop from.
            cost += Cost(0, missing * (self.read + self.encode * (not tuned)), missing * row * copies)
        return cost


def _pending(run: Run, *, stage1_changes: bool) -> list[str]:
    """The first costly step that is not done, and all after it."""
    steps = {"stage1": run.folder.stage1} if run.settings.ablation.uses_observations else {}
    steps |= {"stage2": run.folder.model, "generate": run.folder.predictions}
    for place, (step, output) in enumerate(steps.items()):
        if (step == "stage1" and stage1_changes) or not run.is_done(step, output):
            return list(steps)[place:]
    return []


def pending_steps(runs: Sequence[Run], *, borrowing: bool) -> list[tuple[Run, list[str]]]:
    """With `borrowing`, an ablation takes the Stage 1 of the full model before it."""
    found, donor_changes = [], False
    for run in runs:
        borrows = borrowing and run.settings.ablation is not Ablation.NONE
        steps = _pending(run, stage1_changes=borrows and donor_changes)
        if not borrows:
            donor_changes = "stage1" in steps
        if steps:
            found.append((run, ["borrowed_stage1" if borrows and step == "stage1" else step for step in steps]))
    return found


def estimate(pending: Sequence[tuple[Run, list[str]]], machine: Machine) -> Cost:
    total = Costs(pending[0][0], machine).once()
    for run, steps in pending:
        costs = Costs(run, machine)
        total = sum((getattr(costs, step)() for step in steps), total)
    return total


def _in_units(amount: float, units: dict[str, float]) -> str:
    """In the largest unit of which there are at least two."""
    unit = next((name for name, size in units.items() if amount >= 2 * size), list(units)[-1])
    return f"{max(2, round(amount / units[unit])):,} {unit}"


def announce(runs: Sequence[BaseRun[Any]], *, borrowing: bool = False) -> None:
    """Only RECAP's costs are estimated."""
    if not (own := [run for run in runs if isinstance(run, Run)]):
        return
    if not (pending := pending_steps(own, borrowing=borrowing)):
        note("Nothing to train.")
        return
    hardware = environment.hardware()
    device, threads = str(hardware["device"]), int(str(hardware["threads"]))
    cost = estimate(
        pending, Machine(device if device in ("cpu", "mps") else "cuda", threads, bool(hardware["bfloat16"]))
    )
    first, second = (sum(step in steps for _, steps in pending) for step in ("stage1", "stage2"))
    duration = _in_units(cost.seconds, {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1})
    place = f"{threads} CPU thread{'s' * (threads > 1)}" if device == "cpu" else device
    note(
        f"Trainings to do: {cost.trainings} (Stage 1: {first}, Stage 2: {second}). A rough estimate: {duration} on "
        f"{place}, and {_in_units(cost.disk, {'GB': 1e9, 'MB': 1e6})} of disk."
    )
