import csv
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from recap.core.errors import RecapError
from recap.core.studies.study import StudyImage, View
from recap.metrics.proportions import clustered_proportion
from recap.metrics.slices import corpus_cells, group_by

EDEMA, BOTH, NORMAL = "Mild edema.", "Mild edema. Small effusion.", "No edema."


def bounds(hits, cases):
    share = clustered_proportion(np.array(hits), np.array(cases))
    return share.low, share.high


@pytest.mark.parametrize("count", [0, 1, 7, 20])
def test_one_case_a_patient_gives_wilsons_interval(count):
    expected = binomtest(count, 20).proportion_ci(method="wilson")
    assert bounds([1] * count + [0] * (20 - count), [1] * 20) == pytest.approx(tuple(expected))


@pytest.mark.parametrize("hits", [[1, 1, 0, 0, 0], [0] * 5])
def test_repeating_each_patients_study_narrows_nothing(hits):
    assert bounds([6 * hit for hit in hits], [6] * 5) == pytest.approx(bounds(hits, [1] * 5))


def test_intervals_cover_the_truth_where_independence_would_not():
    random, covered = np.random.default_rng(0), []
    for _ in range(500):
        cases = random.integers(1, 9, size=30)
        hits = random.binomial(cases, random.beta(0.7, 0.3, size=30))
        studies = (np.arange(cases.sum()) < hits.sum(), np.ones(cases.sum()))
        covered.append([low <= 0.7 <= high for low, high in (bounds(hits, cases), bounds(*studies))])
    by_patient, by_study = np.mean(covered, axis=0)
    assert by_study < 0.8 and 0.92 < by_patient < 0.98


@pytest.mark.parametrize(
    ("column", "header", "cells", "expected"),
    [
        ("sex", "Gender", ["m", "MALE", " f ", "O", "", "NaN", "?"], ["M", "M", "F", "O", None, None, None]),
        ("age band", "AGE", ["17,9", "18.0", "059Y", "006M", "60 years"], ["0-17", "18-39", "40-59", "0-17", "60-79"]),
        ("age", "PatientAge", ["90+", ">89", "65+", "40-49", "300"], ["80+", "80+", "65+", "40-49", "300"]),
        ("age", "age", ["4.6E+01", "４５．５"], ["40-59", "40-59"]),
        ("year", "Study Date", ["20190304", "03/04/2020", "May 2021", "soon"], ["2019", "2020", "2021", "soon"]),
        ("View", "ViewPosition", ["ap supine", "LL", "oblique"], ["AP", "lateral", "oblique"]),
        ("SITE", "site", ["St  Elmo", "St Elmo", "ST ELMO", "2.0"], ["St Elmo", "St Elmo", "St Elmo", "2"]),
    ],
)
def test_values_as_people_write_them(column, header, cells, expected):
    rows = {str(index): {header: cell} for index, cell in enumerate(cells)}
    assert list(group_by(column, [rows]).values()) == expected


@given(st.sampled_from(["age", "year", "view", "sex"]), st.text() | st.text("0123456789.,+>-/ ymd"))
def test_any_cell_falls_in_some_slice(column, cell):
    assert list(group_by(column, [{"a": {column: cell}, "b": {column: "x"}}])) == ["a", "b"]


def test_the_corpus_comes_first_and_the_file_fills_in(corpus_of):
    first = {"id": "a", "time": "2020-03-04", "images": (StudyImage("/a", View.AP),), "extra": {"VIEW": "portable"}}
    corpus = corpus_of(first, {"id": "b", "extra": {"Date": "1/2/2011", "site": ""}})
    sources = [corpus_cells(corpus.studies), {name: {"view": "PA", "site": name} for name in "ab"}]
    assert group_by("view", sources) == {"a": "AP", "b": None}
    assert group_by("year", sources) == {"a": "2020", "b": "2011"}
    assert group_by("site", sources) == {"a": "a", "b": "b"}


@pytest.mark.parametrize(
    ("column", "rows", "message"),
    [
        ("devise", [{"device": "A"}], "Did you mean 'device'"),
        ("SITE", [{"site": "A", "Site": "B"}], "may mean 'site', 'Site'"),
        ("room", [{"room": str(number)} for number in range(101)], "101 slices; the limit is 100"),
    ],
)
def test_refusals(column, rows, message):
    with pytest.raises(RecapError, match=message):
        group_by(column, [dict(enumerate(rows))])


def test_score_by_a_column_of_the_file(cli, tmp_path):
    rows = [
        [1, EDEMA, BOTH, "room 10", "p"],
        [2, NORMAL, EDEMA, "room 10", "p"],
        [3, BOTH, NORMAL, "room 2\x1b[2J", ""],
        [4, NORMAL, NORMAL, "", ""],
    ]
    with (tmp_path / "drafts.csv").open("w", newline="") as stream:
        csv.writer(stream).writerows([["id", "hypothesis", "reference", "Site", "Patient ID"], *rows])
    command = ("score", tmp_path / "drafts.csv", "--no-meteor", "--by", "site")
    slices = json.loads(cli(*command, "--json").out)["slices"]["site"]
    assert [
        (each["value"], each["studies"], each["patients"], [(r["count"], r["of"]) for r in each["overall"].values()])
        for each in slices
    ] == [
        ("room 2\x1b[2J", 1, 1, [(0, 0), (0, 2)]),
        ("room 10", 2, 1, [(1, 3), (1, 1)]),
        (None, 1, 1, [(0, 0), (0, 0)]),
    ]
    assert slices[0]["overall"]["sensitivity"] == {"count": 0, "of": 0, "value": None, "low": None, "high": None}
    assert slices[1]["per_finding"]["Edema"]["sensitivity"]["value"] == 0.5
    text = cli(*command).out
    assert "0.333 [0.025, 0.906] 1/3" in text and "(no value)" in text and "\x1b" not in text


def test_slices_of_a_run_add_up_to_its_scores(cli, tiny_run, phantom_corpus):
    options = ("--corpus", phantom_corpus, "--no-meteor", "--json", "--by", "year", "--by", "follow_up")
    scores = json.loads(cli("score", tiny_run / "test" / "predictions.csv", *options).out)
    assert [each["studies"] for each in scores["slices"]["follow_up"]] == [scores["first_visits"], scores["follow_ups"]]
    for finding, figures in scores["per_finding"].items():
        shares = [each["per_finding"][finding]["sensitivity"] for each in scores["slices"]["year"]]
        assert sum(share["of"] for share in shares) == figures["support"]
        assert sum(share["count"] for share in shares) == round(figures["recall"] * figures["support"])
