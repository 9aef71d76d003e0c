from collections import Counter
from dataclasses import replace

import pytest
import torch

from recap.core.settings.schema import HistorySettings
from recap.core.studies.observations import FINDINGS, Progression
from recap.reports.labellers.comparisons import makes_comparison
from stage1.image_sources import LiveImages
from stage2.data.cases import Case, gold_case
from stage2.data.history import as_first_visit, training_case

RICH = ("history.priors=3", "history.elapsed=true", "encoder.views=2")


@pytest.fixture(scope="module")
def fourth_visit(corpus):
    return next(study for study in corpus.split("train") if study.id.endswith("-4") and study.finding_progressions)


@pytest.fixture(scope="module")
def variants(corpus, fourth_visit):
    case = gold_case(corpus, fourth_visit)
    latest, *older = case.priors
    finding, change = case.finding_progressions[0]
    other = Progression.WORSE if change is not Progression.WORSE else Progression.BETTER
    return [
        case,
        case.with_priors([latest]),
        case.with_priors([]),
        case.with_priors([replace(latest, image=None), *older]),
        case.with_priors([replace(latest, report=None), *older]),
        case.with_priors([replace(latest, days_before=2000), *older]),
        case.with_priors([latest, *reversed(older)]),
        replace(case, lateral=latest.image),
        replace(case, finding_progressions=((finding, other),)),
    ]


def test_priors_come_latest_first_with_their_age(corpus, fourth_visit):
    priors = Case.of(corpus, fourth_visit).priors
    assert [prior.report for prior in priors] == [
        corpus.by_id[f"{fourth_visit.patient_id}-{n}"].report for n in (3, 2, 1)
    ]
    assert 0 < priors[0].days_before < priors[1].days_before < priors[2].days_before


@torch.no_grad()
def test_every_part_of_the_history_counts_and_a_batch_equals_its_studies(make_generator, variants, fourth_visit):
    generator = make_generator(*RICH, "encoder.finding_grid=4", "stage1.progression_head=finding")

    def log_probs(cases):
        mixture, targets = generator.read(cases, [fourth_visit.report] * len(cases), LiveImages(generator.encoder))
        return mixture.log_probs_of(targets)

    together = log_probs(variants)
    torch.testing.assert_close(together, torch.cat([log_probs([case]) for case in variants]), atol=1e-4, rtol=1e-4)
    assert torch.pdist(together).min() > 1e-2


def test_a_dropped_history_takes_the_comparisons_with_it(corpus, fourth_visit):
    settings, kinds = HistorySettings(dropout=0.3, partial_dropout=0.5), Counter()
    for step in range(400):
        case, report = training_case(corpus, fourth_visit, settings, [0, step])
        assert makes_comparison(report) == (case.prior is not None)
        assert bool(case.progressions) == (case.prior is not None and case.prior.image is not None)
        kinds[case.prior and (case.prior.image is not None, case.prior.report is not None)] += 1 / 400
    expected = {None: 0.3, (True, True): 0.35, (True, False): 0.175, (False, True): 0.175}
    assert kinds == pytest.approx(expected, abs=0.06)


def test_labels_follow_the_rewritten_report(fourth_visit):
    labels = {"Cardiomegaly": 1, "Enlarged Cardiomediastinum": -1, "Fracture": 1}  # The last is the corpus's own view.
    study = replace(
        fourth_visit,
        report="Stable cardiomegaly. The mediastinum is unchanged.",
        labels=tuple(map(labels.get, FINDINGS)),
    )
    first = as_first_visit(study)
    assert first.report == "Cardiomegaly."
    assert first.labels == tuple(map({"Cardiomegaly": 1, "Fracture": 1}.get, FINDINGS))
    assert as_first_visit(replace(study, report="No interval change.")) is None
