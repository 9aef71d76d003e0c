import shutil
from collections import Counter

import pytest

from recap.core.errors import RecapError
from recap.core.studies.study import View
from recap.prepare.builder import prepare_corpus
from recap.prepare.mimic import archives, reports
from recap.prepare.mimic.times import study_time
from recap.prepare.options import ReaderOptions
from tests.invented.mimic import write_download


def prepare(source, **options):
    return prepare_corpus("mimic-cxr", source, ReaderOptions(**options))


def targets(corpus):
    return {study.id: study for study in corpus.studies if not study.prior_only}


@pytest.fixture(scope="module")
def corpus(download):
    return prepare(download.release)


def test_a_study_has_its_findings_split_views_and_latest_earlier_study(download, corpus):
    studies, visits = targets(corpus), [visit for visit in download.visits if visit.findings]
    assert studies.keys() == {visit.id for visit in visits}
    for visit in visits:
        study = studies[visit.id]
        assert (study.report, study.sections["impression"]) == (visit.findings, visit.impression)
        assert (study.split, study.time) == (visit.split.replace("validate", "val"), visit.time.isoformat())
        assert study.prior_id == (visit.prior and visit.prior.id)
        assert study.image.endswith(f"{visit.stem}/{visit.image}.jpg")
        assert len(study.images) == len(visit.views)
    assert View.UNKNOWN in {study.images[0].view for study in corpus.studies}
    assert {fault.id for fault in corpus.exclusions} == {visit.id for visit in download.visits} - studies.keys()
    coverage = {name: count for name, count in corpus.provenance.details["notes"].items() if "parsed" in name}
    assert coverage["reports parsed into findings and impression"] == len(visits)
    assert sum(coverage.values()) == 120


def test_one_sample_an_image_with_both_sections(download):
    corpus = prepare(download.release, unit="image", sections=("findings", "impression"))
    studies = targets(corpus)
    assert (corpus.provenance.unit, corpus.provenance.sections) == ("image", "findings+impression")
    assert len(studies) + len(corpus.exclusions) == sum(len(visit.views) for visit in download.visits)
    for visit in (each for each in download.visits if each.findings):
        for image in visit.views:
            assert studies[image].report == f"{visit.findings} {visit.impression}"
            assert studies[image].prior_id == (visit.prior and visit.prior.image)


def test_how_the_download_was_unpacked_or_saved_changes_nothing(corpus, loose, tmp_path):
    expected = corpus.content_hash
    assert prepare(loose.folder).content_hash == expected
    table = loose.release / "mimic-cxr-2.0.0-metadata.csv"
    header, *rows = table.read_text().replace(",", ";").replace(".", ",").splitlines()
    table.write_text("\r\n".join([header.upper(), *reversed(rows)]), encoding="utf-16")
    for report in loose.reports.rglob("*.txt"):
        report.write_bytes(report.read_bytes().replace(b"\n", b"\r\n"))
    images = shutil.move(loose.release / "files", tmp_path / "pictures")
    assert prepare(table, images=images, reports=loose.reports).content_hash == expected
    shutil.copytree(loose.reports, images, dirs_exist_ok=True)
    shutil.rmtree(loose.reports)
    shutil.move(images / "files", loose.release / "files")
    assert prepare(loose.release, images=images).content_hash == expected


def test_bad_rows_and_reports_are_named(loose):
    missing, huge, undated = [visit for visit in loose.visits if visit.findings and len(visit.views) == 1][:3]
    (loose.reports / f"files/{missing.stem}.txt").unlink()
    (loose.reports / f"files/{huge.stem}.txt").write_text("x" * (reports.MAX_REPORT_BYTES + 1))
    table = loose.release / "mimic-cxr-2.0.0-metadata.csv"
    rows = table.read_text().splitlines()
    rows = [row.replace(f"{undated.time:%Y%m%d}", "21801399") if undated.image in row else row for row in rows]
    table.write_text("\n".join([*rows, rows[1], "cut,short"]))
    faults = [fault for fault in prepare(loose.release).exclusions if not fault.reason.startswith("empty ")]
    assert Counter(fault.reason for fault in faults) == Counter(
        ["report missing", "report unreadable", "bad date or time", "duplicate id", "bad row"]
    )
    assert {missing.id, huge.id, undated.image} < {fault.id for fault in faults}


@pytest.mark.parametrize(
    ("lost", "message"),
    [
        ("mimic-cxr", "project MIMIC-CXR .*mimic-cxr-reports.zip"),
        ("mimic-cxr-jpg/2.1.0/files", "no images .* project MIMIC-CXR-JPG"),
        ("mimic-cxr-jpg/2.1.0/mimic-cxr-2.0.0-split.csv", "no mimic-cxr-2.0.0-split.csv.gz.* project MIMIC-CXR-JPG"),
    ],
)
def test_a_missing_part_names_its_project(tmp_path, lost, message):
    loose = write_download(tmp_path / "loose", studies=12, zipped=False, compressed=False)
    path = loose.folder / lost
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    with pytest.raises(RecapError, match=message):
        prepare(loose.release)


def test_archives_have_limits(download, tmp_path, monkeypatch):
    cut = tmp_path / "cut.zip"
    cut.write_bytes(download.reports.read_bytes()[:5000])
    with pytest.raises(RecapError, match="cut short"):
        prepare(download.release, reports=cut)
    monkeypatch.setattr(archives, "MAX_MEMBERS", 100)
    with pytest.raises(RecapError, match="limit of 100 files"):
        prepare(download.release)
    monkeypatch.setattr(reports, "MAX_ARCHIVE_BYTES", 1000)
    with pytest.raises(RecapError, match="the limit is 1,000"):
        prepare(download.release)


@pytest.mark.parametrize(
    ("date", "clock", "expected"),
    [
        ("21800506", "4512.5", "2180-05-06T00:45:12.500000"),
        ("21800506.0", "213014.53100000002", "2180-05-06T21:30:14.531000"),
        ("2180-05-06", "7", "2180-05-06T00:00:07"),
        ("21800506", "9:05:00", "2180-05-06T09:05:00"),
        ("21,800,506", "213,014.5", "2180-05-06T21:30:14.500000"),
        ("21800506", "", "2180-05-06"),
        ("21800506", "NaN", "2180-05-06"),
        ("", "4512.5", None),
    ],
)
def test_study_time(date, clock, expected):
    assert study_time(date, clock) == expected
