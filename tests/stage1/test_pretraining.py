import csv
import json
import shutil
from dataclasses import replace

import pytest
import torch
from PIL import Image, ImageOps
from sklearn.metrics import roc_auc_score

from recap.core.settings.schema import EncoderSettings, ScratchSettings
from recap.core.studies.observations import FINDINGS
from recap.core.studies.store import load_corpus
from recap.core.training.loop import Trainer
from recap.experiments.runs.saved_stage1 import SavedStage1
from recap.prepare.inspection.description import describe
from stage1.encoder import VisionEncoder
from stage1.image_sources import CachedLowerBlocks, LiveImages
from stage1.label_heads import LabelTargets
from stage1.locator import Location
from stage1.pretraining import in_pairs
from tests.simulated_device import on_simulated_device, step_waits  # noqa: F401
from tests.stage1.conftest import PRETRAINING
from tests.tiny import tiny_options


def loaded(run):
    saved = SavedStage1.find(run)
    return saved.load(saved.settings, trust_code=False)


def test_it_learns_what_where_and_what_changed(cli, pretrained, labelled_corpus, tmp_path):
    outcome = cli("evaluate", pretrained, labelled_corpus, "--json", "--out", tmp_path / "each.csv")
    scores = json.loads(outcome.out)
    assert scores["findings"]["Emphysema"]["auroc"] > 0.95 and scores["findings"]["Edema"]["auroc"] is None
    assert scores["side_accuracy"] > 0.95 and scores["pointing_accuracy"] > 0.9 and scores["change_auroc"] > 0.8
    assert scores["not_assessed"] == ["Hernia", "Edema"] and scores["findings"]["Hernia"]["precision"] is None

    studies = load_corpus(labelled_corpus).by_id
    rows = list(csv.DictReader((tmp_path / "each.csv").read_text().splitlines()))
    gold = [studies[row["id"]].finding_labels["Hernia"] for row in rows]
    expected = roc_auc_score(gold, [float(row["Hernia"]) for row in rows])
    assert len(rows) == 60 and scores["findings"]["Hernia"]["auroc"] == pytest.approx(expected, abs=2e-3)
    assert Image.open(tmp_path / "each.png").format == "PNG"


def test_left_is_the_patients_left_and_mirror_images_teach_the_other_side(pretrained, labelled_corpus):
    predictor, corpus = loaded(pretrained), load_corpus(labelled_corpus)
    picture = Image.open(next(study for study in corpus.split("test") if study.finding_labels["Emphysema"]).image)
    with torch.no_grad():
        location = predictor.heads.locator(LiveImages(predictor.encoder)([picture, ImageOps.mirror(picture)]).patches)
    assert location.side[:, 0].argmax(dim=-1).tolist() == [0, 1]  # Drawn on the image's right; then mirrored.


def test_an_unknown_label_costs_nothing(labelled_corpus):
    corpus = load_corpus(labelled_corpus)
    studies = [
        replace(study, finding_labels={"Hernia": label}) for study, label in zip(corpus.studies, (0, -1), strict=False)
    ]
    targets = LabelTargets.of(corpus, studies, ("Hernia", "Edema"))
    presence, change = torch.zeros(2, 2, requires_grad=True), torch.zeros(1, 2, 4, requires_grad=True)
    sum(targets.loss_sums(Location(presence, None, None), change).values()).backward()
    assert presence.grad.tolist() == [[0.5, 0], [-0.5, 0]]
    assert change.grad.tolist() == [[[0.25, -0.75, 0.25, 0.25], [0] * 4]]  # It appeared, which is worse.


def test_pairs_hold_each_study_once(labelled_corpus):
    first = load_corpus(labelled_corpus).studies[0]
    chain = [replace(first, id=str(n), prior_id=str(n - 1) if n else None) for n in range(5)]
    assert [[study.id for study in group] for group in in_pairs(chain)] == [["0", "1"], ["2", "3"], ["4"]]


@pytest.mark.parametrize("mirrored", [False, True])
def test_cached_lower_blocks_equal_the_whole_encoder(labelled_corpus, tmp_path, mirrored):
    settings = EncoderSettings(name="scratch", image_size=32, finding_grid=4, tuned_layers=1, scratch=ScratchSettings())
    encoder = VisionEncoder.from_settings(settings).eval()
    paths = [study.image for study in load_corpus(labelled_corpus).studies[:3]]
    cached = CachedLowerBlocks(encoder, paths, folder=tmp_path, precision="fp32", mirrored=mirrored)(paths)
    pictures = [ImageOps.mirror(Image.open(path)) if mirrored else path for path in paths]
    for found, expected in zip(cached, LiveImages(encoder)(pictures), strict=True):
        torch.testing.assert_close(found, expected, atol=5e-3, rtol=0)


def test_resumed_equals_uninterrupted(cli, labelled_corpus, tmp_path, monkeypatch):
    changes = ("stage1.epochs=2", "stage1.checkpoint_seconds=0", "encoder.tuned_layers=1", "limit=60")
    command = ("stage1", labelled_corpus, *tiny_options(*PRETRAINING, *changes), "--out")
    assert cli(*command, tmp_path / "whole").status == 0
    step = Trainer.step
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Trainer, "step", lambda self, batch: 1 / 0 if self.state.step == 3 else step(self, batch))
        cli(*command, tmp_path / "resumed")
    assert "resuming at step 3" in cli(*command, tmp_path / "resumed").err
    whole, resumed = ((tmp_path / name / "stage1" / "checksums.json").read_text() for name in ("whole", "resumed"))
    assert whole == resumed


