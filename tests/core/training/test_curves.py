import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from recap.core.errors import RecapError
from recap.core.training.curves import CurveDestination, sending_curves
from recap.experiments.runs.folder import RunFolder
from tests.core.training.test_loop import Regression, fit
from tests.tiny import tiny_options


def read_curves(folder):
    events = EventAccumulator(str(folder)).Reload()
    assert {kind for kind, tags in events.Tags().items() if tags} == {"scalars"}
    return {tag: [(each.step, each.value) for each in events.Scalars(tag)] for tag in events.Tags()["scalars"]}


def test_a_resumed_training_has_the_curve_of_an_uninterrupted_one(tmp_path):
    with sending_curves(CurveDestination("tensorboard", tmp_path / "curves", tmp_path)):
        with pytest.raises(RecapError, match="not finite at step 6"):
            fit(Regression(nan_from=6), tmp_path / "resumed")
        fit(Regression(), tmp_path / "resumed")
        fit(Regression(), tmp_path / "alone" / "fold-1")
    resumed = read_curves(tmp_path / "curves" / "resumed")
    assert resumed == read_curves(tmp_path / "curves" / "alone-fold-1")
    assert [step for step, _ in resumed["train/loss"]] == list(range(1, 10))


def test_a_runs_curves_are_its_history_and_are_no_reason_to_train_again(cli, phantom_corpus, tmp_path):
    assert cli("stage1", phantom_corpus, *tiny_options("log_with=tensorboard"), "--out", tmp_path).status == 0
    curves, history = (
        read_curves(tmp_path / "curves" / "stage1"),
        RunFolder(tmp_path).record("stage1").results["history"],
    )
    assert curves["val/auroc"] == [(each["step"], pytest.approx(each["val"]["auroc"])) for each in history]
    first_epoch = [loss for step, loss in curves["train/loss"] if step <= history[0]["step"]]
    assert sum(first_epoch) / len(first_epoch) == pytest.approx(sum(history[0]["train"].values()))
    assert (tmp_path / "curves").stat().st_mode & 0o777 == 0o700
    assert "already done" in cli("stage1", phantom_corpus, *tiny_options(), "--out", tmp_path).err


@pytest.mark.parametrize(("tracker", "cure"), [("wandb", "pip install wandb"), ("tensorbord", "'tensorboard'")])
def test_a_tracker_that_is_not_there_is_refused(cli, phantom_corpus, tmp_path, monkeypatch, tracker, cure):
    monkeypatch.setattr("accelerate.tracking.get_available_trackers", list)
    outcome = cli("stage1", phantom_corpus, *tiny_options(f"log_with={tracker}"), "--out", tmp_path)
    assert outcome.status == 2 and cure in outcome.err
