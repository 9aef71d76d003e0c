import tomllib
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import pytest
from PIL import Image

from recap.core.studies.observations import OBSERVATIONS, PROGRESSIONS
from recap.core.studies.store import save_corpus
from recap.prepare.builder import prepare_corpus
from recap.prepare.inspection.description import count_rows, describe
from recap.prepare.options import ReaderOptions
from tests.invented.tables import invent_visits, write_download


@pytest.fixture
def corpus(tmp_path):
    source = write_download("csv", tmp_path / "source", patients=4)
    source.write_text(source.read_text() + "lost,9,2020-01-01,,PA,gone.png,Clear.\n")
    return prepare_corpus("csv", source, ReaderOptions())


def test_the_tables_count_what_the_reports_say(corpus):
    totals = {row: sum(counts) for row, counts in count_rows(corpus).items()}
    reports = " ".join(visit.findings for visit in invent_visits(4))
    assert (totals["samples"], totals["follow-ups"], totals["Pneumothorax:Negative"]) == (12, 8, 12)
    assert totals["Cardiomegaly:Positive"] == reports.count("enlarged")
    assert totals["Worse"] == reports.count("increased")


def test_published_counts_stand_only_beside_their_data_set(corpus):
    assert "Published:" not in describe(corpus)
    lines = describe(replace(corpus, provenance=replace(corpus.provenance, format="mimic-cxr"))).splitlines()
    assert (
        " ".join(next(line for line in lines if "samples" in line).split()) == "samples 6 3 3 270,790 / 2,130 / 3,858"
    )
    assert next(line for line in lines if "Worse" in line).endswith("18,083 / 163 / 431")


def test_the_published_tables_add_up():
    published = tomllib.loads(files("recap.prepare.inspection").joinpath("published.toml").read_text())
    for name in ("mimic-cxr", "mimic-abn"):
        counts = published[name]["counts"]
        assert counts.keys() == {"samples", "follow-ups", *map(str, OBSERVATIONS), *PROGRESSIONS}
        no_finding = zip(counts["No Finding:Positive"], counts["No Finding:Negative"], strict=True)
        surplus = [sum(pair) - total for pair, total in zip(no_finding, counts["samples"], strict=True)]
        assert surplus == [20 if name == "mimic-cxr" else 0, 0, 0]  # The 20 are in the paper.


def test_the_command_names_exclusions_and_draws_pairs(cli, corpus, tmp_path):
    save_corpus(corpus, tmp_path / "c")
    outcome = cli("inspect", tmp_path / "c")
    assert "image missing: 1\n    lost  " in outcome.out
    assert "4 prior/current pairs" in outcome.out
    assert "as imaged" not in outcome.out
    with Image.open(tmp_path / "c" / "contact_sheet.png") as sheet:
        assert sheet.histogram()[60] > 0.7 * 8 * 224**2  # The grey of the invented images.

    for study in corpus.studies:
        Path(study.image).unlink()
    outcome = cli("inspect", tmp_path / "c")
    assert (outcome.status, outcome.err.count("Warning")) == (0, 8)


def test_a_users_own_sheet_is_not_replaced(cli, corpus, tmp_path):
    save_corpus(corpus, tmp_path / "c")
    (sheet := tmp_path / "c" / "contact_sheet.png").write_bytes(b"Annotated.")
    assert cli("inspect", tmp_path / "c").status == 2 and sheet.read_bytes() == b"Annotated."
    assert cli("inspect", tmp_path / "c", "--overwrite").status == 0
    assert sheet.read_bytes().startswith(b"\x89PNG") and sheet.stat().st_mode & 0o077 == 0
