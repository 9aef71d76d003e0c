import json
import math
import subprocess
import sys
from dataclasses import replace

import pytest

from graph_builder.building import build_graph, count_spatial, count_temporal
from graph_builder.entities import spatial_entities
from graph_builder.graph import ProgressionGraph, Relation
from recap import phantom
from recap.cli.train import DEMO_PATIENTS
from recap.core.errors import RecapError
from recap.core.settings.loading import load_settings
from recap.core.settings.schema import GraphSettings
from recap.core.studies.corpus import Corpus, Provenance
from recap.core.studies.observations import FINDINGS, Observation, Progression, observations_of
from recap.core.studies.store import load_corpus
from recap.core.studies.study import Study, StudyImage
from recap.core.text.vocabulary import Vocabulary
from recap.reports.labellers import load_labeller

EFFUSION, EDEMA = Observation("Pleural Effusion", True), Observation("Edema", True)
LOOSE = GraphSettings(min_word_count=1, min_spatial_count=1)


def corpus_of(reports, progressions=None):
    studies = [
        Study(
            id=str(number),
            patient_id=str(number),
            split="train",
            images=(StudyImage("unused.png"),),
            report=report,
            labels=load_labeller().label([report])[0],
            prior_id="earlier" if progressions else None,
            progressions=(progressions[number],) if progressions else (),
        )
        for number, report in enumerate(reports)
    ]
    corpus = Corpus(studies=studies, provenance=Provenance(format="test", labels="rules"))
    return corpus, Vocabulary.build(reports, cleaner="clinical", min_count=1)


def graph_with(corpus, preset):
    settings = load_settings(preset)
    vocabulary = Vocabulary.build(corpus.training_reports(), cleaner=settings.cleaner, min_count=settings.min_count)
    return build_graph(corpus, vocabulary, settings.graph)


SIX_SENTENCES = [
    "Small left effusion. Mild edema.",
    "Small right effusion. Mild left edema.",
    "Large left effusion. Small nodule.",
]


def test_spatial_pmi_worked_out_on_paper():
    # Of 6 sentences, 3 state an effusion. "small" is in 3, 2 of them those: (2/6) / (3/6 · 3/6) = 4/3, as for "left".
    # "large" and "right" are in 1 each, and "effusion" in all 3, and nowhere else: 2. "mild" is in both of edema's: 3.
    corpus, vocabulary = corpus_of(SIX_SENTENCES)
    counts = count_spatial(corpus.studies, vocabulary, spatial_entities(vocabulary.words))
    assert counts.pmi((EFFUSION, Relation.SPATIAL), "small") == pytest.approx(math.log(4 / 3))
    assert counts.pmi((EFFUSION, Relation.SPATIAL), "large") == pytest.approx(math.log(2))
    assert counts.pmi((EDEMA, Relation.SPATIAL), "mild") == pytest.approx(math.log(3))
    assert counts.pmi((EDEMA, Relation.SPATIAL), "left") == 0  # (1/6) / (2/6 · 3/6)

    graph = build_graph(corpus, vocabulary, LOOSE)
    assert graph.words_of(EFFUSION, Relation.SPATIAL) == ("effusion", "large", "right", "left", "small")
    assert graph.words_of(EDEMA, Relation.SPATIAL) == ("edema", "mild")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"top_k": 2}, ("effusion", "large")),
        ({"min_spatial_count": 2}, ("effusion", "left", "small")),
        ({"min_word_count": 4}, ()),
    ],
)
def test_counts_and_k_are_settings(change, words):
    graph = build_graph(*corpus_of(SIX_SENTENCES), LOOSE.model_copy(update=change))
    assert graph.words_of(EFFUSION, Relation.SPATIAL) == words


def test_temporal_pmi_worked_out_on_paper():
    # Of 4 follow-ups, 2 have a worse effusion. "larger" is in 1 of those and no other: (1/4) / (2/4 · 1/4) = 2.
    # "increased" is in both and in 1 more: (2/4) / (2/4 · 3/4) = 4/3.
    reports = ["Increased, larger effusion.", "Increased effusion.", "Smaller effusion.", "Increased edema."]
    corpus, vocabulary = corpus_of(reports, [Progression.WORSE] * 2 + [Progression.BETTER, Progression.WORSE])
    counts = count_temporal(corpus.studies, vocabulary, frozenset(["larger", "increased", "smaller"]))
    assert counts.pmi((EFFUSION, Relation.WORSE), "increased") == pytest.approx(math.log(4 / 3))
    graph = build_graph(corpus, vocabulary, LOOSE)
    assert graph.words_of(EFFUSION, Relation.WORSE) == ("larger", "increased")
    assert graph.words_of(EFFUSION, Relation.BETTER) == ("smaller",)


