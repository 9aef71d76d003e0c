import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from recap.core.errors import RecapError
from recap.dicom.header import Header
from recap.dicom.patients import Patient
from recap.inference.intake.request import Request, SourceImage, SourcePrior
from recap.inference.server.page.kept_reports import TABLE, KeptReports
from recap.prepare.builder import prepare_corpus
from recap.prepare.options import ReaderOptions
from tests.invented.drafts import bare_draft

SIZES = {"a": "Small", "b": "Moderate", "c": "Large", "d": "Trace"}


def picture(name, patient="", time="", born=""):
    pixels = Image.fromarray(np.random.default_rng(ord(name)).integers(0, 256, (16, 16), dtype=np.uint8))
    header = Header(path="", patient=Patient(id=patient, birth_date=born), time=time)
    return SourceImage(Path("ALPHA.png"), pixels, header=header)


def save(folder, name, prior=None, *, headers={}, lateral=None, **options):  # noqa: B006
    def image(name):
        return picture(name, *headers.get(name, ()))

    priors = (SourcePrior(image=image(prior), report=f"{SIZES[prior]} effusion, as pasted."),) if prior else ()
    request = Request(image=image(name), lateral=lateral and image(lateral), priors=priors)
    return KeptReports(folder, **options).add(request, bare_draft(report=f"{SIZES[name]} effusion.", edited=True), "m")


def rows(folder):
    return list(csv.DictReader((folder / TABLE).read_text().splitlines()))


@pytest.mark.parametrize("saves", ["ba cb", "cb ba", "a b c cb ba", "c a ba cb cb", "ba cb ba"])
@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"a": ("P1", "2020-03-01"), "b": ("P1", "2020-03-02T08:00:00"), "c": ("P1", "2020-03-02T09:00:00")},
        {"b": ("P1", "2020-03-02")},
    ],
    ids=["pictures", "dicom", "mixed"],
)
def test_each_study_gets_the_prior_that_it_was_read_with(tmp_path, saves, headers):
    save(tmp_path, "d", headers={"d": ("P2", "2021-01-01")})
    for names in saves.split():
        save(tmp_path, *names, headers=headers)
    corpus = prepare_corpus("csv", tmp_path, ReaderOptions())
    priors = {each.report.split()[0]: (prior := corpus.prior_of(each)) and prior.report for each in corpus.studies}
    first = "Small effusion." if "a" in saves.split() else "Small effusion, as pasted."
    assert priors == {"Trace": None, "Small": None, "Moderate": first, "Large": "Moderate effusion."}
    assert len({each.patient_id for each in corpus.studies}) == 2 and not corpus.exclusions


def test_a_study_saved_again_replaces_itself_and_a_mistaken_prior(tmp_path):
    counts = [save(tmp_path, *names, lateral=lateral) for names, lateral in (("b", None), ("ab", "y"), ("ac", None))]
    assert counts == [1, 2, 2] and save(tmp_path, "a", lateral="z") == 2
    assert [row["view"] for row in rows(tmp_path)] == ["frontal", "frontal", "lateral"]
    assert len({row["patient_id"] for row in rows(tmp_path)}) == 2 and len([*tmp_path.glob("images/*")]) == 3
    assert Image.open(tmp_path / rows(tmp_path)[2]["image"]).tobytes() == picture("z").pixels.tobytes()
    assert {path.stat().st_mode & 0o077 for path in tmp_path.rglob("*")} == {0}
    assert not any(b"ALPHA" in path.read_bytes() for path in tmp_path.rglob("*.*"))


def prior_sizes(folder):
    corpus = prepare_corpus("csv", folder, ReaderOptions())
    return {
        each.report.split()[0]: prior.report.split()[0] for each in corpus.studies if (prior := corpus.prior_of(each))
    }


def test_saving_again_takes_a_study_from_the_wrong_patient(tmp_path):
    headers = {"a": ("P1", "2020-03-01"), "c": ("P1", "2020-05-01")}
    for names in ("a", "c", "ba", "b"):
        save(tmp_path, *names, headers=headers)
    save(tmp_path, "d", headers={"d": ("P1", "2020-04-01")})
    save(tmp_path, "d", headers={"d": ("P2", "2020-04-01")})
    assert prior_sizes(tmp_path) == {"Large": "Small"}


def test_two_people_with_one_patient_id_stay_apart(tmp_path):
    for name, month, born in (
        ("a", 1, "1950-01-01"),
        ("b", 2, "1980-01-01"),
        ("c", 3, "1950-01-01"),
        ("d", 4, "1980-01-01"),
    ):
        save(tmp_path, name, headers={name: ("1001", f"2020-0{month}-01", born)})
    assert prior_sizes(tmp_path) == {"Large": "Small", "Trace": "Moderate"}


def test_undated_studies_have_only_the_prior_that_they_were_read_with(tmp_path):
    for names in ("ba", "dc"):
        save(tmp_path, *names, headers=dict.fromkeys("abcd", ("P1",)))
    assert prior_sizes(tmp_path) == {"Moderate": "Small", "Trace": "Large"}


def test_swapped_views_are_put_right_by_saving_again(tmp_path):
    assert [save(tmp_path, "b", lateral="a"), save(tmp_path, "a", lateral="b")] == [1, 1]
    assert [(row["view"], row["report"]) for row in rows(tmp_path)] == [
        (view, "Small effusion.") for view in ("frontal", "lateral")
    ]


def test_a_formula_stays_text_and_an_empty_report_is_refused(tmp_path):
    kept, request = KeptReports(tmp_path), Request(image=picture("a", "=1+1", "2020-03-01"))
    kept.add(request, draft := bare_draft(report="=SUM(A1), é"), "m")
    save(tmp_path, "b")
    assert [rows(tmp_path)[0][each] for each in ("patient_id", "report", "source")] == [
        "'=1+1",
        "'=SUM(A1), é",
        "accepted draft",
    ]
    with pytest.raises(RecapError, match="is empty"):
        kept.add(request, replace(draft, report=" . "), "m")


def test_a_table_that_was_edited_is_continued_only_on_request(tmp_path):
    save(tmp_path, "a")
    (tmp_path / TABLE).write_text((tmp_path / TABLE).read_text().replace("Small", "Tiny"), encoding="utf-8-sig")
    with pytest.raises(RecapError, match="has changed since recap wrote it"):
        save(tmp_path, "b")
    save(tmp_path, "b", overwrite=True)
    assert [row["report"] for row in rows(tmp_path)] == ["Tiny effusion.", "Moderate effusion."]
