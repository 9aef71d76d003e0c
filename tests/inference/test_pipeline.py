import json
import shutil
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from pydicom import Dataset, uid

import recap
from recap import Pipeline, Prior, RecapError
from recap.core.studies.observations import FINDINGS
from recap.core.studies.store import load_corpus
from recap.inference.exports.wording import as_text
from recap.metrics.predictions import read_predictions
from tests.invented.dicom import BETA, visit, write_image


@pytest.fixture(scope="module")
def pipeline(tiny_run, tmp_path_factory):
    """Loaded from a copy of the model folder alone."""
    return Pipeline.from_pretrained(shutil.copytree(tiny_run / "model", tmp_path_factory.mktemp("moved") / "elsewhere"))


@pytest.fixture(scope="module")
def corpus(phantom_corpus):
    return load_corpus(phantom_corpus)


@pytest.fixture(scope="module")
def pair(corpus):
    study = next(study for study in corpus.split("test") if study.prior_id)
    return study, corpus.prior_of(study)


def test_a_moved_model_gives_each_study_the_runs_draft(pipeline, corpus, tiny_run, monkeypatch):
    monkeypatch.setattr(
        "recap.models.consistency.without_contradictions", lambda text, *_: (text, [])
    )  # As in `generate`.
    for prediction in read_predictions(tiny_run / "test" / "predictions.csv"):
        study = corpus.by_id[prediction.id]
        prior = corpus.prior_of(study)
        history = {"prior_image": prior.image, "prior_report": prior.report} if prior else {}
        draft = pipeline.report(study.image, **history)
        assert (draft.raw_report, draft.follow_up) == (prediction.hypothesis, prediction.follow_up)


def test_a_pil_image_gives_the_same_draft_as_its_file(pipeline, pair):
    with Image.open(pair[0].image) as image:
        assert pipeline.report(image) == pipeline.report(pair[0].image)


def test_the_command_prints_the_pipelines_draft(cli, pipeline, tiny_run, pair, tmp_path):
    study, prior = pair
    (tmp_path / "prior.txt").write_text(prior.report, encoding="utf-16")
    arguments = [
        "report",
        tiny_run,
        study.image,
        "--prior-image",
        prior.image,
        "--prior-report",
        tmp_path / "prior.txt",
    ]
    draft = pipeline.report(study.image, prior_image=prior.image, prior_report=prior.report)
    assert cli(*arguments).out == f"{as_text(draft)}\n"
    assert cli(*arguments, "--format", "json", "--out", tmp_path / "draft.json").status == 0
    written = json.loads((tmp_path / "draft.json").read_text())
    assert written == draft.as_dict()
    assert [each["name"] for each in written["observations"]] == list(FINDINGS)
    assert all(each.keys() >= {"status", "probability"} for each in written["observations"])


@pytest.mark.parametrize(
    ("report", "with_image", "message"),
    [("No edema.", False, "prior image is missing"), (None, True, "prior report is missing"), (" ", True, "empty")],
)
def test_half_a_prior_is_refused(pipeline, pair, report, with_image, message):
    with pytest.raises(RecapError, match=message):
        pipeline.report(pair[0].image, prior_image=pair[1].image if with_image else None, prior_report=report)


@pytest.mark.parametrize("text", ["prior.txt", "Kein Nachweis eines Ergusses."])
def test_a_prior_report_of_unknown_words_is_left_out(pipeline, pair, text):
    draft = pipeline.report(pair[0].image, prior_image=pair[1].image, prior_report=text)
    assert not draft.follow_up and "knows few" in draft.warnings[0]


