import pytest

from recap import Pipeline
from tests.conftest import run_recap
from tests.simulated_device import is_on_device, on_simulated_device

VARIANTS = {
    "frozen": ("inputs=both", "generation.no_repeat_ngram=2"),
    "adapters": (
        *("training.tune_encoder=true", "lora.rank=2", "projection.rank=null", "inputs=prior_image"),
        *("generation.beams=2", "generation.repetition_penalty=2", "training.select_by=bleu_4"),
    ),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_it_trains_and_drafts_on_a_simulated_device(variant, corpus, phantom_corpus, options, tmp_path):
    study = next(study for study in corpus.split("test") if study.prior_id)
    prior = corpus.prior_of(study)
    with on_simulated_device():
        run_recap("run", phantom_corpus, *options("limit=4", *VARIANTS[variant]), "--out", tmp_path / "run")
        pipeline = Pipeline.from_pretrained(tmp_path / "run")
        model = pipeline._model
        assert all(is_on_device(next(part.parameters())) for part in (model.encoder, model.parts, model.language.model))
        assert pipeline.report(study.image, prior_image=prior.image, prior_report=prior.report).follow_up
