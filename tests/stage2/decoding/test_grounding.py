from dataclasses import replace

import pytest
import torch

from recap.core.studies.observations import Observation, Progression
from recap.core.text.vocabulary import START_ID, Vocabulary
from recap.reports.details import Detail
from stage2.attribution import evidence_of_tokens
from stage2.data.cases import Case, Evidence, PriorRecord
from stage2.decoding.attested_ngrams import AttestedNGrams, ngrams_of
from stage2.decoding.grounding import completed, grounded_draft, revised, supported_sentence
from stage2.decoding.stand_ins import restored, stand_ins, with_stand_ins

EFFUSION, LESION = "Pleural Effusion", "Lung Lesion"


def case_of(*findings, evidence=(), **fields):
    given = tuple(Evidence(Detail(*each[:3]), each[3]) for each in evidence)
    return Case("now.png", observations=tuple(Observation(each, True) for each in findings), evidence=given, **fields)


@pytest.mark.parametrize(
    ("present", "sentence"),
    [
        ((), "there is a pleural effusion ."),
        ((EFFUSION,), "no pleural effusion ."),
        (("Pneumonia",), "there are no focal areas of consolidation ."),
        (("Atelectasis",), "the lungs are clear ."),
        (("Fracture",), "negative for acute bone abnormality ."),
        (("Cardiomegaly",), "the cardiomediastinal silhouette is normal ."),
        (("Cardiomegaly",), "no acute cardiopulmonary abnormality ."),
        ((EFFUSION,), "the pleural effusion has increased ."),
        ((), "the effusion has resolved ."),
        ((EFFUSION,), "there is a pleural effusion"),
    ],
)
def test_a_sentence_that_the_case_does_not_bear_out_is_refused(present, sentence):
    assert supported_sentence(sentence, case_of(*present)) is None


def test_the_draft_takes_the_candidate_with_all_of_the_evidence_and_no_more():
    case = case_of(EFFUSION, evidence=[(EFFUSION, "side", "left", "image")])
    wrong = "there is a right pleural effusion . there is spondylosis . no pneumothorax ."
    candidates = [wrong, wrong, "there is a large left pleural effusion . no pneumothorax ."]
    assert grounded_draft(candidates, case) == "there is a left pleural effusion . no pneumothorax ."
    hedged = grounded_draft(candidates, replace(case, hedged=(EFFUSION,)))
    assert hedged.startswith("there may be a left pleural effusion .")


@pytest.mark.parametrize(("size", "noun"), [(None, "lung lesion"), ("mild", "nodule"), ("severe", "mass")])
def test_a_lesion_is_a_nodule_or_a_mass_only_by_its_size(size, noun):
    case = case_of(LESION, evidence=[(LESION, "size", size, "image")] * bool(size))
    assert supported_sentence("there is a mass .", case) == f"there is a {noun} ."


def test_a_finding_that_no_candidate_states_is_named_with_its_side():
    case = case_of(LESION, evidence=[(LESION, "side", "right", "image")], hedged=(LESION,))
    assert completed("no effusion .", case) == "no effusion . a right lung lesion may be present ."


def test_an_old_operation_is_copied_in_the_prior_reports_own_words():
    case = case_of(prior=PriorRecord(None, "Status post left mastectomy. No effusion.", ()))
    draft = completed("the lungs are clear .", case)
    assert draft == "the lungs are clear . status post left mastectomy ."
    assert evidence_of_tokens(draft, case, grounded=True) == [None] * 5 + ["prior report"] * 5


def test_each_detail_names_its_source():
    case = case_of(LESION, evidence=[(LESION, "side", "left", "image"), (LESION, "nature", "benign", "prior report")])
    assert evidence_of_tokens("a benign left mass .", case, grounded=True) == [
        None,
        "prior report",
        "image",
        None,
        None,
    ]


def test_a_nature_outside_the_vocabulary_is_written_through_a_stand_in():
    case = case_of(LESION, evidence=[(LESION, "nature", "inflammatory", "prior report")])
    words = stand_ins(case, Vocabulary(["a", "benign", "mass"], "clinical"))
    assert with_stand_ins(case, words).details == {Detail(LESION, "nature", "benign")}
    assert restored("a benign mass .", words) == "an inflammatory mass ."


def test_a_revision_rewrites_only_the_sentences_of_the_corrected_finding():
    case = case_of(EFFUSION, LESION, evidence=[(LESION, "nature", "metastatic", "prior report")])
    draft = "a metastatic mass is seen . no pleural effusion or pneumothorax . the trachea is midline ."
    fresh = "there is a mass . there is a pleural effusion . no fracture ."
    expected = "a metastatic mass is seen . there is a pleural effusion . no pneumothorax . the trachea is midline ."
    assert revised(draft, fresh, case, {EFFUSION}) == expected


def test_a_resolved_finding_is_stated_only_if_the_prior_had_it():
    gone = Case(
        "now.png", observations=(Observation(EFFUSION, False),), finding_progressions=((EFFUSION, Progression.BETTER),)
    )
    sentence = "the effusion has resolved ."
    assert supported_sentence(sentence, gone) is None
    assert supported_sentence(sentence, replace(gone, prior_findings=frozenset({EFFUSION}))) == sentence


def test_decoding_goes_on_only_as_some_training_sentence_does():
    vocabulary = Vocabulary([".", "a", "base", "effusion", "left", "opacity", "right"], "clinical")
    targets = [vocabulary.encode_target(each, 20) for each in ("a left base opacity .", "a left effusion .")]
    processor = AttestedNGrams(ngrams_of(targets, vocabulary.ids["."]), vocabulary)

    def allowed(text):
        tokens = torch.tensor([[[START_ID, *(vocabulary.ids[word] for word in text.split())]]])
        log_probs = torch.arange(len(vocabulary)).float().expand(1, 1, -1).clone()
        return {vocabulary.tokens[index] for index in processor(tokens, log_probs)[0, 0].isfinite().nonzero()[:, 0]}

    assert allowed("a left base") == {"opacity"}
    assert allowed("a left effusion . a") == {"left", "right"}
    assert allowed("a right") == {"base", "effusion"}
