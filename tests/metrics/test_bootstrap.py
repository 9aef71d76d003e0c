import json
from dataclasses import astuple
from functools import cache

import numpy as np
import pytest

from recap.core.errors import RecapError
from recap.metrics import bootstrap
from recap.metrics.bootstrap import bootstrap_reports, over_seeds
from recap.metrics.predictions import Prediction
from recap.metrics.scoring import Scores, score
from recap.metrics.signature import parse_signature
from recap.metrics.statistics import Statistics

REPORTS = ["Small left pleural effusion.", "Worsening edema.", "No fracture.", "Stable large right pneumothorax."]
ROWS = [Prediction(f"s{n:02}", REPORTS[n % 4], REPORTS[n % 3], n % 5 < 3) for n in range(30)]


def statistics_of(rows, **options):
    return score(rows, meteor=False, **options).statistics


def intervals(seeds, **options):
    return bootstrap.intervals(bootstrap_reports(seeds, **options))


def paired_test(seeds, baseline, **options):
    return bootstrap.paired_test(bootstrap_reports(seeds, **options), bootstrap_reports(baseline, **options))


def uncached_system(right, *, studies=100, **options):
    """ROUGE-L is 1 on the first `right` studies and 0 on the rest."""
    rows = [Prediction(f"{n:03}", "mass" if n < right else "cyst", "mass") for n in range(studies)]
    return statistics_of(rows, protocol="as-is", **options)


system = cache(uncached_system)


def without_cider(figures):
    """Its weights come from the whole set of references."""
    return {name: value for name, value in figures.items() if name not in ("cider", "signature")}


def test_saved_statistics_give_the_same_figures_and_hold_no_text(tmp_path):
    statistics = statistics_of(ROWS)
    statistics.save(tmp_path / "s.json")
    assert Scores(Statistics.load(tmp_path / "s.json"), 50).as_dict() == Scores(statistics, 50).as_dict()
    assert not any(word in (tmp_path / "s.json").read_text().lower() for word in ("small", "worsening", "large "))


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format_version": 99}, "Upgrade"), ({"ids": ["s00"]}, "damaged"), ({"columns": {}}, "damaged")],
)
def test_bad_statistics_files(tmp_path, change, message):
    path = tmp_path / "s.json"
    statistics_of(ROWS).save(path)
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(RecapError, match=message):
        Statistics.load(path)


@pytest.mark.parametrize(("subset", "follow_up"), [(Statistics.follow_ups, True), (Statistics.first_visits, False)])
def test_a_subset_scores_as_its_rows_alone(subset, follow_up):
    part = Scores(subset(statistics_of(ROWS)))
    alone = score([row for row in ROWS if row.follow_up is follow_up], meteor=False)
    assert without_cider(part.as_dict()) == without_cider(alone.as_dict())
    assert parse_signature(part.signature)["subset"] == ("follow-ups" if follow_up else "first-visits")


def test_an_empty_subset_has_no_figures(tmp_path):
    system(5).follow_ups().save(tmp_path / "s.json")
    empty = Statistics.load(tmp_path / "s.json")
    figures = Scores(empty, 10).as_dict()
    assert (figures["studies"], figures["bleu_4"], figures["ce_macro_f1"], figures["intervals"]) == (0, None, None, {})
    assert "Studies: 0" in Scores(empty).as_text()


def test_a_weight_is_a_number_of_copies():
    copies = np.random.default_rng(0).integers(0, 4, len(ROWS))
    repeated = [
        Prediction(f"{row.id}-{k}", *astuple(row)[1:]) for row, n in zip(ROWS, copies, strict=True) for k in range(n)
    ]
    expected = score(repeated, meteor=False).as_dict()
    for name, (value,) in without_cider(statistics_of(ROWS).weighted_scores(copies[None].astype(float))).items():
        assert np.isnan(value) if expected[name] is None else value == pytest.approx(expected[name]), name


def test_an_interval_is_the_binomials():
    found = intervals([system(50)], resamples=4000)
    assert astuple(found["rouge_l"]) == pytest.approx((0.5, 0.4, 0.6), abs=0.011)
    assert "tem_f1" not in found
    assert intervals([system(50)], resamples=9) == intervals([system(50)], resamples=9)
    assert intervals([system(50)], resamples=9) != intervals([system(50)], resamples=9, seed=1)


def test_patients_are_drawn_whole(corpus_of):
    # Two patients, one all right and one all wrong: a quarter of the resamples hold only the one, or only the other.
    corpus = corpus_of(*({"id": f"{n:03}", "patient_id": str(n < 50), "report": "mass"} for n in range(100)))
    assert astuple(intervals([uncached_system(50, corpus=corpus)])["rouge_l"]) == (0.5, 0, 1)


def test_pairing_finds_a_gain_that_the_intervals_hide():
    better, worse = system(58), system(50)
    gain = paired_test([better], [worse])["rouge_l"]
    assert intervals([better])["rouge_l"].low < intervals([worse])["rouge_l"].high
    assert gain.value == pytest.approx(0.08)
    assert gain.low > 0
    assert gain.p_value < 0.01
    loss = paired_test([worse], [better])["rouge_l"]
    assert astuple(loss) == pytest.approx((-gain.value, -gain.high, -gain.low, gain.p_value))


def test_a_gain_on_one_study_is_no_evidence():
    # A resample lacks that study with probability 0.99 ** 100.
    gain = paired_test([system(51)], [system(50)], resamples=4000)["rouge_l"]
    assert gain.p_value == pytest.approx(2 * 0.99**100, abs=0.05)


def test_a_system_does_not_beat_itself():
    statistics = statistics_of(ROWS)
    assert {difference.p_value for difference in paired_test([statistics] * 3, [statistics]).values()} == {1}


def test_several_seeds():
    seeds = [system(40), system(50), system(90)]
    assert over_seeds([seed.scores() for seed in seeds])["rouge_l"] == pytest.approx((0.6, 0.07**0.5))
    assert over_seeds([seeds[0].counts()])["distinct_reports"] == (2, None)
    assert intervals(seeds)["rouge_l"].value == pytest.approx(0.6)
    assert paired_test(seeds, [system(20)])["rouge_l"].value == pytest.approx(0.4)


def test_unlike_scores_are_not_compared():
    with pytest.raises(RecapError, match=r"differ in uncertain \(positive against negative\)"):
        paired_test([system(5)], [system(5, uncertain="negative")])
    halves = [system(5).select(np.arange(100) % 2 == half, "half") for half in (0, 1)]
    with pytest.raises(RecapError, match="different studies"):
        bootstrap_reports(halves)
