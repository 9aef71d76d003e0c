import math
from xml.etree import ElementTree

import networkx
import pytest

from graph_builder.graph import ProgressionGraph, Relation
from recap.core.studies.observations import Observation
from tests.conftest import run_recap


@pytest.fixture(scope="module")
def graph(phantom_corpus, tmp_path_factory):
    path = tmp_path_factory.mktemp("graph") / "graph.json"
    run_recap("graph", phantom_corpus, "--preset", "demo", "--out", path)
    return path


def test_a_node_lists_its_words_with_their_pmi_and_counts(cli, graph):
    shown = cli("graph", "show", graph, "--observation", "pleural_effusion").out
    loaded, head = ProgressionGraph.load(graph), (Observation("Pleural Effusion", True), Relation.SPATIAL)
    rows = [line.split() for line in shown.split("\n\n")[0].splitlines()[2:]]
    assert tuple(row[0] for row in rows) == loaded.words[head]
    ratios = [math.exp(float(pmi)) * int(alone) / int(together) for _, pmi, together, alone in rows]
    assert ratios == pytest.approx([ratios[0]] * len(rows), rel=0.02)  # Each is the units over the head's count.


def test_a_drawing_holds_the_words_of_the_progression_alone(cli, graph, tmp_path):
    out = tmp_path / "node.svg"
    shown = cli("graph", "show", graph, "--observation", "Atelectasis", "--progression", "WORSE", "--out", out).out
    words = [line.split()[0] for line in shown.splitlines()[2:]]
    texts = [each.text.split()[0] for each in ElementTree.parse(out).iter("{http://www.w3.org/2000/svg}text")]
    assert words and sorted(texts) == sorted([*words, "worse", "Atelectasis:Positive"])


def test_graphml_holds_every_edge(cli, graph, tmp_path):
    assert cli("graph", "show", graph.parent, "--out", tmp_path / "all.graphml").status == 0
    edges = networkx.read_graphml(tmp_path / "all.graphml").edges(data=True)
    loaded = ProgressionGraph.load(graph)
    assert {(source, data["relation"], word, data["pmi"]) for source, word, data in edges} == {
        (str(head[0]), head[1].name.lower(), word, loaded.associations[head][word].pmi)
        for head, words in loaded.words.items()
        for word in words
    }


def test_the_originals_triples_are_shown_without_figures(cli, tmp_path):
    (tmp_path / "triples.json").write_text('{"Edema:Positive": ["$mild$ <b>"]}')
    outcome = cli("graph", "show", tmp_path / "triples.json", "--observation", "edema", "--out", tmp_path / "a.svg")
    assert "no counts" in outcome.out
    assert "$mild$ <b>" in [each.text for each in ElementTree.parse(tmp_path / "a.svg").iter()]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--observation", "Efusion"], "observation"),
        (["--observation", "Pneumonia"], "no words for Pneumonia"),
        (["--out", "all.svg"], "one observation"),
        (["--out", "all.png"], ".svg or .graphml"),
    ],
)
def test_a_mistake_gets_a_message(cli, graph, options, message):
    outcome = cli("graph", "show", graph, *options)
    assert outcome.status == 2 and message in outcome.err