def test_headers_and_pictures_are_checked_as_by_the_command(pipeline, tmp_path):
    now = write_image(tmp_path / "now", **visit(2, "20240301"))
    for image, prior, message in [
        (write_image(tmp_path / "knee", BodyPartExamined="KNEE"), None, "another body part"),
        (Image.new("L", (64, 64)), None, "The image is blank"),
        (now, write_image(tmp_path / "stranger", **visit(1, "20240101", patient=BETA)), "another patient"),
        (now, write_image(tmp_path / "later", **visit(3, "20250101")), "later than"),
        (now, now, "own image"),
    ]:
        with pytest.raises(RecapError, match=message):
            pipeline.report(image, prior_image=prior, prior_report=prior and "No edema.")
    with pytest.raises(RecapError, match="another patient"):
        pipeline.report(now, lateral=tmp_path / "stranger")


def test_a_finding_without_a_training_case_is_not_assessed(pipeline, pair):
    unseen = {finding for finding, count in pipeline._model.data.positives.items() if not count}
    draft = pipeline.report(pair[0].image)
    assert {each.name for each in draft.observations if each.status == "not_assessed"} == unseen >= {"Pneumonia"}
    assert set(draft.not_assessed) == unseen


def test_a_model_without_stage_1_is_silent_on_what_it_never_saw(pipeline, pair, monkeypatch):
    model = pipeline._model
    monkeypatch.setattr(model, "predictor", None)
    monkeypatch.setattr(model.generator.vocabulary, "decode", lambda _: "no effusion or pneumonia .")
    monkeypatch.setattr(
        model.generator, "candidates", lambda cases, *_, **__: [[model.generator._post_edit(cases[0], [])]]
    )
    draft = Pipeline(model).report(pair[0].image)
    assert (draft.report, draft.observations) == ("No effusion.", ()) and "Pneumonia" in draft.not_assessed


@pytest.fixture
def prior_labels(pipeline, pair, monkeypatch):
    """Drafts as a model that was trained on `labels`. Gives the prior's positives, and the warnings about it."""
    model, cases = pipeline._model, []
    draft = model.draft
    monkeypatch.setattr(model, "draft", lambda given, images=None: cases.extend(given) or draft(given))

    def read(labels, report="Small left pleural effusion."):
        monkeypatch.setattr(model, "data", replace(model.data, labels=labels))
        warnings = Pipeline(model).report(pair[0].image, prior_image=pair[1].image, prior_report=report).warnings
        prior = cases[-1].prior
        positives = prior and [each.finding for each in prior.observations if each.positive]
        return positives, " ".join(each for each in warnings if "prior report" in each)

    return read


def test_a_prior_is_labelled_as_the_training_reports_were(prior_labels, monkeypatch):
    fractures = tuple(1 if finding == "Fracture" else None for finding in FINDINGS)
    chexbert = SimpleNamespace(name="chexbert-abc", label=lambda reports: [fractures])
    monkeypatch.setattr("recap.reports.labellers.ChexbertLabeller", lambda path: chexbert)
    assert prior_labels("chexbert-abc") == (["Fracture"], "")
    assert prior_labels("rules-v2") == (["Pleural Effusion"], "")
    positives, warning = prior_labels("chexbert-other")
    assert positives is None and "--labeller chexbert:PATH" in warning
    positives, warning = prior_labels("a label file")
    assert positives == ["Pleural Effusion"] and "labelled by rules-v2" in warning


def test_a_prior_in_the_models_own_foreign_language_is_left_out(prior_labels, monkeypatch):
    monkeypatch.setattr("recap.models.recap_model.RecapModel.knows_words_of", lambda *_: True)
    positives, warning = prior_labels("a label file", "Kein Pneumothorax.")
    assert positives is None and "not in English" in warning


def test_a_status_may_be_spelt_as_the_exports_show_it(pipeline, pair):
    draft = pipeline.report(pair[0].image, observations={"Edema": "Present", "Fracture": "absent"})
    assert [each.status for each in draft.observations if each.corrected] == ["positive", "negative"]


