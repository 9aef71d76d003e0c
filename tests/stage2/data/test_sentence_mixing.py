from recap.core.studies.observations import observations_of
from recap.core.studies.study import Study, StudyImage
from recap.reports.labellers import load_labeller
from stage2.data.sentence_mixing import FindingSentence, mix_in, mixed_studies


def study_of(report, prior_id=None):
    (labels,) = load_labeller().label([report])
    images = (StudyImage("unused.png"),)
    return Study(id="a", patient_id="a", split="train", images=images, report=report, labels=labels, prior_id=prior_id)


NORMAL = study_of("Heart size is normal. The lungs are clear. No effusion or pneumothorax.")


def test_a_donor_replaces_what_it_contradicts_and_the_labels_follow():
    spliced = mix_in(NORMAL, FindingSentence("Small left effusion.", 0.0))
    assert spliced.report == "Heart size is normal. The lungs are clear. Small left effusion."
    assert {"Pleural Effusion:Positive", "No Finding:Negative"} <= set(map(str, observations_of(spliced.labels)))
    assert spliced.labels == study_of(spliced.report).labels
    assert "clear" not in mix_in(NORMAL, FindingSentence("Basilar atelectasis.", 0.0)).report


def test_a_donor_that_contradicts_nothing_keeps_its_place():
    assert (
        mix_in(NORMAL, FindingSentence("A pacemaker is present.", 0.9)).report
        == f"{NORMAL.report} A pacemaker is present."
    )


def test_rare_and_common_findings_are_spliced_equally_and_follow_ups_never():
    studies = [study_of("Mild edema.")] * 25 + [study_of("Rib fracture.")] * 5 + [study_of("A nodule.", "b")] * 10
    reports = [study.report for study in mixed_studies(studies, share=2, seed=0)]
    assert len(reports) == 60 and not any("nodule" in report for report in reports)
    assert min(sum(word in report for report in reports) for word in ("edema", "fracture")) >= 30
    assert mixed_studies(studies, share=0, seed=0) == []
