import os
import time
from pathlib import Path

import pytest

from recap.metrics.nlg import meteor
from recap.metrics.predictions import Prediction
from recap.metrics.scoring import Scores, score
from recap.metrics.statistics import Statistics

PAIRS = [
    ("the ribs are whole .", "the ribs are whole ."),
    ("a big mass was seen at the apex .", "at the apex we see large masses ."),
    ("", "no fluid ."),
    ("fluid ||| on\nthe left", "left\r\nfluid ||| is small , about 5 µm"),
    ("quite different", "nothing alike here"),
]
PREDICTIONS = [Prediction(str(index), *pair) for index, pair in enumerate(PAIRS)]


@pytest.fixture
def java(tmp_path, monkeypatch):
    """Puts a shell script in Java's place."""
    monkeypatch.setattr(meteor, "_program", None)
    monkeypatch.setenv("PATH", str(tmp_path))

    def install(script):
        (tmp_path / "java").write_text(f"#!/bin/sh\nPATH={os.defpath}\n{script}\n")
        (tmp_path / "java").chmod(0o755)

    yield install
    meteor.stop_meteor()


def running(pid):
    status = Path(f"/proc/{pid}/stat")
    return status.exists() and status.read_text().split()[2] != "Z"


def test_our_sums_give_the_java_programs_own_scores(tmp_path):
    scores = score(PREDICTIONS, protocol="as-is")
    if scores.statistics.meteor_unavailable:
        pytest.skip(scores.statistics.meteor_unavailable)
    program = meteor._program
    lines = [" ".join(map(str, program.counts(*pair))) for pair in PAIRS]
    answers = [program._ask(f"EVAL ||| {' ||| '.join(lines)}\n"), *(program._process.stdout.readline() for _ in PAIRS)]
    *each, whole = map(float, answers)

    assert meteor.meteor_of_totals(scores.statistics.arrays["meteor"]) == pytest.approx(each, abs=1e-9)
    assert scores.as_dict()["meteor"] == pytest.approx(whole, abs=1e-9)
    assert (each[0], each[2]) == (1, 0)
    assert 0 < each[1] < 1
    assert score(PREDICTIONS, protocol="as-is").as_dict() == scores.as_dict()
    assert meteor._program is program
    scores.statistics.save(tmp_path / "s.json")
    assert Scores(Statistics.load(tmp_path / "s.json")).as_dict() == scores.as_dict()


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        (None, "not on the PATH"),
        ("exit 1", "stopped early"),
        ("echo java.lang.OutOfMemoryError >&2", "ran out of memory"),
        ("read line; echo nonsense; cat", "unexpected answer"),
    ],
)
def test_the_other_scores_come_without_java(java, script, reason):
    if script:
        java(script)
    scores = score(PREDICTIONS)
    figures = scores.as_dict()
    assert figures["meteor"] is None
    assert reason in figures["meteor_unavailable"]
    assert reason in scores.as_text()
    assert figures["bleu_1"] == score(PREDICTIONS, meteor=False).as_dict()["bleu_1"] > 0


def test_a_stalled_java_is_stopped_with_its_children(java, tmp_path, monkeypatch):
    monkeypatch.setattr(meteor, "TIMEOUT_SECONDS", 1)
    java(f"sleep 300 & echo $$ $! > '{tmp_path}/pids'; wait")
    assert "no answer within 1 seconds" in score(PREDICTIONS).as_dict()["meteor_unavailable"]
    pids = (tmp_path / "pids").read_text().split()
    for _ in range(100):  # The signal takes a moment to land.
        if any(map(running, pids)):
            time.sleep(0.05)
    assert len(pids) == 2
    assert not any(map(running, pids))


def test_a_java_that_died_between_calls_is_replaced(java):
    java(f"read line; echo {'1 ' * meteor.COUNTS}")
    first = meteor.meteor_counts(["a"], ["a"])
    meteor._program._process.wait()
    assert meteor.meteor_counts(["a"], ["a"]).tolist() == first.tolist()


def test_java_never_gets_a_pair_that_would_exhaust_it(java, tmp_path):
    java(f"while read line; do echo \"$line\" >> '{tmp_path}/asked'; echo {'1 ' * meteor.COUNTS}; done")
    ordinary = " ".join(f"the word{number} ." for number in range(60))
    meteor.meteor_counts([ordinary, "1 " * 9950, "1-" * 9950], [ordinary, "1 " * 9950, "1"])
    first, *pieces = (tmp_path / "asked").read_text().splitlines()
    assert first == f"SCORE ||| {ordinary} ||| {ordinary}"
    assert max(piece.count("1") for piece in pieces) < 700


def test_a_pair_aligned_in_pieces_keeps_every_word():
    scores = score(
        [Prediction("a", "mass " * 1000, "a mass"), Prediction("b", "1 " * 512, "1 " * 512)], protocol="as-is"
    )
    if scores.statistics.meteor_unavailable:
        pytest.skip(scores.statistics.meteor_unavailable)
    counts = scores.statistics.arrays["meteor"]
    assert counts[:, [0, 1, -1]].tolist() == [[1000, 2, 1], [512, 512, 512]]
    assert meteor.meteor_of_totals(counts[1]) == 1
