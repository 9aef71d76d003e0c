import pytest
import torch
from torch import nn

from recap.core.errors import RecapError
from recap.core.settings.schema import TrainingSettings
from recap.core.training.loop import Trainer
from recap.core.training.schedule import epoch_batches, learning_rate_factor
from recap.core.training.task import Task, Validation


class Regression(Task):
    name = "Regression"

    def __init__(self, scores=(), nan_from=None):
        super().__init__()
        torch.manual_seed(0)
        self.line, self.points = nn.Linear(3, 1), torch.randn(10, 3)
        self.scores, self.seen, self.calls, self.nan_from = iter(scores), [], 0, nan_from

    def lengths(self):
        return [1] * len(self.points)

    def forward(self, studies, step):
        self.calls += 1
        error = (self.line(self.points[studies]) - 1).square().sum()
        return {"error": error * torch.nan if self.calls == self.nan_from else error}

    def denominators(self, studies):
        return {"error": len(studies)}

    def encoder_parameters(self):
        return []

    def validate(self):
        self.seen.append(self.line.weight.detach().clone())
        return Validation(next(self.scores, 0.0), {})


def fit(task, folder, **settings):
    settings = TrainingSettings(**{"epochs": 3, "batch_size": 4, "learning_rate": 0.1, **settings})
    return Trainer(task, settings, folder=folder, seed=0, precision="fp32").fit()


def test_the_epoch_with_the_best_validation_score_is_kept(tmp_path):
    task = Regression(scores=[0.1, 0.9, 0.5])
    state = fit(task, tmp_path)
    assert (state.best_step, state.step) == (6, 9)
    assert torch.equal(task.line.weight, task.seen[1]) and not torch.equal(task.line.weight, task.seen[2])


def test_micro_batches_give_the_whole_batchs_weights(tmp_path):
    whole, divided = Regression(), Regression()
    fit(whole, tmp_path / "whole")
    fit(divided, tmp_path / "divided", micro_batch_size=3)
    torch.testing.assert_close(divided.state_dict(), whole.state_dict())


def test_max_steps_ends_within_an_epoch_and_still_validates(tmp_path):
    task = Regression()
    assert (fit(task, tmp_path, max_steps=2).step, task.calls, len(task.seen)) == (2, 2, 1)


def test_a_nan_loss_is_reported_and_spares_the_checkpoint(tmp_path):
    with pytest.raises(RecapError, match="not finite at step 5"):
        fit(Regression(nan_from=5), tmp_path / "faulty")
    resumed, alone = Regression(), Regression()
    fit(resumed, tmp_path / "faulty")
    fit(alone, tmp_path / "alone")
    assert resumed.calls == 6 and torch.equal(resumed.line.weight, alone.line.weight)


@pytest.mark.parametrize("buckets", [1, 3])
def test_an_epoch_holds_every_study_once(buckets):
    epochs = [epoch_batches(range(23), batch_size=4, buckets=buckets, seed=1, epoch=epoch) for epoch in (0, 1)]
    assert epochs[0] != epochs[1]
    assert all(sorted(study for batch in batches for study in batch) == list(range(23)) for batches in epochs)


def test_the_learning_rate_rises_and_falls():
    factors = [learning_rate_factor(step, total_steps=6, warmup_share=0.34) for step in range(6)]
    assert factors == [0.5, 1.0, 1.0, 0.75, 0.5, 0.25]
