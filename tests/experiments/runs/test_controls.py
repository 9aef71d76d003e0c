import json
import shutil
import subprocess
import sys
from collections import Counter

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from recap.core.studies.store import load_corpus
from recap.core.studies.study import Study, StudyImage
from recap.experiments.runs import model_controls
from recap.experiments.runs.baselines import derange_patients
from recap.experiments.runs.folder import CONTROLS, RunFolder
from recap.metrics.nlg.text import bleu, constant_bleu
from recap.metrics.predictions import read_predictions
from recap.models.recap_model import RecapModel
from stage1.image_sources import LiveImages
from tests.tiny import tiny_options

texts = st.lists(st.lists(st.sampled_from("abc"), max_size=12).map(" ".join), min_size=1, max_size=5)


def drafts(run, name):
    return [row.hypothesis for row in read_predictions(RunFolder(run).control(name).predictions)]


@given(texts, texts)
def test_the_quick_bleu_of_a_constant_is_corpus_bleu(candidates, references):
    expected = [bleu([candidate] * len(references), references)[3] for candidate in candidates]
    assert constant_bleu(candidates, references) == pytest.approx(expected, abs=1e-12)


@given(st.lists(st.tuples(st.sampled_from("pqrs"), st.booleans()), max_size=12), st.integers(0, 9))
def test_no_study_gets_its_own_patient(visits, seed):
    studies = [
        Study(id=str(n), patient_id=who, split="test", images=(StudyImage("x"),), report="", prior_id=later or None)
        for n, (who, later) in enumerate([("p", False), ("q", False), *visits])
    ]
    donors = derange_patients(studies, seed)
    assert all(study.patient_id != donor.patient_id for study, donor in zip(studies, donors, strict=True))
    assert donors == derange_patients(studies, seed)


def test_shuffling_moves_both_images_and_keeps_the_prior_report(phantom_corpus):
    corpus = load_corpus(phantom_corpus)
    studies, owner = corpus.split("train"), {study.image: study.patient_id for study in corpus.studies}
    cases = model_controls.shuffled_cases(corpus, studies, 0)
    assert Counter(case.image for case in cases) == Counter(study.image for study in studies)
    for study, case in zip(studies, cases, strict=True):
        assert (case.prior is None) == (study.prior_id is None)
        if case.prior:
            assert owner[case.prior.image] == owner[case.image] != study.patient_id
            assert case.prior.report == corpus.prior_of(study).report


def test_the_baselines_are_what_they_say(phantom_corpus, tiny_run):
    corpus = load_corpus(phantom_corpus)
    train, test = corpus.split("train"), corpus.split("test")
    (constant,) = set(drafts(tiny_run, "constant"))
    assert constant in {study.report for study in train}
    priors = map(corpus.prior_of, test)
    assert drafts(tiny_run, "prior") == [prior.report if prior else constant for prior in priors]
    with torch.no_grad():
        images = LiveImages(RecapModel.load(tiny_run / "model").predictor.encoder)
        ours, theirs = (images([study.image for study in split]).summary for split in (test, train))
    nearest = torch.cosine_similarity(ours[:, None], theirs[None], dim=-1).argmax(dim=1)
    assert drafts(tiny_run, "nearest") == [train[row].report for row in nearest]


def test_another_protocol_rescores_without_torch_and_keeps_the_training_hardware(phantom_corpus, tiny_run, tmp_path):
    run = RunFolder(shutil.copytree(tiny_run, tmp_path / "run"))
    manifest = json.loads(run.manifest.read_text())
    manifest["hardware"]["device"], manifest["versions"]["torch"] = "another card", "0.1"
    run.manifest.write_text(json.dumps(manifest))
    program = "import sys; sys.modules['torch'] = None; from recap.cli import main; main()"
    arguments = ["run", phantom_corpus, *tiny_options("protocol=hcllm"), "--out", run.path]
    subprocess.run([sys.executable, "-c", program, *arguments], check=True, env={"PATH": ""})
    after = json.loads(run.manifest.read_text())
    assert (after["hardware"], after["versions"]) == (manifest["hardware"], manifest["versions"])
    for folder in (run.scores, *map(run.control, CONTROLS)):
        assert json.loads(folder.metrics.read_text())["signature"].startswith("protocol:hcllm")


def test_a_failing_control_loses_nothing_and_is_tried_again(cli, monkeypatch, phantom_corpus, tiny_run, tmp_path):
    run = RunFolder(shutil.copytree(tiny_run, tmp_path / "run"))
    shutil.rmtree(run.path / "controls")
    with monkeypatch.context() as patch:
        patch.setattr(model_controls, "nearest_reports", lambda *_: 1 / 0)
        outcome = cli("run", phantom_corpus, *tiny_options(), "--out", run.path)
    assert outcome.status == 0 and "'nearest' failed" in outcome.err and "BLEU-4" in outcome.out
    assert [name for name in CONTROLS if not run.control(name).metrics.exists()] == ["nearest"]
    assert cli("run", phantom_corpus, *tiny_options(), "--out", run.path).status == 0
    assert all(drafts(run.path, name) == drafts(tiny_run, name) for name in CONTROLS)
