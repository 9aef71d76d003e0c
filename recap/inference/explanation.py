"""A draft's explanation, in the words of the readable report."""

from graph_builder.graph import Relation
from graph_builder.subgraph import Edge
from recap.core.studies.observations import FINDINGS, NO_FINDING, PROGRESSIONS
from recap.core.text.readable import readable_words
from recap.inference.draft import Explanation, GraphEdge, WordSource
from recap.models.report_model import Attribution, GenerationOutput

_DIGITS = 3


def explanation_of(attribution: Attribution, output: GenerationOutput) -> Explanation:
    words = []
    for position, text in readable_words(output.text):
        source = attribution.tokens[position]
        shares = (round(source.prior_share, _DIGITS), round(source.graph_share, _DIGITS))
        words.append(WordSource(text, *shares, source.edge and _named(source.edge), source.evidence))
    maps = [] if attribution.heat_maps is None else attribution.heat_maps.round(_DIGITS).tolist()
    return Explanation(
        words=tuple(words),
        edges=tuple(map(_named, attribution.edges)),
        heat_maps={
            finding: tuple(map(tuple, rows))
            for finding, rows in zip(FINDINGS, maps, strict=False)
            if finding != NO_FINDING
        },
    )


def _named(edge: Edge) -> GraphEdge:
    temporal = edge.relation < Relation.SPATIAL
    relation = str(PROGRESSIONS[edge.relation]) if temporal else edge.relation.name.lower()
    return GraphEdge(edge.source, relation, edge.destination)
