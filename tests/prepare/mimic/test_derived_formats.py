import json
from collections import Counter

import pytest

from recap.core.errors import RecapError
from recap.core.studies.observations import Progression
from recap.core.studies.study import SPLITS
from recap.prepare.builder import prepare_corpus
from recap.prepare.options import ReaderOptions


def prepare(name, source, **options):
    """Also checks what every format promises."""
    corpus = prepare_corpus(name, source, ReaderOptions(**options))
    assert all(corpus.split(split) for split in SPLITS)
    assert len({(study.patient_id, study.split) for study in corpus.studies}) == len(
        {study.patient_id for study in corpus.studies}
    )
    return corpus


def targets(corpus):
    return {study.id: study for study in corpus.studies if not study.prior_only}


@pytest.fixture(scope="module")
def abn(download):
    return prepare("mimic-abn", download.write_abn().parent)


@pytest.fixture(scope="module")
def ms_cxr_t(download):
    return prepare("ms-cxr-t", download.write_ms_cxr_t().parent.parent, images=download.release)


def test_abn_has_abnormal_reports_under_the_official_split(download, abn):
    corpus = abn
    visits = {image: visit for visit in download.visits if visit.findings and visit.abnormal for image in visit.views}
    assert targets(corpus).keys() == visits.keys()
    for image, visit in visits.items():
        study = corpus.by_id[image]
        assert (study.report, study.split) == (visit.abnormal, visit.split.replace("validate", "val"))
        assert study.prior_id == (visit.prior and visit.prior.image)
    history = {study.id for study in corpus.studies if study.prior_only}
    assert history
    assert history <= {study.prior_id for study in corpus.studies}


def test_abn_rows_without_paths_are_found_by_study(download, abn, tmp_path):
    content = json.loads(download.write_abn().read_text())
    bare = {split: [{"id": row["id"], "report": row["report"]} for row in rows] for split, rows in content.items()}
    bare["train"] += [{"id": "s1", "report": "Unknown."}, "nonsense"]
    (tmp_path / "abn.json").write_text(json.dumps(bare))
    corpus = prepare("mimic-abn", tmp_path / "abn.json", images=download.release)
    assert corpus.content_hash == abn.content_hash
    assert sorted(fault.reason for fault in corpus.exclusions) == ["bad row", "image not in the release"]


def test_longitudinal_from_the_official_files(download):
    corpus = prepare("longitudinal-mimic", download.release)
    latest, expected = {}, {}
    for visit in (each for each in download.visits if each.findings):
        if visit.patient in latest:
            expected[visit.id] = latest[visit.patient]
        latest[visit.patient] = visit.id
    assert {study.id: study.prior_id for study in targets(corpus).values()} == expected


def test_longitudinal_json_loses_its_backward_pairs_and_its_appended_copy(download):
    folder = download.write_longitudinal()
    rows = [row for path in folder.iterdir() for row in json.loads(path.read_text()).values()]
    times = {image: visit.time for visit in download.visits for image in visit.views}
    backward = {row["id"] for row in rows if times[row["context_image"][0][-48:-4]] > times[row["id"]]}
    corpus = prepare("longitudinal-mimic", folder)
    assert backward
    assert {fault.id: fault.reason for fault in corpus.exclusions} == dict.fromkeys(backward, "prior is a later study")
    pairs = {study.id: corpus.prior_of(study).report for study in targets(corpus).values()}
    assert pairs == {row["id"]: row["context_report"] for row in rows if row["id"] not in backward}
    doubled = prepare("longitudinal-mimic", download.write_longitudinal(copies=2))
    assert (doubled.content_hash, doubled.exclusions) == (corpus.content_hash, corpus.exclusions)
    assert doubled.provenance.details["notes"]["rows repeated in an appended copy, read once"] == len(rows)


def test_without_the_tables_the_order_is_said_to_be_unchecked(loose):
    for table in loose.release.glob("*.csv"):
        table.unlink()
    for name, source in (("longitudinal-mimic", loose.write_longitudinal()), ("ms-cxr-t", loose.write_ms_cxr_t())):
        notes = prepare(name, source, images=loose.release).provenance.details["notes"]
        assert any("order is unchecked" in description for description in notes)
    with pytest.raises(RecapError, match="needs the dates and splits"):
        prepare("mimic-abn", loose.write_abn(), images=loose.release)


def test_the_published_split_files_get_a_message(download, tmp_path):
    (tmp_path / "test.json").write_text('{"test": [["p19/p19999999/s59999999/aaaa.jpg"]]}')
    for source in (tmp_path, tmp_path / "test.json"):
        with pytest.raises(RecapError, match=r"only paths\. Name the MIMIC-CXR-JPG download"):
            prepare("longitudinal-mimic", source, images=download.release)


def test_ms_cxr_t_has_a_sample_a_pair(download, ms_cxr_t):
    corpus = ms_cxr_t
    studies = targets(corpus)
    assert len(studies) + len(corpus.exclusions) == len(download.write_ms_cxr_t().read_text().splitlines()) - 1
    assert max(Counter(study.patient_id for study in studies.values()).values()) > 1
    meanings = {"improved": Progression.BETTER, "worsened": Progression.WORSE, "no change": Progression.STABLE}
    visits = {f"{each.image}_{each.prior.image}": each for each in download.visits if each.prior}
    for pair, study in studies.items():
        assert study.prior_id == visits[pair].prior.image
        assert study.finding_progressions.get("Edema") == meanings.get(visits[pair].changes.get("pulmonary edema"))
        assert set(study.progressions) == set(study.finding_progressions.values())


def test_ms_cxr_t_refuses_backward_pairs_and_unknown_values(download, ms_cxr_t, tmp_path):
    header, *rows = download.write_ms_cxr_t().read_text().splitlines()
    known = {visit.id for visit in download.visits if visit.findings and visit.prior and visit.prior.findings}
    cells = next(row for row in rows if row.split(",")[2] in known).split(",")
    extra = [",".join([cells[1], cells[0], *cells[2:]]), ",".join([*cells[:5], "gone", *cells[6:]])]
    (tmp_path / "pairs.csv").write_text("\n".join([header, *rows, *extra]))
    corpus = prepare("ms-cxr-t", tmp_path / "pairs.csv", images=download.release)
    assert {"prior is a later study", "bad row"} <= {fault.reason for fault in corpus.exclusions}
    assert corpus.content_hash == ms_cxr_t.content_hash


def test_abn_keeps_only_what_r2gen_has(download, abn, tmp_path):
    (tmp_path / "cluster_annotation.json").write_text(download.write_abn().read_text())
    missing, *listed = sorted(targets(abn))
    (tmp_path / "annotation.json").write_text(json.dumps({"train": [{"id": image} for image in listed]}))
    corpus = prepare("mimic-abn", tmp_path, images=download.release)
    assert sorted(targets(corpus)) == listed
    assert (missing, "not in R2Gen's annotation") in [(fault.id, fault.reason) for fault in corpus.exclusions]
