"""Explanations, redrafts and model cards, through `Pipeline`."""

import json
import shutil

import pytest
import torch

from recap import Pipeline, Prior, RecapError
from recap.core.checksums import write_checksums
from recap.core.studies.store import load_corpus
from stage1.image_sources import LiveImages
from stage2.attribution import token_sources
from stage2.data.cases import Case


@pytest.fixture(scope="module")
def pipeline(tiny_run):
    return Pipeline.from_pretrained(tiny_run)


@pytest.fixture(scope="module")
def corpus(phantom_corpus):
    return load_corpus(phantom_corpus)


@pytest.fixture(scope="module")
def study(corpus):
    return next(study for study in corpus.split("test") if study.prior_id)


@pytest.fixture(scope="module")
def prior(corpus, study):
    return Prior(image=corpus.prior_of(study).image, report=corpus.prior_of(study).report)


def test_an_explanation_covers_the_draft_and_does_not_change_it(pipeline, study, prior):
    draft = pipeline.report(study.image, priors=[prior], explain=True)
    words = draft.explanation.words
    assert " ".join(word.text for word in words) == draft.report == pipeline.report(study.image, priors=[prior]).report
    assert all(0 < word.prior_share < 1 for word in words if word.prior_share) and any(w.prior_share for w in words)
    for word in words:
        assert word.edge is None or (
            word.edge in draft.explanation.edges and word.edge.destination in word.text.lower()
        )
    assert not any(word.prior_share for word in pipeline.report(study.image, explain=True).explanation.words)
    assert all((each.probability > each.threshold) == (each.status == "positive") for each in draft.observations[:-1])


@torch.no_grad()
def test_the_graphs_share_is_what_the_word_would_lose_without_it(pipeline, corpus, study):
    generator = pipeline._model.generator
    (written,), images = pipeline._model.draft([Case.of(corpus, study)]), LiveImages(generator.encoder)
    text = " ".join(["the", *generator.inputs.subgraph_of(written.case).candidates[:4]])
    mixture, targets = generator.read([written.case], [text], images)
    from_vocabulary = mixture.vocabulary_logits.softmax(-1) * (-mixture.graph.gate_logits).sigmoid()[..., None]
    expected = 1 - (from_vocabulary / mixture.log_probs().exp()).gather(-1, targets[..., None]).flatten()[:5]
    sources = token_sources(generator, written.case, text, images)
    assert [source.graph_share for source in sources] == pytest.approx(expected.tolist(), abs=1e-4)
    assert expected.max() > 0.1


def test_a_correction_reaches_stage_2_and_is_marked(pipeline, study, prior):
    plain = pipeline.report(study.image, priors=[prior])
    name = next(each.name for each in plain.observations[1:] if each.status != "positive")
    draft = pipeline.report(
        study.image, priors=[prior], observations={name: "positive"}, progressions=["worse"], explain=True
    )
    assert [(each.name, each.status) for each in draft.observations if each.corrected] == [(name, "positive")]
    assert [each.probability for each in draft.observations] == [each.probability for each in plain.observations]
    assert draft.progressions == ("Worse",)
    assert f"{name}:Positive" in {edge.source for edge in draft.explanation.edges}


def test_a_correction_that_cannot_be_followed_is_said_so(pipeline, study):
    draft = pipeline.report(study.image, observations={"Pneumonia": "positive"})  # No phantom report has the word.
    assert draft.warnings[0] == "The draft does not seem to follow the correction of: Pneumonia."


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda prior: {"progressions": ["worse"]}, "needs a prior study"),
        (lambda prior: {"priors": [prior], "prior_report": "Edema."}, "either as"),
        (lambda prior: {"priors": [Prior()]}, "neither an image nor a report"),
        (lambda prior: {"priors": [Prior(image=prior.image, report="Edema.", days_before=-1)]}, "cannot be later"),
        (lambda prior: {"priors": [Prior(image=prior.image, report="Edema.", days_before=n) for n in (9, 2)]}, "order"),
    ],
)
def test_a_wrong_history_is_refused(pipeline, study, prior, arguments, message):
    with pytest.raises(RecapError, match=message):
        pipeline.report(study.image, **arguments(prior))


def test_a_model_that_saw_no_follow_up_ignores_the_prior(tiny_run, study, prior, tmp_path):
    model = shutil.copytree(tiny_run / "model", tmp_path / "model")
    data = json.loads((model / "training.json").read_text())
    (model / "training.json").write_text(json.dumps(data | {"follow_ups": 0}))
    write_checksums(model)
    pipeline = Pipeline.from_pretrained(model)
    draft = pipeline.report(study.image, priors=[prior])
    assert (draft.report, draft.follow_up) == (pipeline.report(study.image).report, False)
    assert "trained on no follow-ups" in draft.warnings[0]


def test_the_card_has_the_data_the_scores_and_the_limits(tiny_run, corpus):
    card = (tiny_run / "model" / "README.md").read_text().replace("\\", "")
    metrics = json.loads((tiny_run / "test" / "metrics.json").read_text())
    assert f"{len(corpus.split('train'))} SYNTHETIC studies" in card
    assert f"| Clinical macro F1 | {metrics['ce_macro_f1']:.3f} |" in card
    assert metrics["signature"] in card and "knows nothing of real patients" in card


def test_a_model_that_was_trained_for_it_takes_half_a_prior(tiny_run, study, prior, tmp_path):
    model = shutil.copytree(tiny_run / "model", tmp_path / "model")
    settings = json.loads((model / "settings.json").read_text())
    settings["history"]["partial_dropout"] = 0.1
    (model / "settings.json").write_text(json.dumps(settings))
    pipeline = Pipeline.from_pretrained(model)
    report_alone = pipeline.report(study.image, prior_report=prior.report, explain=True)
    image_alone = pipeline.report(study.image, prior_image=prior.image)
    assert report_alone.follow_up and not report_alone.progressions and report_alone.explanation.words[0].prior_share
    assert image_alone.follow_up
    assert image_alone.progressions == pipeline.report(study.image, priors=[prior]).progressions
