import json

import bert_score
import pytest

from recap import RecapError, score
from recap.metrics import model_based
from recap.metrics.predictions import Prediction, write_predictions
from tests.invented.scorers import write_distilbert, write_radgraph

DRAFTS = ["Small left effusion, mild edema. No large right effusion.", "The lungs are clear.", "No edema.", ""]
REFERENCES = ["Large left effusion, mild edema.", "The lungs are clear.", "Mild edema. Small effusion.", "No edema."]


@pytest.fixture(autouse=True)
def _stand_ins(tmp_path, monkeypatch):
    """transformers takes a folder of the model's name before the hub."""
    monkeypatch.chdir(tmp_path)
    yield
    model_based._bert_scorer.cache_clear()
    model_based._radgraph_scorer.cache_clear()


@pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")
def test_bertscore_is_its_packages(tmp_path):
    write_distilbert(tmp_path / "distilbert-base-uncased")
    found = list(score(DRAFTS, REFERENCES, metrics=["bertscore"], meteor=False).per_study["bertscore"])
    options = {"model_type": "distilbert-base-uncased", "lang": "en", "rescale_with_baseline": True}
    assert found[:3] == pytest.approx(bert_score.score(DRAFTS[:3], REFERENCES[:3], **options)[2].tolist(), abs=1e-5)
    assert found[3] < 0 < found[0] < found[1] == pytest.approx(1, abs=1e-5)  # An empty draft has 0 before rescaling.


def test_radgraph_is_its_packages_partial_reward_and_leaves_stdout_alone(cli, tmp_path, monkeypatch):
    with model_based._running_their_code():
        from radgraph import RadGraph
        from radgraph.rewards import compute_reward

        write_radgraph(tmp_path / "radgraph-xl")
        graphs = RadGraph(model_cache_dir=str(tmp_path))([*DRAFTS[:3], *REFERENCES[:3]])
    expected = [compute_reward(graphs[str(n)], graphs[str(n + 3)], "partial") for n in range(3)]
    assert 0 < expected[0] < expected[1] == 1

    monkeypatch.setattr("radgraph.radgraph.CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(model_based, "_BATCH_SIZE", 3)
    write_predictions(tmp_path / "p.csv", map(Prediction, "abcd", DRAFTS, REFERENCES))
    outcome = cli("score", "p.csv", "--metric", "radgraph", "--no-meteor", "--json")
    assert json.loads(outcome.out)["radgraph"] == pytest.approx(sum(expected) / 4)


def test_a_missing_package_or_model_is_named(tmp_path, monkeypatch):
    (tmp_path / "distilbert-base-uncased").mkdir()
    (tmp_path / "distilbert-base-uncased" / "config.json").write_text("cut short")
    with pytest.raises(RecapError, match="BERTScore cannot load its model"):
        score(DRAFTS, REFERENCES, metrics=["bertscore"], meteor=False)
    monkeypatch.setattr(model_based, "find_spec", lambda package: None)
    with pytest.raises(RecapError, match="needs the extra metrics"):
        score(DRAFTS, REFERENCES, metrics=["radgraph"], meteor=False)
