import json
import tracemalloc
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import precision_recall_fscore_support

from recap.core.errors import RecapError
from recap.core.studies.observations import FINDINGS
from recap.metrics.predictions import Prediction
from recap.metrics.ratios import RATES
from recap.metrics.registry import FIVE_FINDINGS
from recap.metrics.scoring import Scores, score
from recap.metrics.signature import format_signature, parse_signature, signature_differences
from recap.metrics.statistics import Statistics


def figures(*rows, **options):
    predictions = [Prediction(str(index), *row) for index, row in enumerate(rows)]
    return score(predictions, meteor=False, **options).as_dict()


class ListedLabeller:
    """Reads a report as a position in a list of labels."""

    name = "listed-v1"

    def __init__(self, labels):
        self.labels = labels

    def label(self, reports):
        return [self.labels[int(report.removeprefix("Report "))] for report in reports]


@pytest.mark.parametrize(("uncertain", "present"), [("positive", (1, -1)), ("negative", (1,))])
def test_clinical_scores_are_scikit_learns(uncertain, present):
    values = np.random.default_rng(0).choice([1, -1, 0, 9], size=(80, 14), p=[0.1, 0.05, 0.3, 0.55])
    values[:, 3] = values[:40, 4] = values[40:, 5] = values[0] = values[40] = 9  # Every way to divide by zero.
    labeller = ListedLabeller([tuple(None if value == 9 else value for value in row) for row in values.tolist()])
    found = figures(*((f"Report {n}", f"Report {n + 40}") for n in range(40)), labeller=labeller, uncertain=uncertain)

    drafted, expected = np.split(np.isin(values, present), 2)
    for prefix, names in (("ce", FINDINGS), ("ce5", FIVE_FINDINGS)):
        columns = [FINDINGS.index(name) for name in names]
        for ours, theirs in (("macro", "macro"), ("micro", "micro"), ("example", "samples")):
            wanted = precision_recall_fscore_support(expected, drafted, labels=columns, average=theirs, zero_division=0)
            assert [found[f"{prefix}_{ours}_{rate}"] for rate in RATES] == pytest.approx(wanted[:3])
    table = [[row[key] for row in found["per_finding"].values()] for key in (*RATES, "support")]
    assert table == pytest.approx(np.array(precision_recall_fscore_support(expected, drafted, zero_division=0)))


def test_the_uncertain_policy_worked_on_paper():
    row = ("Edema. Possible pneumothorax.", "Edema. Pneumothorax.")
    assert figures(row)["ce_micro_f1"] == 1
    assert figures(row, uncertain="negative")["ce_micro_f1"] == pytest.approx(2 / 3)
    assert figures(row, protocol="hcllm")["ce_micro_f1"] == pytest.approx(2 / 3)


def test_tem_pools_follow_ups_alone():
    found = figures(
        ("Stable mass. New cyst.", "Stable mass.", True),
        ("A mass.", "Larger mass. Improved cyst. Resolved fluid.", True),
        ("New mass.", "New mass.", False),
    )
    assert [found[f"tem_{rate}"] for rate in RATES] == pytest.approx([1 / 2, 1 / 4, 1 / 3])


def test_attributes_worked_on_paper():
    found = figures(
        ("Small left pleural effusion.", "Large left pleural effusion."),  # Side right, severity wrong.
        ("Small right pneumothorax.", "Tiny left pneumothorax."),  # Side wrong, severity right.
        ("Pleural effusion.", "Moderate right pleural effusion."),  # Silence is wrong on both.
        ("Left pleural effusion. Right pleural effusion.", "Bilateral pleural effusions."),  # Side right.
        ("No left pneumothorax.", "Small left pneumothorax."),  # Not shared.
    )
    assert (found["side_accuracy"], found["side_support"]) == (2 / 4, 4)
    assert (found["severity_accuracy"], found["severity_support"]) == (pytest.approx(1 / 3), 3)
    assert (found["side_coverage"], found["severity_coverage"]) == pytest.approx((3 / 4, 2 / 3))


def test_details_worked_on_paper():
    found = figures(
        ("A 3 cm metastatic left lung mass.", "A 30 mm malignant left lung mass."),  # Two right, one contradicted.
        ("Small bilateral pleural effusions.", "Left pleural effusion."),  # One right, one contradicted, one unchecked.
        ("Right pneumothorax. A rib fracture.", "An old rib fracture."),  # One unchecked, and a nature left out.
        ("A calcified nodule.", "A calcified nodule."),  # One right.
        ("No large effusion.", "An acute rib fracture."),
    )
    assert found["details_stated"] == 8 / 5
    assert (found["detail_contradiction_rate"], found["detail_unconfirmed_rate"]) == pytest.approx((2 / 6, 4 / 8))
    assert [found[f"nature_{key}"] for key in ("accuracy", "coverage", "support")] == pytest.approx([1 / 3, 2 / 3, 3])
    silent = figures(("Pleural effusion.", "Left pleural effusion."))
    assert [silent[key] for key in ("details_stated", "side_coverage", "detail_contradiction_rate")] == [0, 0, None]