def test_arguments_of_the_wrong_type_get_a_message(pipeline, pair):
    prior = Prior(image=pair[1].image, report=pair[1].report, days_before="3")
    for arguments in ({"priors": prior}, {"priors": [prior]}, {"progressions": 1}):
        with pytest.raises(RecapError, match="must"):
            pipeline.report(pair[0].image, **arguments)


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda model: edit(model / "settings.json", format_version=99), "Upgrade recap"),
        (lambda model: edit(model / "settings.json", kind="other"), "newer recap"),
        (lambda model: edit(model / "vocabulary.json", words=["edema"]), "vocabulary.json is damaged"),
        (lambda model: (model / "settings.json").unlink(), "is not a model"),
        (lambda model: (model / "graph.json").unlink(), "graph.json"),
        (lambda model: (model / "stage2" / "network.safetensors").write_bytes(b"cut"), "network.safetensors"),
        (lambda model: (model / "stage1" / "encoder" / "model.safetensors").write_bytes(b"cut"), "encoder"),
        (shutil.rmtree, "does not exist"),
    ],
)
def test_a_bad_model_gets_one_message(cli, tiny_run, pair, tmp_path, damage, message):
    damage(shutil.copytree(tiny_run / "model", tmp_path / "model"))
    outcome = cli("report", tmp_path / "model", pair[0].image)
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert message in outcome.err


@pytest.mark.parametrize("content", [None, b"", b"not an image"])
def test_a_bad_image_gets_one_message(cli, tiny_run, tmp_path, content):
    if content is not None:
        (tmp_path / "chest.png").write_bytes(content)
    outcome = cli("report", tiny_run, tmp_path / "chest.png")
    assert (outcome.status, outcome.err.count("\n")) == (2, 1) and "chest.png" in outcome.err


def test_generate_changes_decoding_alone(cli, tiny_run, phantom_corpus, tmp_path):
    assert cli("generate", tiny_run, phantom_corpus, "--out", tmp_path / "p.csv").status == 0
    assert (tmp_path / "p.csv").read_bytes() == (tiny_run / "test" / "predictions.csv").read_bytes()
    outcome = cli("generate", tiny_run, phantom_corpus, "--set", "stage2.width=8", "--out", tmp_path / "p.csv")
    assert outcome.status == 2 and "fixed by training" in outcome.err


def test_public_names_resolve_and_the_cli_and_scorer_load_without_torch():
    assert [getattr(recap, name).__name__ for name in recap.__all__] == recap.__all__
    check = "import sys, recap, recap.cli, recap.metrics.scoring; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0


def test_twin_images_give_the_same_report(cli, tiny_run, pair, tmp_path):
    with Image.open(pair[0].image) as image:
        pixels = np.asarray(image)
    Image.fromarray(pixels.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    for name, stored in (("MONOCHROME2", pixels), ("MONOCHROME1", 255 - pixels)):
        dataset = Dataset()
        dataset.SOPClassUID, dataset.SOPInstanceUID = uid.ComputedRadiographyImageStorage, uid.generate_uid()
        dataset.set_pixel_data(stored, name, 8)
        dataset.save_as(tmp_path / f"{name}.dcm", enforce_file_format=True)
    outcomes = [cli("report", tiny_run, path, "--format", "json") for path in (pair[0].image, *tmp_path.iterdir())]
    assert [(outcome.status, outcome.out) for outcome in outcomes] == [(0, outcomes[0].out)] * 4


def test_a_finding_whose_side_was_learnt_has_one_in_the_json_and_on_the_page(cli, pipeline, tiny_run, pair):
    image = pair[0].image
    found = {each["name"]: each for each in pipeline.report(image).as_dict()["observations"]}
    side, probability = found["Pleural Effusion"]["side"], found["Pleural Effusion"]["side_probability"]
    assert side in ("left", "right", "both") and 1 / 3 <= probability <= 1
    assert found["Cardiomegaly"]["side"] is None and found["Pneumonia"]["side"] is None
    page = cli("report", tiny_run, image, "--format", "html", "--observation", "Pleural Effusion=positive").out
    assert f">{side} {probability:.2f}<" in page


def test_the_frontal_again_is_no_lateral(pipeline, pair):
    assert "same picture as the frontal" in pipeline.report(pair[0].image, lateral=pair[0].image).warnings[0]
