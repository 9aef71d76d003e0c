"""The one training loop: AdamW, a linear schedule, selection on validation, and resuming.

Every random draw follows from the seed and the step, so a resumed training ends where an uninterrupted one does.
Several processes share each batch, and so take the steps that one would.
"""

import math
import time
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from itertools import chain, count, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from torch import Tensor

from recap.core.console import note, progress
from recap.core.errors import RecapError
from recap.core.processes import process_count, process_index, wait_for_everyone
from recap.core.settings.schema import Precision, TrainingSettings
from recap.core.training.checkpoints import Checkpoints, TrainingState
from recap.core.training.curves import LogCurves, open_curves
from recap.core.training.devices import autocast, default_device, read_rows, to_device
from recap.core.training.loading import MicroBatch, load_batches
from recap.core.training.schedule import epoch_batches, learning_rate_factor
from recap.core.training.task import Task

MAX_GRAD_NORM = 1.0
_SECONDS_BETWEEN_READINGS = 2.0


class _UnreadStep(NamedTuple):
    step: int
    learning_rate: float
    names: list[str]
    figures: Tensor  # The gradient's norm, and then the losses.


class Trainer:
    """Trains a task, with its checkpoints in `folder`."""

    def __init__(
        self,
        task: Task[Any],
        settings: TrainingSettings,
        *,
        folder: Path,
        seed: int,
        precision: Precision,
        buckets: int = 1,
    ) -> None:
        self.task, self.settings, self.seed, self.precision, self.buckets = task, settings, seed, precision, buckets
        # A batch without follow-ups leaves the prior branch unused.
        parallel = DistributedDataParallelKwargs(find_unused_parameters=True, broadcast_buffers=False)
        self.accelerator = Accelerator(
            cpu=default_device().type == "cpu", mixed_precision="no", kwargs_handlers=[parallel]
        )
        self.parallel_task = self.accelerator.prepare_model(task)
        self.optimizer = _optimizer(task, settings)
        self.folder, self.checkpoints = folder, Checkpoints(folder, task, self.optimizer)
        self.lengths = task.lengths()
        self.steps_per_epoch = math.ceil(len(self.lengths) / settings.batch_size)
        self.total_steps = settings.max_steps or settings.epochs * self.steps_per_epoch
        self.state = TrainingState()
        self._unread: list[_UnreadStep] = []

    def fit(self) -> TrainingState:
        """Train, from the folder's checkpoint if it has a sound one, and leave the best weights in the task."""
        self.state = self.checkpoints.resume()
        if self.state.step:
            note(f"{self.task.name}: resuming at step {self.state.step:,} of {self.total_steps:,}")
        wait_for_everyone()
        self.task.train()  # A part that was left in eval mode would keep the weights that it packed for inference.
        state, status, micro_batches = self.state, "", self.load(self._remaining_batches())
        last_saved = last_read = time.monotonic()
        with (
            progress(self.task.name, self.total_steps, done=state.step) as advance,
            open_curves(self.folder, steps_done=state.step) as log,
        ):
            while state.step < self.total_steps:
                epoch = state.step // self.steps_per_epoch
                self.step(micro_batches)
                epoch_ended = state.step % self.steps_per_epoch == 0 or state.step == self.total_steps
                saves = epoch_ended or time.monotonic() - last_saved >= self.settings.checkpoint_seconds
                if saves or time.monotonic() - last_read >= _SECONDS_BETWEEN_READINGS:
                    status, last_read = f"epoch {epoch + 1}, loss {self.read_losses(log):.3f}", time.monotonic()
                advance(status=status)
                if epoch_ended:
                    self._end_epoch(epoch)
                    log(state.step, "val", state.history[-1].get("val", {}))
                if saves:
                    self.checkpoints.save(state)
                    last_saved = time.monotonic()
        wait_for_everyone()
        self.checkpoints.load_best()
        wait_for_everyone()
        self.task.eval()
        return state

    def _remaining_batches(self) -> Iterator[tuple[int, list[int]]]:
        """Each with its step."""
        first_epoch, done = divmod(self.state.step, self.steps_per_epoch)
        batches = chain.from_iterable(
            epoch_batches(
                self.lengths, batch_size=self.settings.batch_size, buckets=self.buckets, seed=self.seed, epoch=epoch
            )
            for epoch in count(first_epoch)
        )
        return zip(range(self.state.step, self.total_steps), islice(batches, done, None), strict=False)

    def load(self, batches: Iterable[tuple[int, list[int]]]) -> Iterator[MicroBatch]:
        return load_batches(self.task, batches, self.settings, self.accelerator.device)

    def step(self, micro_batches: Iterator[MicroBatch]) -> None:
        """Take the next batch. Nothing here waits for the device, so the losses are left for `read_losses`."""
        state, settings = self.state, self.settings
        torch.manual_seed(int(np.random.default_rng([self.seed, 1, state.step, process_index()]).integers(2**62)))
        if not self.task.training:
            self.task.train()
        names, losses = self._backward(micro_batches)
        parameters = [parameter for group in self.optimizer.param_groups for parameter in group["params"]]
        norm = self.accelerator.clip_grad_norm_(parameters, MAX_GRAD_NORM)
        factor = learning_rate_factor(state.step, total_steps=self.total_steps, warmup_share=settings.warmup_share)
        for group in self.optimizer.param_groups:
            group["lr"] = group["peak_lr"] * factor
        self.optimizer.step()
        self.optimizer.zero_grad()
        state.step += 1
        rate = max(group["lr"] for group in self.optimizer.param_groups)
        self._unread.append(_UnreadStep(state.step, rate, names, torch.cat([norm[None], losses])))

    def _backward(self, micro_batches: Iterator[MicroBatch]) -> tuple[list[str], Tensor]:
        """Leave the whole batch's gradient in every process, and return its losses with their names."""
        device = self.accelerator.device
        losses = zero = torch.zeros((), device=device)
        for part in micro_batches:
            with nullcontext() if part.ends_step else self.accelerator.no_sync(self.parallel_task):
                with autocast(self.precision, device):
                    sums = self.parallel_task(to_device(part.inputs, device))
                terms = torch.stack(
                    [part.weight * sums.get(name, zero) / total for name, total in part.denominators.items()]
                )
                self.accelerator.backward(terms.sum() * process_count())  # The exchange averages.
            losses = losses + terms.detach()
            if part.ends_step:
                break
        return list(part.denominators), self.accelerator.reduce(losses, "sum")

    def read_losses(self, log: LogCurves = lambda *_: None) -> float:
        """Check and record the steps since the last reading, which must precede any saving. Returns the last loss."""
        unread, self._unread = self._unread, []
        for each, (norm, *values) in zip(unread, read_rows([each.figures for each in unread]), strict=True):
            losses, loss = dict(zip(each.names, values, strict=True)), sum(values)
            if not math.isfinite(loss + norm):
                raise RecapError(
                    f"{self.task.name}: the loss or its gradient is not finite at step {each.step:,}. "
                    "Any earlier checkpoint is intact. Lower the learning rate, or set precision=fp32."
                )
            for name, value in losses.items():
                self.state.epoch_losses[name] = self.state.epoch_losses.get(name, 0.0) + value
            log(each.step, "train", {**losses, "loss": loss, "learning_rate": each.learning_rate})
        return loss

    def _end_epoch(self, epoch: int) -> None:
        state = self.state
        steps = state.step - epoch * self.steps_per_epoch
        losses = {name: total / steps for name, total in state.epoch_losses.items()}
        state.history.append({"epoch": epoch + 1, "step": state.step, "train": losses})
        state.epoch_losses = {}
        if (epoch + 1) % self.settings.validate_every and state.step < self.total_steps:
            return
        self.task.eval()
        with torch.no_grad(), autocast(self.precision, self.accelerator.device):
            validation = self.task.validate()
        state.history[-1]["val"] = dict(validation.metrics)
        # A tie goes to the later epoch: a small validation split often scores all the early ones at zero.
        improved = state.best_score is None or validation.score >= state.best_score
        if improved:
            state.best_score, state.best_step = validation.score, state.step
            self.checkpoints.save_best(state)
        figures = ", ".join(f"{name} {value:.3f}" for name, value in validation.metrics.items() if value is not None)
        parts = ", ".join(f"{name} {value:.3f}" for name, value in losses.items())
        note(
            f"{self.task.name}, epoch {epoch + 1}: training loss {sum(losses.values()):.3f} ({parts}); "
            f"validation {figures}{' (best so far)' if improved else ''}"
        )


def _optimizer(task: Task[Any], settings: TrainingSettings) -> torch.optim.AdamW:
    in_encoder = {id(parameter) for parameter in task.encoder_parameters()}
    groups: dict[tuple[float, float], list[torch.nn.Parameter]] = {}
    for parameter in task.parameters():
        if parameter.requires_grad:
            rate = settings.encoder_learning_rate if id(parameter) in in_encoder else settings.learning_rate
            decay = settings.weight_decay if parameter.ndim > 1 else 0.0  # Biases and norms do not decay.
            groups.setdefault((rate, decay), []).append(parameter)
    return torch.optim.AdamW(
        [{"params": members, "peak_lr": rate, "weight_decay": decay} for (rate, decay), members in groups.items()],
        fused=True,
    )
