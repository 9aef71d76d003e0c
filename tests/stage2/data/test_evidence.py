import numpy as np
import pytest

from graph_builder.graph import ProgressionGraph, Relation
from recap.core.settings.schema import GenerationSettings
from recap.core.studies.observations import Observation, Progression, observations_of
from recap.core.studies.study import Study
from recap.core.text.vocabulary import Vocabulary
from recap.reports.labellers.rules import RuleLabeller
from stage1.predictor import Assessment, FindingSide, FindingSize
from stage2.data.cases import Case, PriorRecord
from stage2.data.evidence import reported_before, with_evidence
from stage2.data.grounded_graph import GroundedGraph
from stage2.data.grounded_targets import grounded_studies, grounded_target

LESION = "Lung Lesion"


def labelled(report):
    return observations_of(RuleLabeller().label([report])[0])


def lesion(prior=None, *, change=None, side=("left", 0.9), size=("severe", 0.9), margin=0.9, present=True):
    changes = ((LESION, change),) if change else ()
    record = prior and PriorRecord("prior.png", prior, labelled(prior))
    case = Case("now.png", record, (Observation(LESION, present),), tuple(filter(None, [change])), changes)
    sides, sizes = (FindingSide(LESION, *side),), (FindingSize(LESION, *size),)
    seen = Assessment((), (), (), sides=sides, sizes=sizes, margins=((LESION, margin),))
    return with_evidence(case, seen, GenerationSettings(), reported_before(case))


def sources(case):
    return {each.detail.value: each.source for each in case.evidence}


@pytest.mark.parametrize(("margins", "expected"), [((), {}), (((LESION, 0.9),), {"left": "image", "severe": "image"})])
def test_a_finding_that_only_the_user_saw_gets_no_side_or_size_from_stage_1(margins, expected):
    case = Case("now.png", None, (Observation(LESION, True),), corrected=frozenset({LESION}))
    sides, sizes = (FindingSide(LESION, "left", 0.9),), (FindingSize(LESION, "severe", 0.9),)
    seen = Assessment((), (), (), sides=sides, sizes=sizes, margins=margins)
    assert sources(with_evidence(case, seen, GenerationSettings(), None)) == expected


def test_a_side_and_a_size_need_stage_1_to_be_confident():
    assert sources(lesion()) == {"left": "image", "severe": "image"}
    assert sources(lesion(side=("left", 0.6))) == {"severe": "image"}
    assert sources(lesion(size=("severe", 0.6))) == {"left": "image"}


def test_the_nature_comes_from_the_prior_report_and_so_does_a_side_that_stage_1_lacks():
    case = lesion("A small malignant left lung nodule.", side=("right", 0.4), size=("mild", 0.4))
    assert sources(case) == {"malignant": "prior report", "left": "prior report"}


def test_a_lesion_on_the_other_side_inherits_nothing():
    assert sources(lesion("A malignant right lung mass.")) == {"severe": "image"}


@pytest.mark.parametrize(("prior", "is_new"), [("No effusion.", True), ("A left lung nodule.", False)])
def test_new_needs_a_prior_without_the_finding(prior, is_new):
    assert ("new" in sources(lesion(prior, change=Progression.WORSE))) == is_new


@pytest.mark.parametrize(("prior", "stays"), [("No effusion.", False), ("A left lung nodule.", True)])
def test_resolved_needs_a_prior_with_the_finding(prior, stays):
    assert bool(lesion(prior, change=Progression.BETTER, present=False).finding_progressions) == stays


def test_a_finding_near_its_threshold_is_hedged():
    assert (lesion(margin=0.05).hedged, lesion(margin=0.5).hedged) == ((LESION,), ())


def test_a_training_target_loses_a_nature_that_no_prior_report_gives():
    report = "there is a large malignant left lung mass ."
    _, first = grounded_target(lesion(), report, np.random.default_rng(0))
    _, later = grounded_target(lesion("A malignant left lung mass."), report, np.random.default_rng(0))
    assert (first, later) == ("there is a large left lung mass .", report)


def test_a_findings_sentence_is_learnt_only_if_other_patients_share_its_wording():
    reports = ["There is a left effusion.", "There is a right effusion.", "Effusion overlies the rib. No edema."]
    studies = [Study(id=each, patient_id=each, split="train", images=(), report=each) for each in reports]
    kept = grounded_studies(studies, Vocabulary.build(reports, cleaner="clinical", min_count=1))
    assert [each.report for each in kept] == ["there is a left effusion .", "there is a right effusion .", "no edema ."]


def test_the_graph_offers_only_the_side_size_and_change_that_the_finding_has():
    head = Observation(LESION, True)
    lists = {
        (head, Relation.SPATIAL): ("left", "right", "small", "large", "lung"),
        (head, Relation.WORSE): ("increased", "new"),
        (head, Relation.BETTER): ("decreased",),
    }
    vocabulary = Vocabulary(sorted({word for words in lists.values() for word in words}), "clinical")
    graph = GroundedGraph(ProgressionGraph(lists, "reports"), vocabulary)
    for prior, word in (("A left lung nodule.", "increased"), ("No effusion.", "new")):
        edges = graph.edges_to_words(lesion(prior, change=Progression.WORSE))
        assert {edge.destination for edge in edges} == {"left", "large", "lung", word}
