import json
from dataclasses import replace

import pyarrow.parquet as pq
import pytest

from recap.core.errors import RecapError
from recap.core.studies import store
from recap.core.studies.corpus import Corpus, Exclusion, Provenance
from recap.core.studies.observations import Progression
from recap.core.studies.store import load_corpus, replace_corpus, save_corpus
from recap.core.studies.study import Study, StudyImage, View


def corpus_in(folder):
    images = (StudyImage(str(folder / "images" / "a.png"), View.PA), StudyImage("/elsewhere/b.png"))
    first = Study(id="007", patient_id="p", split="val", images=images, report="Opacité.\n", prior_only=True)
    second = replace(
        first,
        id="002",
        prior_id="007",
        prior_only=False,
        sections={"findings": "Opacité.", "impression": ""},
        time="2020-02-03",
        order=1.5,
        labels=(1, 0, -1, *[None] * 11),
        progressions=(Progression.WORSE,),
        finding_progressions={"Edema": Progression.WORSE},
        extra={"site": "A"},
    )
    return Corpus(
        studies=[first, second],
        provenance=Provenance(format="csv", labels="rules-v1", findings=("Edema",), details={"seed": 1}),
        exclusions=[Exclusion("x", "image missing", "x.png")],
        imageless_training_reports={"x": "Clear."},
    )


@pytest.fixture
def folder(tmp_path):
    save_corpus(corpus_in(tmp_path / "corpus"), tmp_path / "corpus")
    return tmp_path / "corpus"


def test_every_field_survives(folder):
    assert load_corpus(folder) == corpus_in(folder)
    assert pq.read_table(folder / "studies.parquet")["prior_id"].to_pylist() == [None, "007"]
    manifest = json.loads((folder / "corpus.json").read_text())
    assert manifest["counts"]["val"] == {"studies": 1, "patients": 1, "follow_ups": 1, "prior_only": 1}
    assert manifest["exclusion_counts"] == {"image missing": 1}


def test_the_hash_is_part_of_the_format(folder):
    # Loading compares hashes, so hashing otherwise would make every stored corpus look damaged.
    assert load_corpus(folder).content_hash == "5a2a33635aece6ea"


@pytest.mark.parametrize("write", [save_corpus, replace_corpus])
def test_rewriting_keeps_other_files_and_images_inside_move_along(folder, write):
    (folder / "cache").mkdir()
    (folder / "cache" / "features").write_text("kept")
    write(corpus_in(folder), folder)
    moved = folder.rename(folder.with_name("moved"))
    assert load_corpus(moved) == corpus_in(moved)
    assert (moved / "cache" / "features").read_text() == "kept"


def test_an_interrupted_replacement_changes_nothing(folder, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(store, "write_versioned", interrupt)
    with pytest.raises(KeyboardInterrupt):
        replace_corpus(replace(corpus_in(folder), studies=[]), folder)
    assert load_corpus(folder) == corpus_in(folder)
    assert list(folder.parent.iterdir()) == [folder]


@pytest.mark.parametrize("name", ["thesis.txt", "corpus.json"])
def test_only_a_corpus_is_replaced(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(RecapError, match="no record of writing"):
        replace_corpus(corpus_in(tmp_path), tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["{}"]


@pytest.mark.parametrize(
    ("content", "hint"),
    [("annotation.json", "raw data set"), ("model/x", "like a run"), ("corpus/corpus.json", "Did you mean")],
)
def test_a_wrong_folder_is_recognised(tmp_path, content, hint):
    (tmp_path / content).parent.mkdir(exist_ok=True)
    (tmp_path / content).touch()
    with pytest.raises(RecapError, match=hint):
        load_corpus(tmp_path)


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("corpus.json", lambda raw: raw.replace(b'"format_version": 1', b'"format_version": 99'), "Upgrade recap"),
        ("corpus.json", lambda raw: raw.replace(b"provenance", b"other"), "corpus.json is damaged"),
        ("corpus.json", lambda raw: raw[:50], "not valid JSON"),
        ("studies.parquet", lambda raw: raw[:-20], "studies.parquet is damaged"),
        ("studies.parquet", lambda raw: raw.replace(b"Opacit", b"Opaque"), "studies.parquet is damaged"),
        ("imageless_reports.json", lambda raw: raw.replace(b"Clear", b"Hazy"), "content hash"),
    ],
)
def test_damage_is_reported(folder, name, damage, message):
    (folder / name).write_bytes(damage((folder / name).read_bytes()))
    with pytest.raises(RecapError, match=message):
        load_corpus(folder)
