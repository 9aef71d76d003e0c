"""The benchmark compares like with like."""

import pytest

from benchmarks.contenders import make_job

SMALL = ["encoder.image_size=32", "stage2.width=32", "stage2.feed_forward_width=32", "stage2.initial_deviation=0.1"]
NO_DROPOUT = ["stage2.dropout=0", "stage2.inner_dropout=0", "stage2.learning_rate=0.003"]
VIT = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}


def test_the_baseline_writes_our_drafts():
    baseline, ours = (make_job("generate", name, SMALL, VIT)() for name in ("baseline", "fp32"))
    assert baseline == ours
    assert len(set(ours)) > 1 and {len(draft.split()) for draft in ours} == {60}


def test_the_baseline_takes_our_training_steps():
    jobs = [make_job("train", name, [*SMALL, *NO_DROPOUT, "graph.top_k=4"], VIT) for name in ("baseline", "fp32")]
    baseline, ours = ([job() for _ in range(3)] for job in jobs)
    assert ours == pytest.approx(baseline, abs=1e-3)
    assert ours[2] < ours[0] - 0.1
