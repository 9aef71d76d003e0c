"""The one training loop: AdamW, a linear schedule, selection on validation, and resuming.

Every random draw follows from the seed and the step, so a resumed training ends where an uninterrupted one does.
"""

import math
import time
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator

from recap.core.console import note, progress
from recap.core.errors import RecapError
from recap.core.settings.schema import Precision, TrainingSettings
from recap.core.training.checkpoints import TrainingState, load_checkpoint, save_checkpoint
from recap.core.training.devices import autocast, default_device
from recap.core.training.schedule import epoch_batches, learning_rate_factor
from recap.core.training.task import Task
from recap.core.training.weights import load_weights, write_tensors


class Trainer:
    def __init__(
        self, task: Task, settings: TrainingSettings, *, folder: Path, seed: int, precision: Precision, buckets: int = 1
    ) -> None:
        self.task, self.settings, self.seed, self.precision, self.buckets = task, settings, seed, precision, buckets
        self.checkpoint_path = folder / "checkpoint.safetensors"
        self.best_path = folder / "best.safetensors"
        self.accelerator = Accelerator(cpu=default_device().type == "cpu")
        if self.accelerator.num_processes > 1:
            raise RecapError("Training runs in one process. Start it without torchrun or accelerate launch.")
        task.to(self.accelerator.device)
        self.optimizer = _optimizer(task, settings)
        self.lengths = task.lengths()
        self.steps_per_epoch = math.ceil(len(self.lengths) / settings.batch_size)
        self.total_steps = settings.max_steps or settings.epochs * self.steps_per_epoch
        self.state = TrainingState()

    def fit(self) -> TrainingState:
        """Train, from the folder's checkpoint if it has one, and leave the best weights in the task."""
        if self.checkpoint_path.exists():
            self.state = load_checkpoint(self.checkpoint_path, self.task, self.optimizer)
            note(f"{self.task.name}: resuming at step {self.state.step:,} of {self.total_steps:,}")
        state, last_saved = self.state, time.monotonic()
        with progress(self.task.name, self.total_steps, done=state.step) as advance:
            while state.step < self.total_steps:
                epoch, done = divmod(state.step, self.steps_per_epoch)
                batches = epoch_batches(
                    self.lengths, batch_size=self.settings.batch_size, buckets=self.buckets, seed=self.seed, epoch=epoch
                )
                for batch in batches[done:][: self.total_steps - state.step]:
                    loss = self._step(batch)
                    advance(status=f"epoch {epoch + 1}, loss {loss:.3f}")
                    epoch_ended = state.step % self.steps_per_epoch == 0 or state.step == self.total_steps
                    if epoch_ended:
                        self._end_epoch(epoch)
                    if epoch_ended or time.monotonic() - last_saved >= self.settings.checkpoint_seconds:
                        save_checkpoint(self.checkpoint_path, self.task, self.optimizer, state)
                        last_saved = time.monotonic()
        load_weights(self.task, self.best_path)
        self.task.eval()
        return state

    def _step(self, batch: list[int]) -> float:
        state, settings = self.state, self.settings
        rng = np.random.default_rng([self.seed, 1, state.step])
        torch.manual_seed(int(rng.integers(2**62)))
        if not self.task.training:
            self.task.train()
        denominators = self.task.denominators(batch)
        losses = dict.fromkeys(denominators, 0.0)
        size = settings.micro_batch_size or len(batch)
        for start in range(0, len(batch), size):
            with autocast(self.precision, self.accelerator.device):
                sums = self.task(batch[start : start + size], rng)
            terms = {name: total / denominators[name] for name, total in sums.items()}
            self.accelerator.backward(sum(terms.values()))
            for name, term in terms.items():
                losses[name] += term.item()
        parameters = [parameter for group in self.optimizer.param_groups for parameter in group["params"]]
        norm = self.accelerator.clip_grad_norm_(parameters, settings.max_grad_norm)
        loss = sum(losses.values())
        if not math.isfinite(loss + float(norm)):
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
            write_tensors(self.best_path, self.task.state_dict())
            state.best_score, state.best_step = validation.score, state.step
        figures = ", ".join(f"{name} {value:.3f}" for name, value in validation.metrics.items() if value is not None)
        note(
            f"{self.task.name}, epoch {epoch + 1}: training loss {sum(losses.values()):.3f}; "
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
