"""The one training loop: AdamW, a linear schedule, selection on validation, and resuming.

Every random draw follows from the seed and the step, so a resumed training ends where an uninterrupted one does.
Several processes share each batch, and so take the steps that one would.
"""

import math
import time
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs

from recap.core.console import note, progress
from recap.core.errors import RecapError
from recap.core.processes import process_count, process_index, wait_for_everyone
from recap.core.settings.schema import Precision, TrainingSettings
from recap.core.training.checkpoints import Checkpoints, TrainingState
from recap.core.training.curves import open_curves
from recap.core.training.devices import autocast, default_device
from recap.core.training.schedule import epoch_batches, learning_rate_factor
from recap.core.training.task import Task

MAX_GRAD_NORM = 1.0


class Trainer:
    """Trains a task, with its checkpoints in `folder`."""

    def __init__(
        self, task: Task, settings: TrainingSettings, *, folder: Path, seed: int, precision: Precision, buckets: int = 1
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

    def fit(self) -> TrainingState:
        """Train, from the folder's checkpoint if it has a sound one, and leave the best weights in the task."""
        self.state = self.checkpoints.resume()
        if self.state.step:
            note(f"{self.task.name}: resuming at step {self.state.step:,} of {self.total_steps:,}")
        wait_for_everyone()
        self.task.train()  # A part that was left in eval mode would keep the weights that it packed for inference.
        state, last_saved = self.state, time.monotonic()
        with (
            progress(self.task.name, self.total_steps, done=state.step) as advance,
            open_curves(self.folder, steps_done=state.step) as log,
        ):
            while state.step < self.total_steps:
                epoch, done = divmod(state.step, self.steps_per_epoch)
                batches = epoch_batches(
                    self.lengths, batch_size=self.settings.batch_size, buckets=self.buckets, seed=self.seed, epoch=epoch
                )
                for batch in batches[done:][: self.total_steps - state.step]:
                    losses = self.step(batch)
                    loss = sum(losses.values())
                    advance(status=f"epoch {epoch + 1}, loss {loss:.3f}")
                    rate = max(group["lr"] for group in self.optimizer.param_groups)
                    log(state.step, "train", {**losses, "loss": loss, "learning_rate": rate})
                    epoch_ended = state.step % self.steps_per_epoch == 0 or state.step == self.total_steps
                    if epoch_ended:
                        self._end_epoch(epoch)
                        log(state.step, "val", state.history[-1].get("val", {}))
                    if epoch_ended or time.monotonic() - last_saved >= self.settings.checkpoint_seconds:
                        self.checkpoints.save(state)
                        last_saved = time.monotonic()
        wait_for_everyone()
        self.checkpoints.load_best()
        wait_for_everyone()
        self.task.eval()
        return state

    def step(self, batch: list[int]) -> dict[str, float]:
        state, settings = self.state, self.settings
        torch.manual_seed(int(np.random.default_rng([self.seed, 1, state.step, process_index()]).integers(2**62)))
        if not self.task.training:
            self.task.train()
        losses = self._backward(batch)
        parameters = [parameter for group in self.optimizer.param_groups for parameter in group["params"]]
        norm = self.accelerator.clip_grad_norm_(parameters, MAX_GRAD_NORM)
        if not math.isfinite(sum(losses.values()) + float(norm)):
            raise RecapError(
                f"{self.task.name}: the loss or its gradient is not finite at step {state.step + 1:,}. "
                "Any earlier checkpoint is intact. Lower the learning rate, or set precision=fp32."
            )
        factor = learning_rate_factor(state.step, total_steps=self.total_steps, warmup_share=settings.warmup_share)
        for group in self.optimizer.param_groups:
            group["lr"] = group["peak_lr"] * factor
        self.optimizer.step()
        self.optimizer.zero_grad()
        state.step += 1
        for name, value in losses.items():
            state.epoch_losses[name] = state.epoch_losses.get(name, 0.0) + value
        return losses

    def _backward(self, batch: list[int]) -> dict[str, float]:
        """Leave the whole batch's gradient in every process, and return its losses."""
        denominators = self.task.denominators(batch)
        own = batch[process_index() :: process_count()]
        # A process left without a study must still join the exchange of gradients, so it takes one at no weight.
        own, weight = (own, 1.0) if own else (batch[:1], 0.0)
        size = self.settings.micro_batch_size or len(own)
        losses = torch.zeros(len(denominators), device=self.accelerator.device)
        for start in range(0, len(own), size):
            with nullcontext() if start + size >= len(own) else self.accelerator.no_sync(self.parallel_task):
                with autocast(self.precision, self.accelerator.device):
                    sums = self.parallel_task(own[start : start + size], self.state.step)
                terms = torch.stack(
                    [weight * sums.get(name, losses.new_zeros(())) / total for name, total in denominators.items()]
                )
                self.accelerator.backward(terms.sum() * process_count())  # The exchange averages.
            losses += terms.detach()
        return dict(zip(denominators, self.accelerator.reduce(losses, "sum").tolist(), strict=True))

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


def _optimizer(task: Task, settings: TrainingSettings) -> torch.optim.AdamW:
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
