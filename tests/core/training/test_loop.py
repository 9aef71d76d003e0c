import pytest
import torch
from torch import nn

from recap.core.errors import RecapError
from recap.core.settings.schema import TrainingSettings
from recap.core.training.kernels import Linear
from recap.core.training.loop import Trainer
from recap.core.training.schedule import epoch_batches, learning_rate_factor
from recap.core.training.task import Task, Validation
from tests.invented.damage import DAMAGES


class Regression(Task):
    name = "Regression"

    def __init__(self, scores=(), nan_from=None):
        super().__init__()
        torch.manual_seed(0)
        self.line, self.points = nn.Linear(3, 1), torch.randn(10, 3)
        self.register_buffer("bulk", torch.ones(4096))  # Puts the middle of a saved file past its header.
        self.scores, self.seen, self.calls, self.nan_from = iter(scores), [], 0, nan_from

    def lengths(self):
        return [1] * len(self.points)

    def prepare(self, studies, step):
        return self.points[studies] * (1 + step / 10)

    def forward(self, inputs):
        self.calls += 1
        error = (self.line(inputs) - 1).square().sum()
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


def test_workers_change_no_weight_and_resume_exactly(tmp_path):
    alone, resumed = Regression(), Regression()
    expected = fit(alone, tmp_path / "alone", micro_batch_size=3)
    with pytest.raises(RecapError, match="not finite at step 5"):
        fit(Regression(nan_from=8), tmp_path / "helped", micro_batch_size=3, loader_workers=1, checkpoint_seconds=0)
    assert fit(resumed, tmp_path / "helped", micro_batch_size=3, loader_workers=2) == expected
    assert resumed.calls == 8 and torch.equal(resumed.line.weight, alone.line.weight)


def test_a_workers_message_reaches_the_user_as_it_is(tmp_path):
    class Unreadable(Regression):
        def prepare(self, studies, step):
            raise RecapError(f"{torch.utils.data.get_worker_info().id}.png is damaged.")

    with pytest.raises(RecapError, match=r"^0\.png is damaged\.$"):
        fit(Unreadable(), tmp_path, loader_workers=1)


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


@pytest.mark.parametrize("damage", [*DAMAGES, "empty", "missing"])
@pytest.mark.parametrize(
    ("name", "scores", "resumed_epochs"),
    [("checkpoint", [0.9, 0.1, 0.5], 0), ("best", [0.9, 0.1, 0.5], 0), ("best", [0.1, 0.9, 0.5], 2)],
)
def test_training_goes_on_from_what_is_sound_and_ends_as_if_undisturbed(tmp_path, damage, name, scores, resumed_epochs):
    with pytest.raises(RecapError, match="not finite at step 8"):
        fit(Regression(scores, nan_from=8), tmp_path / "damaged")
    path = tmp_path / "damaged" / f"{name}.safetensors"
    if damage == "missing":
        path.unlink()
    else:
        path.write_bytes(b"" if damage == "empty" else DAMAGES[damage](path.read_bytes()))
    resumed, alone = Regression(scores[resumed_epochs:]), Regression(scores)
    assert fit(resumed, tmp_path / "damaged") == fit(alone, tmp_path / "alone")
    torch.testing.assert_close(resumed.state_dict(), alone.state_dict(), rtol=0, atol=0)
    assert resumed.calls == 9 - 3 * resumed_epochs


def test_best_weights_older_than_the_checkpoint_says_are_not_kept(tmp_path):
    scores = [0.1, 0.9, 0.5]
    with pytest.raises(RecapError, match="not finite"):
        fit(Regression(scores, nan_from=4), tmp_path / "early")
    alone, resumed = Regression(scores), Regression(scores)
    fit(alone, tmp_path / "late")
    (tmp_path / "early" / "best.safetensors").replace(tmp_path / "late" / "best.safetensors")
    fit(resumed, tmp_path / "late")
    assert torch.equal(resumed.line.weight, alone.line.weight)


def test_a_checkpoints_record_of_its_step_is_checked_too(tmp_path):
    with pytest.raises(RecapError, match="not finite"):
        fit(Regression(nan_from=5), tmp_path)
    path = tmp_path / "checkpoint.safetensors"
    path.write_bytes(path.read_bytes().replace(rb"{\"step\": 3", rb"{\"step\": 7"))
    task = Regression()
    fit(task, tmp_path)
    assert task.calls == 9


def test_checkpoints_are_private(tmp_path):
    fit(Regression(), tmp_path / "run")
    assert {path.stat().st_mode & 0o777 for path in (tmp_path / "run").iterdir()} == {0o600}
    assert (tmp_path / "run").stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("buckets", [1, 3])
def test_an_epoch_holds_every_study_once(buckets):
    epochs = [epoch_batches(range(23), batch_size=4, buckets=buckets, seed=1, epoch=epoch) for epoch in (0, 1)]
    assert epochs[0] != epochs[1]
    assert all(sorted(study for batch in batches for study in batch) == list(range(23)) for batches in epochs)


def test_the_learning_rate_rises_and_falls():
    factors = [learning_rate_factor(step, total_steps=6, warmup_share=0.34) for step in range(6)]
    assert factors == [0.5, 1.0, 1.0, 0.75, 0.5, 0.25]


def test_a_part_left_in_eval_mode_is_validated_with_its_trained_weights(tmp_path):
    class Wide(Regression):
        def validate(self):
            torch.testing.assert_close(self.wide(self.inputs), self.inputs @ self.wide.weight.T, atol=1e-4, rtol=0)
            return super().validate()

        def forward(self, inputs):
            assert self.wide.training
            return {"error": self.wide(self.inputs).square().sum()}

    task = Wide()
    task.wide, task.inputs = Linear(512, 256, bias=False).eval(), torch.randn(2, 512)
    with torch.no_grad():
        task.wide(task.inputs)  # Packs the weight, on processors where that pays.
    assert fit(task, tmp_path, epochs=1).step == 3
