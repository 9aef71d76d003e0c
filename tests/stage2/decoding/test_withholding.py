"""A draft states no change that the model could not see, and nothing of a finding that it cannot assess."""

import shutil
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recap import Pipeline
from recap.core.studies.observations import FINDINGS, Progression
from recap.core.studies.store import load_corpus
from recap.core.text.readable import readable
from recap.metrics.predictions import read_predictions
from recap.reports.labellers.rules import mentions
from recap.reports.prior_references import compares
from stage1.thresholds import Thresholds
from stage2.data.cases import Case, PriorRecord
from stage2.decoding.corrections import Corrections
from stage2.decoding.withholding import supported

FIRST_VISIT = Case("")
REPORT_ALONE = Case("", PriorRecord(None, "Small left effusion.", ()))
FOLLOW_UP = Case("", PriorRecord("", None, ()))


def said(draft):
    return {mention.finding: mention.label for mention in mentions(draft)}


@pytest.mark.parametrize(
    ("findings", "written", "expected"),
    [
        ("Pneumothorax", "no pneumothorax .", ""),
        ("Pneumothorax", "there is a small left pneumothorax .", ""),
        ("Pneumothorax", "no pleural effusion or pneumothorax is seen .", "no pleural effusion is seen ."),
        ("Pneumothorax", "no evidence of pneumothorax or large effusion .", "no evidence of large effusion ."),
        ("Pneumothorax", "no consolidation pneumothorax or effusion .", "no consolidation or effusion ."),
        ("Pneumothorax", "no consolidation effusion or pneumothorax .", "no consolidation or effusion ."),
        ("Pneumothorax", "there is no pneumothorax or effusions .", "there are no effusions ."),
        ("Pneumothorax", "left effusion with no pneumothorax .", "left effusion ."),
        ("Pleural Effusion", "left effusion without pneumothorax .", "no pneumothorax ."),
        ("Pneumothorax+Edema", "no edema effusion or pneumothorax .", "no effusion ."),
        ("Pneumonia", "the lungs are clear without evidence of pneumonia .", "the lungs are clear ."),
        ("Pneumonia", "no focal opacity to suggest pneumonia .", "no focal opacity ."),
        ("Pneumonia", "left atelectasis or pneumonia .", "possible left atelectasis ."),
        ("Lung Opacity", "the lungs are free of focal airspace disease .", ""),
        ("Atelectasis", "right mass and atelectasis .", "right lung lesion ."),
        ("Enlarged Cardiomediastinum", "the heart and mediastinum are normal .", "the heart is normal ."),
        ("Cardiomegaly", "cardiac and mediastinal contours are normal .", "mediastinal contours are normal ."),
        ("Cardiomegaly", "the heart is normal and the lungs are clear .", "the lungs are clear ."),
        ("Edema", "heart size and pulmonary vascularity are normal .", "heart size is normal ."),
        ("Fracture", "no acute bony abnormality . osteopenia of the bones .", "osteopenia of the bones ."),
        ("Fracture", "the lungs are clear and the bones are intact .", "the lungs are clear ."),
        ("Pleural Other", "no pleural xxxx thickening .", ""),
    ],
)
def test_a_finding_that_is_not_assessed_leaves_its_sentence(findings, written, expected):
    case = replace(FOLLOW_UP, not_assessed=tuple(findings.split("+")))
    assert supported(written, case, ban_false_priors=False) == expected
    assert supported(written, FOLLOW_UP, ban_false_priors=True) == written


NAMES = ["mediastinal widening", "cardiomegaly", "airspace opacity", "mass lesion", "pulmonary edema"]
NAMES += ["focal consolidation", "pneumonia", "atelectasis", "pneumothorax", "pleural effusion", "pleural thickening"]
NAMES += ["rib fracture", "chest tube"]
SOME = st.lists(st.sampled_from(range(13)), min_size=1, max_size=5, unique=True)


