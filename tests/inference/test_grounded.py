"""A grounded model from training to `Pipeline`, with an indication and an impression."""

import json
from dataclasses import replace

import pytest

from recap import Pipeline
from recap.core.errors import RecapError
from recap.core.studies.store import load_corpus
from recap.metrics.predictions import read_predictions
from recap.metrics.signature import parse_signature
from recap.reports.details import read_details
from recap.reports.labellers.rules import mentions
from stage2.data.cases import Case

EFFUSION, LESION = "Pleural Effusion", "Lung Lesion"


@pytest.fixture(scope="module")
def run(grounded_run):
    return grounded_run


@pytest.fixture(scope="module")
def pipeline(run):
    return Pipeline.from_pretrained(run)


@pytest.fixture(scope="module")
def corpus(run):
    return load_corpus(run / "corpus")


@pytest.fixture
def image(corpus):
    return corpus.split("test")[0].image


def test_each_section_is_scored_against_its_own_references_under_a_signature_that_names_it(run, corpus):
    for folder, section in ((run / "test", "findings"), (run / "test" / "impression", "impression")):
        signature = parse_signature(json.loads((folder / "metrics.json").read_text())["signature"])
        assert (signature["sections"], signature["indication"]) == (section, "read")
        references = [row.reference for row in read_predictions(folder / "predictions.csv")]
        assert references == [study.sections[section] for study in corpus.split("test")]


def test_no_draft_states_a_detail_without_evidence_and_a_batch_changes_none(pipeline, corpus):
    cases = [Case.of(corpus, study) for study in corpus.split("test")]
    outputs = pipeline._model.draft(cases)
    stated = [
        ((*key, value) in each.case.details)
        for each in outputs
        for key, values in read_details(each.text).items()
        for value in values
    ]
    assert stated and all(stated)
    assert [pipeline._model.draft([case])[0].text for case in cases[:3]] == [each.text for each in outputs[:3]]


def test_the_indication_reaches_the_network(pipeline, corpus):
    generator, case = pipeline._model.generator, Case.of(corpus, corpus.split("test")[0])
    given, without = (
        generator.inputs([each], "cpu").observation_ids[0].tolist() for each in (case, replace(case, indication=""))
    )
    assert generator.vocabulary.decode(given[len(without) :]) == "cough ."


def test_a_side_and_a_size_are_followed_and_credited_to_the_user(pipeline, image):
    before = pipeline.report(image)
    draft = pipeline.report(image, sides={"pleural effusion": "Right"}, sizes={EFFUSION: "large"}, explain=True)
    for section in (draft.findings, draft.impression):
        details = read_details(section)
        assert (details[EFFUSION, "side"], details[EFFUSION, "size"]) == ({"right"}, {"severe"})
    (shown,) = (each for each in draft.observations if each.name == EFFUSION)
    assert (shown.status, shown.side, shown.size, shown.corrected) == ("positive", "right", "severe", True)
    assert sum(word.evidence == "user" for word in draft.explanation.words) == 2

    def others(text):
        return {each for each in mentions(text) if each.finding != EFFUSION and each.label}

    assert others(draft.findings) == others(before.findings)


def test_the_command_prints_both_sections(cli, run, image):
    options = ("--side", f"{LESION}=left", "--indication", "Cough", "--format", "json")
    draft = json.loads(cli("report", run, image, *options).out)
    assert draft["report"] == f"{draft['findings']}\n\nImpression: {draft['impression']}"
    assert read_details(draft["findings"])[LESION, "side"] == {"left"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sides": {"Cardiomegaly": "left"}}, "Cardiomegaly has no side"),
        ({"sizes": {EFFUSION: "huge"}}, "huge"),
        ({"sides": {EFFUSION: "left"}, "observations": {EFFUSION: "negative"}}, "also set as not present"),
        ({"sides": {EFFUSION: "left"}, "observations": {"No Finding": "positive"}}, "also set as not present"),
        ({"sides": ["left"]}, "must map findings"),
        ({"indication": "cough " * 400}, "over 2,000 characters"),
    ],
)
def test_a_wrong_detail_gets_a_message(pipeline, image, options, message):
    with pytest.raises(RecapError, match=message):
        pipeline.report(image, **options)


def test_a_model_that_is_not_grounded_says_what_it_cannot_take(tiny_run, image):
    pipeline = Pipeline.from_pretrained(tiny_run)
    assert any("ignores the indication" in each for each in pipeline.report(image, indication="Cough").warnings)
    with pytest.raises(RecapError, match="takes no side or size"):
        pipeline.report(image, sides={EFFUSION: "left"})