def test_plain_and_hedged_precision_worked_on_paper():
    rows = (
        ("Edema. Cardiomegaly. Possible pneumothorax.", "Edema. Possible pneumothorax."),
        ("Atelectasis. Possible pneumonia. Possible edema.", "Atelectasis."),
        ("The lungs are clear.", "The lungs are clear."),  # No Finding is no statement.
        ("Edema.", "Kein Nachweis einer Stauung, die Lunge ist frei und das Herz ist nicht vergrößert."),
    )
    found = figures(*rows)
    assert (found["plain_precision"], found["hedged_precision"]) == pytest.approx((2 / 3, 1 / 3))
    assert figures(*rows, uncertain="negative")["hedged_precision"] == 0


def test_direction_and_false_priors_worked_on_paper():
    found = figures(
        ("Worsening edema. Stable cardiomegaly.", "Edema has worsened. Cardiomegaly is unchanged.", True),
        ("Improved edema.", "Worsening edema.", True),
        ("Edema.", "Worsening edema.", True),
        ("Improved edema.", "Improved edema.", False),
        ("Compared with the prior study, there is edema.", "Edema.", False),
        ("Edema.", "Edema.", False),
        ("No edema.", "Edema.", False),
    )
    assert (found["direction_accuracy"], found["direction_support"]) == (pytest.approx(2 / 3), 3)
    assert (found["false_prior_rate"], found["reference_prior_rate"]) == (2 / 4, 1 / 4)


def test_distinct_empty_and_repeating_drafts():
    drafts = ["No fluid.", "no fluid .", "", "The ribs are whole. The ribs are whole."]
    found = figures(*((draft, "No fluid.") for draft in drafts))
    assert (found["distinct_reports"], found["empty_drafts"], found["repetition_rate"]) == (3, 1, 1 / 4)


def test_undefined_figures_are_null():
    unknown, first = figures(("New mass.", "New mass.")), figures(("New mass.", "New mass.", False))
    assert unknown["tem_f1"] is unknown["false_prior_rate"] is first["tem_f1"] is first["side_accuracy"] is None
    assert first["false_prior_rate"] == 1
    assert json.loads(json.dumps(unknown, allow_nan=False)) == unknown


def test_row_order_changes_nothing():
    rows = [Prediction(f"s{n}", f"mass {n % 3} of {n} cm", f"a mass {n % 4} cm wide", n % 2 == 0) for n in range(12)]
    forward, backward = (score(order, meteor=False, resamples=20).as_dict() for order in (rows, rows[::-1]))
    assert forward == backward


def test_the_corpus_supplies_all_but_the_drafts(corpus_of):
    edema = tuple(1 if finding == "Edema" else None for finding in FINDINGS)
    corpus = corpus_of(
        {"id": "a", "patient_id": "p", "report": "Wet lungs.", "labels": edema},
        {"id": "b", "patient_id": "p", "report": "Stable.", "prior_id": "a"},
        format="phantom-v7",
        synthetic=True,
        priors="time",
        findings=("Edema", "Fracture"),
    )
    predictions = [Prediction("a", "Edema."), Prediction("b", "Stable.")]
    scores = score(predictions, corpus=corpus, meteor=False)
    found, fields = scores.as_dict(), parse_signature(scores.signature)
    assert (found["ce_macro_f1"], found["ce_micro_f1"], found["ce5_macro_f1"]) == (0.5, 1, None)
    assert (found["tem_f1"], found["patients"], found["follow_ups"]) == (1, 1, 1)
    assert (fields["data"], fields["findings"], fields["priors"]) == ("synthetic,phantom-v7", "Edema,Fracture", "time")
    assert (fields["draft_labeller"][:5], fields["reference_labeller"]) == ("rules", "file:labels.csv")
    assert "Synthetic" in scores.as_text()


def test_the_signature_names_what_differs_and_ignores_the_drafts(corpus_of):
    def signature(draft="Edema.", study=(), provenance=(), **options):
        corpus = corpus_of({"id": "a", **dict(study)}, **dict(provenance))
        return score([Prediction("a", draft)], corpus=corpus, meteor=False, **options).signature

    def differing(**changes):
        return set(signature_differences(signature(), signature(**changes)))

    assert differing(draft="A mass.") == set()
    assert differing(uncertain="negative") == {"uncertain"}
    assert differing(protocol="as-is") == {"protocol", "text", "references"}
    assert differing(study={"report": "A mass."}) == {"references"}
    assert differing(study={"labels": (1,) * 14}) == {"annotations"}
    assert differing(study={"split": "val"}) == {"split"}
    assert differing(provenance={"sections": "findings+impression"}) == {"sections"}


def test_a_signature_holds_any_file_name():
    fields = {"labels": "file:a|b%7C:c.csv", "unit": "study"}
    assert parse_signature(format_signature(fields)) == fields


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        ("", "nothing to score"),
        ("abb", "duplicate id b"),
        ("abz", "unknown id z"),
        ("abc", r"mix splits \(2 test, 1 val\).*remove c"),
        ("a", "1 of the 2 test studies are missing: b"),
        ("abd", "d can serve only as a prior"),
    ],
)
def test_ids_that_do_not_fit_the_corpus(corpus_of, ids, message):
    corpus = corpus_of({"id": "a"}, {"id": "b"}, {"id": "c", "split": "val"}, {"id": "d", "prior_only": True})
    with pytest.raises(RecapError, match=message):
        score([Prediction(name, "") for name in ids], corpus=corpus, meteor=False)


