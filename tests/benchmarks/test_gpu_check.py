"""`make gpu-check` passes where all is well, and fails where it is not."""

import json
from functools import partial

import pytest

from benchmarks.gpu_check.__main__ import run_checks
from benchmarks.gpu_check.outputs import compare_with_cpu
from benchmarks.gpu_check.training import train_and_resume
from recap.core.training.checkpoints import Checkpoints
from stage2.modeling import layers
from tests.simulated_device import is_on_device, on_simulated_device

VIT = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
SMALL = [
    *("encoder.image_size=32", "stage2.width=16", "stage2.feed_forward_width=16", "stage2.initial_deviation=0.1"),
    *("max_length=6", "graph.top_k=2", *(f"stage2.{part}_layers=1" for part in ("encoder", "decoder", "graph"))),
]


@pytest.mark.parametrize("scale", [1.0, 1.05])
def test_a_device_whose_attention_is_off_is_found(scale, monkeypatch):
    attend = layers.attend

    def on_that_device(queries, *others, **options):
        return attend(queries, *others, **options) * (scale if is_on_device(queries) else 1.0)

    monkeypatch.setattr(layers, "attend", on_that_device)
    with on_simulated_device():
        assert compare_with_cpu(SMALL, VIT)["passed"] == (scale == 1.0)


def test_a_training_that_resumes_without_its_weights_is_found(monkeypatch):
    restore = Checkpoints._restore
    monkeypatch.setattr(
        Checkpoints, "_restore", lambda self, saved: self.model.name == "Stage 2" or restore(self, saved)
    )
    found = train_and_resume([*SMALL, "stage2.loader_workers=0"], VIT)
    assert (found["stage1"]["resumes"], found["stage2"]["resumes"], found["passed"]) == (True, False, False)


def test_a_check_that_crashes_is_recorded_and_the_others_still_run(tmp_path):
    checks = {"absent": partial(dict, passed=None), "sound": partial(dict, passed=True)}
    assert run_checks(checks, tmp_path / "out.json")
    assert not run_checks({"crash": lambda: 1 / 0, **checks}, tmp_path / "out.json")
    found = json.loads((tmp_path / "out.json").read_text())
    assert (
        "ZeroDivisionError" in found["crash"]["error"][-1] and found["sound"]["passed"] and found["hardware"]["device"]
    )
