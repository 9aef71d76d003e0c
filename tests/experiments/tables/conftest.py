import pytest

from recap.metrics import scoring
from recap.metrics.nlg.meteor import MeteorUnavailable
from tests.conftest import run_recap
from tests.tiny import tiny_options

QUICK = tiny_options("stage1.epochs=1", "stage2.epochs=1", "generation.beams=1", "max_length=16")


def _unavailable(*_):
    raise MeteorUnavailable("left out of this test.")


@pytest.fixture(scope="module", autouse=True)
def _without_meteor(tiny_run):
    """After `tiny_run`, which other tests expect to have METEOR."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scoring, "meteor_counts", _unavailable)
        yield


@pytest.fixture(scope="module")
def benchmark(_without_meteor, phantom_corpus, tmp_path_factory):
    """A finished `recap tables`, with one seed and all ablations."""
    folder = tmp_path_factory.mktemp("benchmark")
    run_recap("tables", phantom_corpus, *QUICK, "--seeds", 1, "--out", folder)
    return folder
