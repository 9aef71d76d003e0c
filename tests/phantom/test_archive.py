import json
import re
from collections import Counter

import numpy as np
import pytest

from recap.core.images.loading import load_image
from recap.core.studies.observations import POSITIVE
from recap.core.studies.store import load_corpus
from recap.core.text.cleaners import clean_clinical
from recap.phantom.archive.orders import NAME_WORDS, accession_of
from recap.phantom.archive.paraphrase import paraphrase_report
from recap.phantom.cohort import cohort_visits
from recap.reports.labellers import load_labeller
from recap.reports.labellers.comparisons import makes_comparison, read_progressions
from recap.reports.labellers.rules import mentions
from tests.conftest import run_recap
from tests.tiny import tiny_options

pytestmark = pytest.mark.usefixtures("without_controls")

# Accents are left off, so that a name is found however a file encodes them.
PHI = re.compile("|".join([*(word.split("ó")[0] for word in NAME_WORDS), r"\bp\d{5}\b"]), re.IGNORECASE)


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """Of the same patients as `phantom_corpus`."""
    folder = tmp_path_factory.mktemp("hospital") / "archive"
    run_recap("phantom-archive", "--out", folder, "--patients", 50, "--seed", 3)
    return folder


@pytest.fixture
def prepare(cli, tmp_path):
    def prepare(archive):
        outcome = cli(
            "prepare", "dicom", archive / "images", "--reports", archive / "reports.csv", "--out", tmp_path / "c"
        )
        assert outcome.status == 0, outcome.err
        return load_corpus(tmp_path / "c"), outcome

    return prepare


def test_the_archive_gives_the_phantom_and_counts_every_distractor(archive, prepare, phantom_corpus):
    (corpus, outcome), phantom = prepare(archive), load_corpus(phantom_corpus)
    assert list(corpus.by_id) == [accession_of(study.id) for study in phantom.studies]
    for found, planted in zip(corpus.studies, phantom.studies, strict=True):
        assert found.prior_id == (planted.prior_id and accession_of(planted.prior_id))
        for name in ("patient_id", "split", "time", "prior_only", "labels", "progressions", "finding_progressions"):
            assert getattr(found, name) == getattr(planted, name), (name, found.report)
        assert load_image(found.image).tobytes() == load_image(planted.image).tobytes()
        assert found.report.endswith(" film.") and all(found.extra[key] for key in ("sex", "age", "device", "site"))
    distractors = json.loads((archive / "planted.json").read_text())["left_out"]
    assert len(distractors) == 16
    assert Counter(exclusion.reason for exclusion in corpus.exclusions) == distractors
    assert all(f"{reason}: {count} (" in outcome.out for reason, count in distractors.items())
    assert "Warning" not in outcome.err


def test_no_planted_name_reaches_a_model_a_log_or_a_draft(prepare, cli, tmp_path):
    cli("phantom-archive", "--out", archive := tmp_path / "a", "--patients", 12, "--seed", 0)
    raw = (archive / "reports.csv").read_text("utf-8").lower()
    assert all(raw.count(word.lower()) for word in NAME_WORDS)
    corpus, prepared = prepare(archive)
    options = tiny_options("stage1.epochs=1", "stage2.epochs=1", "graph.min_word_count=1")  # Every word gets in.
    outcomes = [
        prepared,
        *(cli(step, tmp_path / "c", *options, "--out", tmp_path / "run") for step in ("stage1", "stage2")),
    ]
    outcomes.append(
        cli("generate", tmp_path / "run" / "model", tmp_path / "c", "--out", tmp_path / "run" / "drafts.csv")
    )
    follow_up = next(study for study in corpus.studies if study.prior_id)
    (tmp_path / "prior.txt").write_text("Pleural fluid, as seen by Standinsky.\nDr Dummyson")
    prior = ("--prior-image", corpus.prior_of(follow_up).image, "--prior-report", tmp_path / "prior.txt")
    outcomes.append(cli("report", tmp_path / "run" / "model", follow_up.image, *prior, "--format", "json"))
    assert [outcome.err for outcome in outcomes if outcome.status] == []

    files = [tmp_path / "c" / "corpus.json", *(path for path in (tmp_path / "run").rglob("*") if path.is_file())]
    texts = {path.relative_to(tmp_path).as_posix(): text_of(path) for path in files}
    texts["logs"] = " ".join(outcome.out + outcome.err for outcome in outcomes)
    texts["sections"] = " ".join(text for study in corpus.studies for text in (study.report, *study.sections.values()))
    assert {"run/model/vocabulary.json", "run/model/graph.json", "run/drafts.csv"} <= texts.keys()
    assert {name: found[0] for name, text in texts.items() if (found := PHI.search(text))} == {}
    words = set(json.loads(texts["run/model/vocabulary.json"])["words"])
    assert {word for word in words if re.search(r"\d", word)} == {"3.5", "4.5"}
    assert words.isdisjoint({"hickman", "small", "long", "lung", "dr", "discussed", "signed", "mrn", "radiologist"})
    assert any("measuring 4.5 cm" in study.report for study in corpus.split("train"))


