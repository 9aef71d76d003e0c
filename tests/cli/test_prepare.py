import json
import shutil

import pytest
from PIL import Image

from recap.core.studies.observations import FINDINGS, Progression
from recap.core.studies.store import load_corpus

WORSE = "The left pleural effusion has increased."
EFFUSION = FINDINGS.index("Pleural Effusion")


def row(name, report=WORSE, **fields):
    return {"id": name, "report": report, "image_path": ["ok.png"], **fields}


def label_table(*names, effusion="0.0"):
    cells = ",".join(effusion if index == EFFUSION else "" for index in range(14))
    return ",".join(["", "Id", *FINDINGS]) + "".join(f"\n0,{name},{cells}" for name in names)


def links(**priors):
    return {"train": {name: {"object_id": prior} for name, prior in priors.items()}}


def reasons(corpus):
    return [(exclusion.id, exclusion.reason.split(" (")[0]) for exclusion in corpus.exclusions]


@pytest.fixture
def source(tmp_path):
    (tmp_path / "source" / "images").mkdir(parents=True)
    Image.new("L", (4, 4)).save(tmp_path / "source" / "images" / "ok.png")
    (tmp_path / "source" / "images" / "broken.png").write_text("Not found")
    return tmp_path / "source"


@pytest.fixture
def run(cli, source, tmp_path):
    def run(annotation, *options, labels=None, priors=None):
        (source / "annotation.json").write_text(json.dumps(annotation))
        for name, text in (("labels", labels), ("priors", priors and json.dumps(priors))):
            if text:
                (source / name).write_text(text)
                options += (f"--{name}", source / name)
        return cli("prepare", "r2gen", source, "--out", tmp_path / "corpus", *options)

    return run


@pytest.fixture
def prepare(run, tmp_path):
    def prepare(*arguments, **files):
        outcome = run(*arguments, **files)
        assert outcome.status == 0, outcome.err
        return load_corpus(tmp_path / "corpus")

    return prepare


def test_order_splits_patients_and_built_in_labels(prepare):
    first = row(9, "No pleural effusion.", subject_id=4, study_id=70)
    corpus = prepare({"Validate": [row("v")], "train": [first, row("1", subject_id=4.0, study_id=70)]})
    found = [(study.id, study.split, study.patient_id, study.labels[EFFUSION]) for study in corpus.studies]
    assert found == [("9", "train", "4", 0), ("1", "train", "4", 1), ("v", "val", "v", 1)]
    assert (corpus.studies[0].extra, corpus.provenance.unit) == ({"study_id": "70"}, "image")


def test_unusable_images_are_counted_and_named(run, tmp_path):
    train = [row("a", image_path=["gone.png", "ok.png"]), row("b", image_path=["ok.png", "gone.png"])]
    outcome = run({"train": train, "test": [row("c", image_path="broken.png"), row("d", image_path=[])]})
    corpus = load_corpus(tmp_path / "corpus")
    assert [(study.id, len(study.images)) for study in corpus.studies] == [("b", 1)]
    assert dict(reasons(corpus)) == {
        "a": "image missing",
        "b": "later image missing",
        "c": "image unreadable",
        "d": "image missing",
    }
    assert corpus.exclusions[0].detail.endswith("gone.png")
    assert corpus.imageless_training_reports == {"a": WORSE}
    assert "image missing: 2 (a, d)" in outcome.out
    assert "effusion" not in outcome.out + outcome.err


def test_bad_rows_are_excluded_and_named(prepare):
    rows = [row("a"), row("a", "Other."), row("b", " . "), row("c", 5), "x", row("d", "a" * 20_001), row("e", "\ud800")]
    corpus = prepare({"train": rows})
    assert [(study.id, study.report) for study in corpus.studies] == [("a", WORSE)]
    assert dict(reasons(corpus)) == {
        "a": "duplicate id",
        "b": "empty report",
        "c": "bad row",
        "d": "report over 20,000 characters",
        "annotation.json, train row 5": "bad row",
        "annotation.json, train row 7": "bad row",
    }


def test_the_label_file_overrides_the_labeller(prepare):
    corpus = prepare({"train": [row("12"), row("b")]}, labels=label_table("12.0", "unused"))
    assert [(study.id, study.labels[EFFUSION]) for study in corpus.studies] == [("12", 0)]
    assert reasons(corpus) == [("b", "not in the label file")]


def test_progressions_come_from_the_file_else_from_the_report(prepare):
    priors = links(b="a", c="b", d="c")
    priors["train"]["b"]["predicate"] = []
    priors["train"]["c"]["predicate"] = ["No status change", "better"]
    corpus = prepare({"train": [row(name) for name in "dcba"]}, priors=priors)
    assert [(study.prior_id, study.progressions) for study in corpus.studies] == [
        ("c", (Progression.WORSE,)),
        ("b", (Progression.BETTER, Progression.STABLE)),
        ("a", ()),
        (None, ()),
    ]
    assert corpus.by_id["d"].finding_progressions == {"Pleural Effusion": Progression.WORSE}
    assert {study.patient_id for study in corpus.studies} == {"a"}
    assert corpus.provenance.progressions == "file:priors+reports"