def test_init_carries_the_encoder_and_the_sides_to_a_corpus_with_reports(cli, pretrained, phantom_corpus, tmp_path):
    changes = ("stage1.tune_encoder=false", "stage1.folds=2", "stage2.epochs=1")
    outcome = cli("stage1", phantom_corpus, *tiny_options(*changes), "--init", pretrained, "--out", tmp_path)
    assert outcome.status == 0 and "fold 2 of 2" in outcome.err
    assert cli("evaluate", tmp_path, phantom_corpus).status == 0  # A run that has only Stage 1.
    assert cli("stage2", phantom_corpus, *tiny_options(*changes), "--init", pretrained, "--out", tmp_path).status == 0
    before, after = loaded(pretrained), loaded(tmp_path)
    torch.testing.assert_close(after.encoder.state_dict(), before.encoder.state_dict())
    assert after.heads.locator.knows_side[FINDINGS.index("Pleural Effusion")]
    assert "Pneumonia" in after.not_assessed and "Not assessed, and so" in (tmp_path / "model/README.md").read_text()


@pytest.mark.parametrize("command", ["run", "stage2", "graph"])
def test_what_needs_reports_says_so(cli, labelled_corpus, tmp_path, command):
    outcome = cli(command, labelled_corpus, *tiny_options(), "--out", tmp_path / "out")
    assert outcome.status == 2 and "labels and no reports" in outcome.err


def test_a_pretrained_run_drafts_nothing(cli, pretrained, labelled_corpus):
    outcome = cli("report", pretrained, load_corpus(labelled_corpus).studies[0].image)
    assert outcome.status == 2 and "holds only Stage 1" in outcome.err


def test_pretraining_and_evaluation_run_on_an_accelerator(cli, labelled_corpus, phantom_corpus, tmp_path, step_waits):  # noqa: F811
    quick = ("stage1.max_steps=1", "limit=12")
    options = tiny_options(*PRETRAINING, *quick, "encoder.tuned_layers=1")
    with on_simulated_device():
        assert cli("stage1", labelled_corpus, *options, "--out", tmp_path / "first").status == 0
        options = tiny_options(*quick, "stage1.tune_encoder=false", "stage1.folds=2")
        assert (
            cli("stage1", phantom_corpus, *options, "--init", tmp_path / "first", "--out", tmp_path / "next").status
            == 0
        )
        for run in ("first", "next"):
            assert cli("evaluate", tmp_path / run, phantom_corpus).status == 0
    assert step_waits and not any(step_waits.values()), step_waits


def test_inspect_counts_the_tables_own_findings(labelled_corpus):
    corpus = load_corpus(labelled_corpus)
    (line,) = (line for line in describe(corpus).splitlines() if "Emphysema, present" in line)
    assert int(line.split()[2]) == sum(study.finding_labels["Emphysema"] for study in corpus.split("train"))


def test_evaluate_scores_no_patient_of_training_unmarked(cli, pretrained, labelled_corpus):
    everyone, val = (
        json.loads(cli("evaluate", pretrained, labelled_corpus, "--json", "--split", name).out)
        for name in ("all", "val")
    )
    assert everyone["studies"] == 60 and "Train and val are left out" in everyone["warnings"][0]
    assert "NOT A CLEAN TEST" in val["warnings"][0]


def test_a_run_whose_stage1_is_newer_than_its_model_is_ambiguous(cli, tiny_run, pretrained, phantom_corpus, tmp_path):
    shutil.copytree(tiny_run / "model", tmp_path / "model")
    shutil.copytree(pretrained / "stage1", tmp_path / "stage1")
    outcome = cli("evaluate", tmp_path, phantom_corpus)
    assert outcome.status == 2 and "trained Stage 1 again" in outcome.err


def test_a_fine_tune_is_not_judged_on_what_its_start_remembers(cli, tiny_run, phantom_corpus, tmp_path):
    changes = ("stage1.tune_encoder=false", "stage1.folds=2", "stage1.chance_test=true", "stage1.epochs=1")
    assert cli("stage1", phantom_corpus, *tiny_options(*changes), "--init", tiny_run, "--out", tmp_path).status == 0
    thresholds = loaded(tmp_path).thresholds
    assert thresholds.curves[-1].predicted[-1] == len(load_corpus(phantom_corpus).split("val"))
    assert thresholds.not_assessed == FINDINGS[:-1]  # Too few cases here, and the start was never tested.


@pytest.mark.parametrize(
    ("counts", "sure", "given"),
    [
        ((30, 30), (20, 20), True),
        ((10, 30), (0, 0), False),
        ((0, 3), (0, 3), True),
        ((200, 500), (56, 143), False),  # Better than a guess, and yet mostly wrong where it is sure.
        ((240, 500), (79, 126), True),
    ],
)
def test_unreliable_sides_are_not_given(cli, pretrained, phantom_corpus, tmp_path, monkeypatch, counts, sure, given):
    monkeypatch.setattr(
        "stage1.side_training.SideTask.validation_counts", lambda task, at_least=0: sure if at_least else counts
    )
    changes = ("stage1.tune_encoder=false", "stage1.chance_test=true", "stage1.max_steps=1", "limit=20")
    assert cli("stage1", phantom_corpus, *tiny_options(*changes), "--init", pretrained, "--out", tmp_path).status == 0
    assert loaded(tmp_path).heads.locator.knows_side[FINDINGS.index("Pleural Effusion")] == given