def text_of(path):
    """Of tensors, the header: random bytes may spell a short name."""
    content = path.read_bytes()
    if path.suffix == ".safetensors":
        content = content[: 8 + int.from_bytes(content[:8], "little")]
    return content.decode("latin-1")


@pytest.mark.parametrize(
    ("flaw", "warning"),
    [("blank-id", "PatientID is blank"), ("constant-date", "the same date")],
)
def test_a_flawed_archive_is_no_source_of_priors(cli, prepare, tmp_path, flaw, warning):
    cli("phantom-archive", "--out", tmp_path / "a", "--patients", 4, "--flaw", flaw)
    (corpus, outcome), visits = prepare(tmp_path / "a"), cohort_visits(patients=4, seed=1)
    assert any(visit.prior_id for visit in visits)
    assert [study.prior_id for study in corpus.studies] == [None] * len(visits)
    assert warning in outcome.err
    assert len({study.patient_id for study in corpus.studies}) == 4


def test_an_archive_of_unknown_patients_is_refused(cli, tmp_path):
    cli("phantom-archive", "--out", tmp_path / "a", "--patients", 4, "--flaw", "constant-id")
    reports = ("--reports", tmp_path / "a" / "reports.csv")
    outcome = cli("prepare", "dicom", tmp_path / "a" / "images", *reports, "--out", tmp_path / "c")
    assert outcome.status == 2 and "is a constant" in outcome.err and "pseudonymous patient ids" in outcome.err


def test_another_language_gets_no_labels(cli, tmp_path):
    cli("phantom-archive", "--out", tmp_path / "a", "--patients", 4, "--flaw", "language")
    reports = ("--reports", tmp_path / "a" / "reports.csv")
    outcome = cli("prepare", "dicom", tmp_path / "a" / "images", *reports, "--out", tmp_path / "c")
    assert outcome.status == 2 and "not in English" in outcome.err


def test_a_second_archive_keeps_a_users_files_and_edits(cli, tmp_path):
    def write(*options):
        return cli("phantom-archive", "--out", tmp_path, "--patients", 3, *options).status

    notes, reports = tmp_path / "notes.txt", tmp_path / "reports.csv"
    assert write() == 0
    notes.write_text("Mine.")
    assert write("--seed", 2) == 0 and notes.exists()
    reports.write_text("Edited.")
    assert (write(), reports.read_text()) == (2, "Edited.")
    assert write("--overwrite") == 0 and notes.exists() and reports.read_text() != "Edited."


@pytest.mark.parametrize("clean", [str, clean_clinical], ids=["raw", "cleaned"])
def test_the_paraphrase_says_the_same_in_other_words(clean):
    rng, usual, other = np.random.default_rng(0), set(), set()
    for visit in cohort_visits(patients=200, seed=1):
        text = clean(paraphrase_report(visit, rng))
        comparisons = read_progressions(text)
        assert load_labeller().label([text]) == [visit.report.labels], text
        assert comparisons.overall == visit.report.progressions, text
        assert comparisons.by_finding == visit.report.finding_progressions, text
        assert makes_comparison(text) == (visit.prior_id is not None), text
        assert positives(text) == positives(visit.report.text), text
        assert len(clean_clinical(text).split()) <= 78, text  # The presets cut at 80.
        usual |= trigrams(visit.report.text)
        other |= trigrams(text)
    assert len(usual & other) < 0.02 * len(other)


def positives(text):
    return {(found.finding, found.side, found.severity) for found in mentions(text) if found.label == POSITIVE}


def trigrams(text):
    words = clean_clinical(text).split()
    return set(zip(words, words[1:], words[2:], strict=False))
