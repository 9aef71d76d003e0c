from itertools import count
from types import SimpleNamespace

from recap.core.console import progress


def test_a_log_line_gives_the_time_left_at_the_pace_since_resuming(capsys, monkeypatch):
    clock = count(0, 20)
    monkeypatch.setattr("recap.core.console.time", SimpleNamespace(monotonic=lambda: next(clock)))
    with progress("Stage 2", 1000, done=800) as advance:
        for _ in range(4):
            advance(status="loss 1.5")
    assert capsys.readouterr().err.splitlines() == [
        "Stage 2: 802/1,000, 1:06:00 left, loss 1.5",
        "Stage 2: 804/1,000, 1:05:20 left, loss 1.5",
    ]