def test_entities_keep_attributes_that_other_stop_lists_lose():
    words = ["top", "thick", "side", "back", "left-sided", "the", "no", "xxxx", "4.5", ".", "stable", "increases"]
    assert spatial_entities(words) == {"top", "thick", "side", "back", "left-sided"}


def test_radgraphs_entities_replace_those_of_the_reports():
    corpus, vocabulary = corpus_of(SIX_SENTENCES)
    provenance = replace(corpus.provenance, entities="radgraph")
    graph = build_graph(replace(corpus, provenance=provenance, spatial_entities=("small", "huge")), vocabulary, LOOSE)
    assert (graph.words_of(EFFUSION, Relation.SPATIAL), graph.entity_source) == (("small",), "radgraph")


def test_the_phantoms_planted_words_rank_in_the_top_k(tmp_path):
    graph = graph_with(phantom.write_corpus(tmp_path / "corpus", patients=DEMO_PATIENTS, seed=0), "demo")
    for finding, planted in phantom.ATTRIBUTE_WORDS.items():
        assert set(planted) <= set(graph.words_of(Observation(finding, True), Relation.SPATIAL)), finding
    for progression, planted in phantom.DIRECTION_WORDS.items():
        lists = [ranked for (_, relation), ranked in graph.words.items() if relation == Relation.of(progression)]
        assert set(planted) <= {word for ranked in lists for word in ranked[:5]}, progression
        assert set(graph.words_of(EFFUSION, Relation.of(progression))[:2]) <= set(planted)


def test_on_iu_every_finding_with_50_training_positives_has_words(cli, real_data, tmp_path):
    source = real_data / "iu_xray"
    assert cli("prepare", "r2gen", source, "--labels", source / "id2tag.csv", "--out", tmp_path / "iu").status == 0
    corpus = load_corpus(tmp_path / "iu")
    observed = [observation for study in corpus.split("train") for observation in observations_of(study.labels)]
    common = [Observation(name, True) for name in FINDINGS if observed.count(Observation(name, True)) >= 50]
    graph = graph_with(corpus, "cpu")
    assert len(common) >= 7
    assert [observation for observation in common if not graph.words_of(observation, Relation.SPATIAL)] == []


def test_both_commands_write_the_same_file(cli, phantom_corpus, tmp_path):
    assert cli("graph", phantom_corpus, "--out", tmp_path / "a.json").status == 0
    subprocess.run([sys.executable, "-m", "graph_builder", phantom_corpus, "--out", tmp_path / "b.json"], check=True)
    assert (tmp_path / "a.json").read_bytes() == (tmp_path / "b.json").read_bytes()
    assert ProgressionGraph.load(tmp_path / "a.json").words_of(EFFUSION, Relation.SPATIAL)


def test_triples_are_written_and_read(cli, phantom_corpus, tmp_path):
    counted = ["graph", phantom_corpus, "--set", "graph.min_temporal_count=1"]
    cli(*counted, "--out", tmp_path / "graph.json")
    cli(*counted, "--format", "triples", "--out", tmp_path / "triples.json")
    triples = json.loads((tmp_path / "triples.json").read_text())
    kinds = {key.partition(":")[2] for key in triples}
    assert {"Positive", "Negative", "Positive_Better", "Positive_Worse", "Positive_No status change"} <= kinds
    cli("graph", phantom_corpus, "--set", f"graph.triples={tmp_path / 'triples.json'}", "--out", tmp_path / "read.json")
    assert ProgressionGraph.load(tmp_path / "read.json").words == ProgressionGraph.load(tmp_path / "graph.json").words


@pytest.mark.parametrize(
    "content", ["[]", '{"Edema": ["mild"]}', '{"Edema:Positive": "mild"}', '{"format_version": 9}']
)
def test_a_file_that_is_no_graph_is_refused(tmp_path, content):
    (tmp_path / "graph.json").write_text(content)
    with pytest.raises(RecapError, match=r"graph\.json"):
        ProgressionGraph.load(tmp_path / "graph.json")
