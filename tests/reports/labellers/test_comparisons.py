import pytest

from recap.core.studies.observations import Progression
from recap.core.text.cleaners import CLEANERS
from recap.reports.labellers.comparisons import Comparisons, makes_comparison, read_progressions

BETTER, WORSE, STABLE = Progression


@pytest.mark.parametrize(
    ("report", "overall", "by_finding"),
    [
        ("New lingular consolidation.", (WORSE,), {"Consolidation": WORSE}),
        ("The effusion has resolved.", (BETTER,), {"Pleural Effusion": BETTER}),
        ("The pneumothorax is no longer seen.", (BETTER,), {"Pneumothorax": BETTER}),
        ("No new consolidation or effusion.", (), {}),
        ("The nodule is not significantly changed.", (STABLE,), {"Lung Lesion": STABLE}),
        ("The effusion has not increased.", (STABLE,), {"Pleural Effusion": STABLE}),
        ("Overall there is no relevant change.", (STABLE,), {}),
        ("Improved aeration at both bases.", (BETTER,), {}),
        ("Decreased lung volumes.", (), {}),
        ("Lung volumes have decreased.", (WORSE,), {}),
        ("Degenerative change in both shoulders.", (), {}),
        ("Enlarged heart and increased interstitial markings.", (), {}),
        ("The heart has enlarged.", (WORSE,), {"Cardiomegaly": WORSE}),
        ("The opacity has increased.", (WORSE,), {"Lung Opacity": WORSE}),
        ("Increased opacity compared with the prior film.", (WORSE,), {"Lung Opacity": WORSE}),
        ("Worsening edema and atelectasis.", (WORSE,), {"Edema": WORSE, "Atelectasis": WORSE}),
        ("Edema has improved, the nodule is stable.", (BETTER, STABLE), {"Edema": BETTER, "Lung Lesion": STABLE}),
        ("The left effusion is larger. The right effusion is smaller.", (BETTER, WORSE), {"Pleural Effusion": WORSE}),
        ("A new PICC. The drain has been removed.", (), {}),
        ("Evaluate for worsening edema.", (), {}),
    ],
)
def test_progressions(report, overall, by_finding):
    for text in (report, *(clean(report) for clean in CLEANERS.values())):
        assert read_progressions(text) == Comparisons(overall, by_finding)


@pytest.mark.parametrize(
    "report",
    [
        "The nodule is stable.",
        "Appearances are unchanged.",
        "A granuloma is again seen.",
        "Compared with the prior radiograph the lungs are clear.",
        "No new opacity.",
        "The drain has been removed.",
    ],
)
def test_comparisons(report):
    assert makes_comparison(report)


@pytest.mark.parametrize(
    "report",
    [
        "The heart is enlarged.",
        "No prior study is available for comparison.",
        "COMPARISON: None.",
        "Signs of prior surgery and degenerative change.",
        "Increased interstitial markings.",
        "",
    ],
)
def test_descriptions(report):
    assert not makes_comparison(report)
