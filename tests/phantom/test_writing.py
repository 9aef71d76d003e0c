import csv
import json

import pytest
from PIL import Image

from recap.core.errors import RecapError
from recap.core.studies.observations import FINDINGS
from recap.core.studies.store import load_corpus
from recap.phantom import write_corpus, write_source
from recap.phantom.cohort import Visit, cohort_visits


def test_the_corpus_holds_the_cohort_wherever_it_is_moved(tmp_path):
    write_corpus(tmp_path / "first", patients=12, seed=3)
    corpus = load_corpus((tmp_path / "first").rename(tmp_path / "moved"))

    provenance = corpus.provenance
    assert (provenance.format, provenance.synthetic, provenance.labels) == ("phantom-v1", True, "phantom")
    assert provenance.details == {"patients": 12, "seed": 3}
    assert len(provenance.findings) == 10 and provenance.findings[-1] == "No Finding"
    for study, visit in zip(corpus.studies, cohort_visits(patients=12, seed=3), strict=True):
        assert (study.id, study.prior_id, study.report) == (visit.id, visit.prior_id, visit.report.text)
        assert (study.labels, study.finding_progressions) == (visit.report.labels, visit.report.finding_progressions)
        with Image.open(study.image) as image:
            assert (image.mode, image.size, image.tobytes()) == ("L", (128, 128), visit.draw().tobytes())
        for planted in visit.findings:
            attributes = study.extra.get(f"{planted.finding} side"), study.extra.get(f"{planted.finding} size")
            assert attributes == ((planted.side, planted.size) if planted.present else (None, None))


def test_the_source_holds_the_same_cohort(tmp_path):
    corpus, source = write_corpus(tmp_path / "corpus", patients=12, seed=3), tmp_path / "source"
    write_source(source, patients=12, seed=3)
    annotation = json.loads((source / "annotation.json").read_text())
    priors = json.loads((source / "temporal_ids.json").read_text())
    tags = {row["Id"]: row for row in csv.DictReader((source / "id2tag.csv").read_text().splitlines())}

    for split in ("train", "val", "test"):
        for row, study in zip(annotation[split], corpus.split(split), strict=True):
            assert (row["id"], row["subject_id"], row["report"]) == (study.id, study.patient_id, study.report)
            with Image.open(source / "images" / row["image_path"][0]) as image, Image.open(study.image) as expected:
                assert image.tobytes() == expected.tobytes()
            assert tuple(int(tag) if tag else None for tag in map(tags[study.id].get, FINDINGS)) == study.labels
            history = {"object_id": study.prior_id, "predicate": list(study.progressions)}
            assert priors[split].get(study.id) == (history if study.prior_id else None)


@pytest.mark.parametrize("write", [write_corpus, write_source])
def test_an_interruption_leaves_the_earlier_folder(tmp_path, monkeypatch, write):
    def contents():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    def interrupt(visit):
        raise KeyboardInterrupt

    write(tmp_path / "out", patients=3, seed=0)
    before = contents()
    monkeypatch.setattr(Visit, "draw", interrupt)
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path / "out", patients=3, seed=1)
    assert contents() == before


@pytest.mark.parametrize("write", [write_corpus, write_source])
def test_a_real_download_is_not_replaced(tmp_path, write):
    (tmp_path / "annotation.json").write_text("{}")
    with pytest.raises(RecapError, match=r"holds annotation\.json, which recap has no record"):
        write(tmp_path, patients=3, seed=0)
    assert [path.name for path in tmp_path.iterdir()] == ["annotation.json"]


@pytest.mark.parametrize("write", [write_corpus, write_source])
def test_another_cohort_replaces_only_the_last_ones_files(tmp_path, write):
    write(tmp_path, patients=4, seed=0)
    (notes := tmp_path / "images" / "notes.txt").write_text("Mine.")
    write(tmp_path, patients=3, seed=1)
    drawn = {f"{visit.id}.png" for visit in cohort_visits(patients=3, seed=1)}
    assert {path.name for path in notes.parent.iterdir()} == {*drawn, notes.name}