@given(SOME, SOME, st.sampled_from(["no {} .", "there is no evidence of {} .", "no {} is seen ."]))
def test_the_rest_of_any_list_is_still_denied(listed, withheld, frame):
    def denial(places):
        *others, last = [NAMES[place] for place in places]
        return frame.format(f"{' '.join(others)} or {last}" if others else last)

    case = replace(FOLLOW_UP, not_assessed=tuple(FINDINGS[place] for place in withheld))
    rest = [place for place in listed if place not in withheld]
    assert supported(denial(listed), case, ban_false_priors=False) == (denial(rest) if rest else "")


WORDS = [*NAMES, "no", "or", "and", "with", "the", "is", "has increased", "stable", "heart", "normal", "[UNK]", "."]


@given(st.lists(st.sampled_from(WORDS), max_size=25), st.sets(st.sampled_from(FINDINGS[:-1])))
def test_whatever_the_network_writes_nothing_unsupported_is_left(words, withheld):
    draft = supported(" ".join(words), replace(REPORT_ALONE, not_assessed=tuple(withheld)), ban_false_priors=True)
    assert withheld.isdisjoint(said(draft) | said(readable(draft))) and not any(map(compares, draft.split(" . ")))


CHANGES = "comparison is made with the prior study . the left effusion has increased . the edema has resolved ."


@pytest.mark.parametrize("case", [FIRST_VISIT, REPORT_ALONE, replace(REPORT_ALONE, older=FOLLOW_UP.priors)])
def test_without_the_prior_image_a_finding_stays_and_its_change_goes(case):
    assert supported(CHANGES, case, ban_false_priors=True) == "left effusion is present ."
    assert supported(CHANGES, case, ban_false_priors=False) == CHANGES


@pytest.mark.parametrize(
    ("corrections", "expected"),
    [
        (Corrections(progressions=(Progression.WORSE,)), "the left effusion has increased ."),
        (
            Corrections(finding_progressions={"Edema": Progression.BETTER}),
            "left effusion is present . the edema has resolved .",
        ),
        (Corrections(finding_progressions={"Edema": Progression.WORSE}), "left effusion is present ."),
    ],
)
def test_a_change_that_the_user_gives_may_be_stated(corrections, expected):
    assert supported(CHANGES, corrections.apply(REPORT_ALONE), ban_false_priors=True) == expected


@pytest.fixture(scope="module")
def released(shared, tmp_path_factory):
    """A trained model that cannot assess a pneumothorax, beside its corpus."""
    folder = tmp_path_factory.mktemp("released")
    for name in ("model", "corpus"):
        shutil.copytree(shared / "released" / "1" / name, folder / name, copy_function=shutil.copyfile)
    path = folder / "model" / "stage1" / "thresholds.json"
    replace(Thresholds.load(path), not_assessed=("Pneumothorax",)).save(path)
    return folder


def test_generate_and_the_pipeline_are_silent_until_the_user_corrects(released, cli):
    out = released / "drafts.csv"
    assert cli("generate", released / "model", released / "corpus", "--split", "test", "--out", out).status == 0
    drafts = [said(row.hypothesis) for row in read_predictions(out)]
    assert all("Pneumothorax" not in each and "Pleural Effusion" in each for each in drafts)

    pipeline, image = Pipeline.from_pretrained(released / "model"), load_corpus(released / "corpus").studies[0].image
    assert "Pneumothorax" not in said(pipeline.report(image, explain=True).report)
    assert "Pneumothorax" not in said(pipeline.report(image, observations={"Edema": "positive"}).report)
    assert said(pipeline.report(image, observations={"Pneumothorax": "positive"}).report)["Pneumothorax"] == 1


def test_a_prior_report_alone_gives_the_same_findings_and_no_change(released):
    pipeline, corpus = Pipeline.from_pretrained(released / "model"), load_corpus(released / "corpus")
    for study in [study for study in corpus.split("test") if study.prior_id][:3]:
        prior = corpus.prior_of(study)
        assert compares(pipeline.report(study.image, prior_image=prior.image, prior_report=prior.report).report)
        draft = pipeline.report(study.image, prior_report=prior.report, explain=True)
        present = {each.name for each in draft.observations[:-1] if each.status == "positive"}
        assert not compares(draft.report)
        assert {finding for finding, label in said(draft.report).items() if label} == present