def test_impossible_priors_are_cut_and_counted(prepare):
    train = [*map(row, "abcdef"), row("g", subject_id=1), row("h", subject_id=2), row("empty", "")]
    priors = links(a="a", b="c", c="b", d="nowhere", e="empty", f="t", g="h", empty="h", stranger="a")
    corpus = prepare({"train": train, "test": [row("t", subject_id=3)]}, priors=priors)
    assert [study.prior_id for study in corpus.studies] == [None] * 9
    assert dict(reasons(corpus)) == {
        "a": "prior is the study itself",
        "b": "priors form a cycle",
        "c": "priors form a cycle",
        "d": "prior not in the source",
        "e": "prior excluded",
        "f": "prior in another split",
        "g": "prior of another patient",
        "empty": "empty report",
    }
    assert corpus.by_id["e"].patient_id == "2"
    assert corpus.provenance.details["notes"] == {
        "entries of priors for studies that are not in annotation.json": 1,
        "samples read from an image of unknown view": 9,
        "patients who share an image, or an id spelt otherwise, with another (they share no history)": 8,
    }


def test_ref_annotation_supplies_missing_priors(prepare, source):
    (source / "ref_annotation.json").write_text(json.dumps({"train": [row("old"), row("unused"), row("a", "Other.")]}))
    corpus = prepare({"train": [row("a")]}, priors=links(a="old"), labels=label_table("a"))
    (study,) = corpus.split("train")
    prior = corpus.prior_of(study)
    assert (study.report, prior.id, prior.prior_only, prior.labels[EFFUSION]) == (WORSE, "old", True, 1)
    assert len(corpus.studies) == 2


def test_the_hash_follows_the_content_and_not_the_place(prepare, source, tmp_path):
    first = prepare({"train": [row("a")]}).content_hash
    shutil.move(source / "images", tmp_path / "moved")
    assert prepare({"train": [row("a")]}, "--images", tmp_path / "moved").content_hash == first
    assert prepare({"train": [row("a", "Clear.")]}, "--images", tmp_path / "moved").content_hash != first


ONE = {"train": [row("a")]}


@pytest.mark.parametrize(
    ("annotation", "files", "message"),
    [
        ([row("a")], {}, "not an R2Gen annotation file"),
        ({"train": []}, {}, "lists no studies"),
        ({**ONE, "holdout": [row("b")]}, {}, "'holdout'"),
        ({"train": [row("a", "")]}, {}, "no usable study (empty report: 1)"),
        ({"train": [row("a", image_path=["gone.png"])]}, {}, "source/images/gone.png"),
        (ONE, {"labels": label_table("z")}, "labels none of the studies"),
        (ONE, {"labels": label_table("a", effusion="2")}, "line 2, column Pleural Effusion"),
        (ONE, {"labels": label_table("a") + "\n1,a" + ",1" * 14}, "line 3: a has other labels"),
        (ONE, {"priors": ONE}, "not a file of priors"),
        (ONE, {"priors": links(y="z")}, "No id in"),
        (ONE, {"priors": links(a=None)}, "has no object_id"),
        (ONE, {"priors": {"train": {"a": {"object_id": "b", "predicate": ["Odd"]}}}}, "predicate 'Odd'"),
    ],
)
def test_mistakes_get_a_message_and_write_nothing(run, tmp_path, annotation, files, message):
    outcome = run(annotation, **files)
    assert outcome.status == 2
    assert message in outcome.err
    assert [path.name for path in tmp_path.iterdir()] == ["source"]


def test_a_wrong_format_or_folder(cli, source, tmp_path):
    (source / "annotation.json").write_text(json.dumps(ONE))
    assert "Did you mean 'r2gen'" in cli("prepare", "r2gem", source, "--out", tmp_path / "c").err
    assert f"Did you mean {source}" in cli("prepare", "r2gen", tmp_path, "--out", tmp_path / "c").err
    assert "recap has no record of writing" in cli("prepare", "r2gen", source, "--out", source).err


def test_the_parity_files_lose_nothing(cli, shared, tmp_path):
    parity = shared / "parity"
    files = ("--labels", parity / "id2tag.csv", "--priors", parity / "temporal_ids.json")
    assert cli("prepare", "r2gen", parity, "--out", tmp_path, *files).status == 0
    corpus = load_corpus(tmp_path)
    expected = json.loads((parity / "expected.json").read_text())["studies"]
    assert [(study.id, study.prior_id) for study in corpus.split("test")] == [
        (s["id"], s["prior_id"]) for s in expected
    ]
    assert corpus.exclusions == []