def test_part_of_a_split_is_marked(corpus_of):
    scores = score([Prediction("a", "")], corpus=corpus_of({"id": "a"}, {"id": "b"}), meteor=False, partial=True)
    assert parse_signature(scores.signature)["studies"] == "partial,1/2"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"reference": " "}, "the reference of b is empty"),
        ({"follow_up": None}, "follow_up is empty for b"),
        ({"hypothesis": "mass " * 5000}, "b is over the limit"),
    ],
)
def test_rows_that_cannot_be_scored(change, message):
    good = Prediction("a", "A mass.", "A cyst.", True)
    with pytest.raises(RecapError, match=message):
        score([good, replace(good, id="b", **change)], meteor=False)


@pytest.mark.parametrize("copies", [1, 3])
def test_cider_needs_references_that_differ(copies, tmp_path):
    scores = score([Prediction(str(n), "A small mass.", "A small mass.") for n in range(copies)], meteor=False)
    assert scores.as_dict()["cider"] is None
    assert any(line.startswith("CIDEr") and "not available: it weighs" in line for line in scores.as_text().split("\n"))
    scores.statistics.save(tmp_path / "s.json")
    assert Scores(Statistics.load(tmp_path / "s.json")).as_dict() == scores.as_dict()


def peak_bytes(rows):
    tracemalloc.start()
    try:
        figures(*rows)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_memory_holds_neither_every_pair_of_words_nor_every_ngram():
    figures(("Edema.", "Edema."))  # Loads the lexicon.
    assert peak_bytes([("1 " * 1000, "1 " * 1000)]) < 2_000_000
    report = "The heart is normal in size. The lungs are clear of focal disease. There is no pleural effusion. " * 2
    assert peak_bytes([(f"{report}{n}.", f"{n}. {report}") for n in range(100)]) < 100 * 6_000


@pytest.mark.parametrize("draft", ["", " . ", "[UNK] <unk> .", "xxxx 1 2 .", "Kein Pneumothorax.", "Sin hallazgos."])
def test_a_draft_that_cannot_be_read_states_no_finding(draft):
    found = figures((draft, "The lungs are clear."), (draft, "Left pneumothorax."))
    assert (found["ce_micro_f1"], found["ce_example_f1"], found["side_support"]) == (0, 0, 0)
    assert found["unread_drafts"] == 2


def test_a_reference_that_cannot_be_read_has_no_clinical_score():
    german = ("Edema.", "Kein Pneumothorax, kein Erguss.")
    found = figures(german, ("Edema.", "Edema."))
    assert (found["ce_micro_f1"], found["ce_example_f1"], found["unread_references"]) == (1, 1, 1)
    scores = score([Prediction("a", *german)], meteor=False, resamples=5)
    assert scores.as_dict()["ce_macro_f1"] is None
    assert "not available: the labeller reads English only" in scores.as_text()


def test_the_ceiling_is_what_the_references_score_as_drafts(corpus_of):
    edema = tuple(1 if finding == "Edema" else None for finding in FINDINGS)
    reports = {"a": "Edema.", "b": "The lungs are wet."}
    corpus = corpus_of(*({"id": name, "report": report, "labels": edema} for name, report in reports.items()))
    scores = score([Prediction(name, "Fracture.") for name in reports], corpus=corpus, meteor=False)
    copied = score([Prediction(*row) for row in reports.items()], corpus=corpus, meteor=False).as_dict()
    assert scores.as_dict()["ceiling"] == {
        key: value for key, value in copied.items() if key.startswith("ce") and key != "ceiling"
    }
    assert copied["ce_micro_f1"] == 0.5 and "0.000  ceiling 0.500" in scores.as_text()


@pytest.mark.parametrize(
    ("change", "column"),
    [
        ({"reference": "A 4.5 cm mass on the right. No fluid."}, "reference"),
        ({"reference": "A 4.5 cm mass on the left."}, "reference"),
        ({"reference": "a 54 cm mass on the left . no fluid ."}, "reference"),
        ({"follow_up": True}, "follow_up"),
        ({"patient_id": "1"}, "patient_id"),
        ({"reference": "A 4.5 CM mass on the left.\nNo fluid", "follow_up": False, "patient_id": "2"}, None),
        ({"reference": "a 45 cm <unk> on the left . no fluid ."}, None),
    ],
)
def test_a_file_must_not_contradict_the_corpus(corpus_of, change, column):
    corpus = corpus_of({"id": "a"}, {"id": "b", "report": "A 4.5 cm mass on the left. No fluid."})
    rows = [Prediction("a", "", patient_id="1"), Prediction("b", "", **change)]
    with pytest.raises(RecapError, match=f"the {column} of .*b contradicts") if column else nullcontext():
        assert score(rows, corpus=corpus, meteor=False).as_dict()["studies"] == 2
