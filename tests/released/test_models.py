"""model-1 was written by commit db76c89, in format 1, and model-1.json holds that commit's drafts.

Its weights are random and were never trained. Neither may be written again.
"""

import json
from pathlib import Path

import pytest

from recap import Pipeline
from recap.core.studies.store import load_corpus

HERE = Path(__file__).parent


def test_a_model_of_the_first_release_gives_the_same_drafts(phantom_corpus):
    corpus, pipeline = load_corpus(phantom_corpus), Pipeline.from_pretrained(HERE / "model-1")
    recorded = json.loads((HERE / "model-1.json").read_text())
    assert len({each["raw_report"] for each in recorded.values()}) > 2
    for name, expected in recorded.items():
        study = corpus.by_id[name]
        prior = corpus.prior_of(study)
        history = {"prior_image": prior.image, "prior_report": prior.report} if prior else {}
        draft = pipeline.report(study.image, **history)
        assert (draft.raw_report, draft.report) == (expected["raw_report"], expected["report"])
        assert list(draft.progressions) == expected["progressions"]
        assert [each.status for each in draft.observations] == expected["statuses"].split()
        assert [each.probability for each in draft.observations] == pytest.approx(expected["probabilities"], abs=1e-4)
