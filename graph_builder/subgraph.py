"""The part of the graph that one study reasons over: prior word → prior observation → observation → word."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import NamedTuple

from graph_builder.graph import WORD_RELATIONS, ProgressionGraph, Relation, prior_node
from recap.core.studies.observations import Observation, Progression


class Edge(NamedTuple):
    """A triple, between nodes by their names."""

    source: str
    relation: Relation
    destination: str


@dataclass(frozen=True)
class Subgraph:
    """The triples that a study's observations retrieve."""

    nodes: tuple[str, ...]
    candidates: tuple[str, ...]  # The words that the current observations lead to; only these can be written.
    edges: tuple[Edge, ...]


def subgraph(
    graph: ProgressionGraph,
    observations: Sequence[Observation],
    *,
    progressions: Sequence[Progression] = (),
    prior_observations: Sequence[Observation] = (),
    prior_words: Collection[str] = (),
    to_words: Sequence[Edge] | None = None,
) -> Subgraph:
    """`prior_words` are the prior report's; those in its observations' lists join under the list's relation.

    `to_words` takes the place of the edges from each observation to all of its words.
    """
    relations = (Relation.SPATIAL, *map(Relation.of, progressions))
    if to_words is None:
        to_words = [
            Edge(str(observation), relation, word)
            for observation in observations
            for relation in relations
            for word in graph.words_of(observation, relation)
        ]
    from_words = [
        Edge(word, relation, prior_node(prior))
        for prior in prior_observations
        for relation in WORD_RELATIONS
        for word in graph.words_of(prior, relation)
        if word in prior_words
    ]
    over_time = [
        Edge(prior_node(prior), Relation.OBSERVATION, str(observation))
        for prior in prior_observations
        for observation in observations
        if prior.finding == observation.finding
    ]
    current = [str(observation) for observation in observations]
    among_current = [
        Edge(source, Relation.OBSERVATION, destination) for source, destination in permutations(current, 2)
    ]
    candidates = {edge.destination for edge in to_words}
    words = candidates | {edge.source for edge in from_words}
    return Subgraph(
        nodes=(*sorted(current), *sorted(map(prior_node, prior_observations)), *sorted(words)),
        candidates=tuple(sorted(candidates)),
        edges=(*from_words, *over_time, *among_current, *to_words),
    )
