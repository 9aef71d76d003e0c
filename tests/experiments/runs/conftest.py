import pytest

from recap.metrics import scoring
from recap.metrics.nlg.meteor import MeteorUnavailable


@pytest.fixture(autouse=True)
def _without_meteor(monkeypatch):
    """These tests are about runs, and METEOR would add a second to each."""

    def unavailable(*_):
        raise MeteorUnavailable("left out of this test.")

    monkeypatch.setattr(scoring, "meteor_counts", unavailable)
