"""What `make bench` times: a generation and a training step, by the baseline or by recap in either precision."""

import tempfile
from collections.abc import Callable, Sequence
from itertools import repeat
from pathlib import Path

import torch
from torch import Tensor, nn

from benchmarks.baseline import Baseline
from benchmarks.workload import DRAFT_TOKENS, Workload, make_workload
from recap.core.memory import keep_freed_memory
from recap.core.settings.loading import load_settings
from recap.core.training.devices import autocast, default_device
from recap.core.training.loop import MAX_GRAD_NORM, Trainer
from recap.core.training.task import Task, Validation
from stage1.image_sources import LiveImages
from stage2.modeling.losses import loss_denominators, loss_sums
from stage2.training import TrainingBatch

CONTENDERS = ("baseline", "fp32", "fast")
_NO_WORKERS = ["stage2.loader_workers=0"]  # Preparing the batch is timed, as it is for the baseline.
JOBS = ("generate", "train")


class WorkloadTask(Task[TrainingBatch]):
    """Lets recap's own training loop step through the workload."""

    name = "Benchmark"

    def __init__(self, workload: Workload) -> None:
        super().__init__()
        self.generator, self.cases, self.reports = workload.generator, workload.cases, workload.reports
        self.images = LiveImages(self.generator.encoder)

    def lengths(self) -> Sequence[int]:
        return [
            len(self.generator.vocabulary.encode_target(text, self.generator.settings.max_length))
            for text in self.reports
        ]

    def prepare(self, studies: Sequence[int], step: int) -> TrainingBatch:
        cases, reports = [self.cases[index] for index in studies], [self.reports[index] for index in studies]
        return TrainingBatch.of(self.generator, cases, reports, self.images)

    def forward(self, inputs: TrainingBatch) -> dict[str, Tensor]:
        network = self.generator.network
        mixture = network(network.encode(inputs.studies, self.images.encode(inputs.images).tokens), inputs.targets)
        return loss_sums(mixture, inputs.targets, gate_weight=self.generator.settings.stage2.gate_loss_weight)

    def denominators(self, studies: Sequence[int]) -> dict[str, float]:
        return loss_denominators([self.lengths()[index] for index in studies], compatibility=True)

    def encoder_parameters(self) -> list[nn.Parameter]:
        return list(self.generator.encoder.parameters())

    def validate(self) -> Validation:
        raise TypeError("The benchmark only takes steps.")


def make_job(
    job: str, contender: str, overrides: Sequence[str] = (), vit: dict[str, int] | None = None
) -> Callable[[], object]:
    """A function that does the job once, and returns the drafts or the loss."""
    precision = "fast" if contender == "fast" else "fp32"
    length = [f"max_length={DRAFT_TOKENS + 1}"] if job == "generate" else []
    settings = load_settings(
        "paper-mimic-cxr", [f"precision={precision}", "stage2.epochs=1000", *length, *_NO_WORKERS, *overrides]
    )
    workload, device = make_workload(settings, vit), default_device()
    generator, cases = workload.generator.to(device).train(job == "train"), workload.cases

    def generate() -> list[str]:
        with autocast(settings.precision, device):
            return generator.write(cases, LiveImages(generator.encoder))

    if contender != "baseline":
        keep_freed_memory()  # As every command does.
        if job == "generate":
            return generate
        unused = Path(tempfile.gettempdir())  # Steps alone write nothing.
        trainer = Trainer(WorkloadTask(workload), settings.stage2, folder=unused, seed=0, precision=settings.precision)
        micro_batches = trainer.load(enumerate(repeat(list(range(len(cases))))))

        def step() -> float:
            trainer.step(micro_batches)
            return trainer.read_losses()

        return step

    baseline = Baseline(generator)
    if job == "generate":
        return lambda: baseline.generate(cases)
    stage = settings.stage2
    groups = [
        {"params": generator.encoder.parameters(), "lr": stage.encoder_learning_rate},
        {"params": generator.network.parameters()},
    ]
    optimizer = torch.optim.AdamW(groups, lr=stage.learning_rate, weight_decay=0.0)

    def train() -> float:
        loss = baseline.loss(cases, workload.reports)
        loss.backward()
        nn.utils.clip_grad_norm_(generator.parameters(), MAX_GRAD_NORM)
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    return train
