"""Chest ImaGenome and RadGraph."""

import json

import pytest

from recap.core.errors import RecapError
from recap.core.studies.observations import Progression
from recap.core.studies.study import Study, StudyImage
from recap.prepare.builder import prepare_corpus
from recap.prepare.mimic import radgraph
from recap.prepare.options import ReaderOptions
from tests.invented.mimic import relationship, write_members

MEANINGS = {"improved": Progression.BETTER, "worsened": Progression.WORSE, "no change": Progression.STABLE}


def prepare(download, graphs, unit="image"):
    return prepare_corpus("mimic-cxr", download.release, ReaderOptions(scene_graphs=graphs, unit=unit))


@pytest.mark.parametrize(("unit", "name", "zipped"), [("image", "image", True), ("study", "id", False)])
def test_scene_graphs_give_priors_and_progressions(download, unit, name, zipped):
    corpus = prepare(download, download.write_scene_graphs(zipped=zipped), unit)
    assert (corpus.provenance.priors, corpus.provenance.progressions) == ("imagenome", "imagenome")
    visits = [visit for visit in download.visits if visit.findings and visit.changes and visit.prior.findings]
    links = {study.id: study.prior_id for study in corpus.studies if study.prior_id}
    assert links == {getattr(visit, name): getattr(visit.prior, name) for visit in visits}
    for visit in visits:
        study = corpus.by_id[getattr(visit, name)]
        assert set(study.progressions) == {MEANINGS[change] for change in visit.changes.values()}
        assert study.finding_progressions.get("Edema") == MEANINGS.get(visit.changes.get("pulmonary edema"))


def test_impossible_links_are_cut_and_counted(download, tmp_path):
    later = next(visit for visit in download.visits if visit.findings and visit.prior and visit.prior.findings)
    earlier = later.prior
    stranger, damaged = [visit for visit in download.visits if visit.findings and visit.patient != later.patient][:2]
    relationships = {
        earlier.image: [relationship(earlier.image, later.image, "worsened", "atelectasis")],
        stranger.image: [
            relationship(stranger.image, other, "worsened", "atelectasis") for other in (later.image, "x")
        ],
        later.image: [
            relationship(later.image, earlier.image, "worsened", "atelectasis"),
            relationship(later.image, earlier.image, "improved", "atelectasis", "right lung"),
            relationship(later.image, earlier.image, "improved", "pneumothorax"),
        ],
    }
    files = {image: json.dumps({"relationships": each}) for image, each in relationships.items()} | {damaged.image: "{"}
    write_members(tmp_path / "graphs.zip", ((f"{image}_SceneGraph.json", text) for image, text in files.items()))
    corpus = prepare(download, tmp_path / "graphs.zip")
    assert {(fault.id, fault.reason.partition(" (")[0]) for fault in corpus.exclusions if "kept" in fault.reason} == {
        (earlier.image, "prior is a later study"),
        (stranger.image, "prior of another patient"),
        (stranger.image, "prior not in the source"),
        (damaged.image, "scene graph unreadable"),
    }
    (study,) = (study for study in corpus.studies if study.prior_id)
    assert (study.id, study.progressions) == (later.image, (Progression.BETTER, Progression.WORSE))
    assert study.finding_progressions == {"Pneumothorax": Progression.BETTER}


def test_another_archive_is_refused(download):
    with pytest.raises(RecapError, match="Chest ImaGenome"):
        prepare(download, download.reports)


def studies(count):
    images = ((StudyImage(f"/p10/p1/s{number}/a.jpg"),) for number in range(count))
    return [Study(id="a", patient_id="1", split="train", images=each, report="") for each in images]


def entry(first, second, relation="modify", label="OBS-DP"):
    head = {"tokens": first, "label": label, "relations": [[relation, "2"]]}
    return {"entities": {"1": head, "2": {"tokens": second, "label": label, "relations": []}}}


def write_radgraph(path, entries, encoding="utf-8"):
    path.write_text(json.dumps({f"p10/p1/s{number}.txt": each for number, each in enumerate(entries)}), encoding)
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_entities_are_single_related_words_of_training_reports(tmp_path, encoding):
    entries = [
        entry("Small", "effusion"),
        entry("opacity", "base", "located_at", "Observation::definitely present"),
        {"labeler_1": entry("mild", "edema"), "labeler_2": entry("severe", "edema")},
        entry("haze", "pneumonia", "suggestive_of"),
        entry("lower lobe", "nodule"),
        entry("heldout", "word"),
    ]
    found = radgraph.read_spatial_entities(write_radgraph(tmp_path / "graphs.json", entries, encoding), studies(5))
    assert found == ("base", "edema", "effusion", "mild", "opacity", "small")


def test_the_count_rule_scales_with_the_reports(tmp_path):
    entries = [entry("twice", "seen")] * 2 + [entry("thrice", "seen")] * 3 + [{"entities": {}}] * 5995
    path = write_radgraph(tmp_path / "graphs.json", entries)
    assert radgraph.read_spatial_entities(path, studies(6000)) == ("seen", "thrice")  # Over 50 in 150,000.


def test_a_wrong_or_cut_radgraph_file_is_refused(tmp_path):
    path = write_radgraph(tmp_path / "graphs.json", [{"text": "No entities."}])
    with pytest.raises(RecapError, match="none of the 1 training studies"):
        radgraph.read_spatial_entities(path, studies(1))
    path.write_text(path.read_text()[:-8])
    with pytest.raises(RecapError, match="cut short"):
        radgraph.read_spatial_entities(path, studies(1))
