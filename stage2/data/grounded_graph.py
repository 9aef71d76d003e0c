"""The edges of a grounded model's subgraph: a finding leads only to the details and the change that it has.

In the paper's subgraph an effusion leads to "left" and to "right", to "small" and to "large". The gate's loss hands
these words to the graph, whose scores do not see which is true, so it takes the choice from the decoder and guesses.
"""

from collections import defaultdict

from graph_builder.graph import ProgressionGraph, Relation
from graph_builder.subgraph import Edge
from recap.core.text.vocabulary import Vocabulary
from recap.reports.details import DetailKind, word_details
from stage2.data.cases import Case


class GroundedGraph:
    """A graph, with a node for each word of the vocabulary that states a detail."""

    def __init__(self, graph: ProgressionGraph, vocabulary: Vocabulary) -> None:
        self.graph = graph
        self.words: dict[tuple[DetailKind, frozenset[str]], list[str]] = defaultdict(list)
        for word in vocabulary.words:
            if meaning := word_details(word):
                self.words[meaning].append(word)
        self.nodes = tuple(sorted({*graph.nodes, *(word for own in self.words.values() for word in own)}))

    def edges_to_words(self, case: Case) -> list[Edge]:
        values: dict[tuple[str, DetailKind], set[str]] = defaultdict(set)
        for finding, kind, value in case.details:
            values[finding, kind].add(value)
        changes, edges = dict(case.finding_progressions), []
        for observation in case.observations:
            finding, node = observation.finding, str(observation)
            moved = [changes[finding]] if finding in changes else () if changes else case.progressions
            is_new = (finding, "onset") in values
            for relation in (Relation.SPATIAL, *(() if is_new else map(Relation.of, moved))):
                listed = self.graph.words_of(observation, relation)
                edges += [Edge(node, relation, word) for word in listed if not word_details(word)]
            for (owner, kind), own in sorted(values.items()):
                meanings = [frozenset(own)] if kind == "side" else [frozenset({value}) for value in sorted(own)]
                relation = Relation.WORSE if kind == "onset" else Relation.SPATIAL
                if owner == finding:
                    edges += [
                        Edge(node, relation, word) for each in meanings for word in self.words.get((kind, each), ())
                    ]
        return edges
