"""A draft's explanation, in the words of the readable report."""

from graph_builder.graph import Relation
from graph_builder.subgraph import Edge
from recap.core.studies.observations import FINDINGS, NO_FINDING, PROGRESSIONS
from recap.core.text.readable import readable_words
from recap.core.training.devices import autocast, device_of
from recap.inference.draft import Explanation, GraphEdge, WordSource
from recap.models.recap_model import RecapModel
from stage1.heat_maps import heat_maps
from stage1.image_sources import LiveImages
from stage2.data.cases import Case
from stage2.decoding.attribution import token_sources

_DIGITS = 3


def explain_draft(model: RecapModel, case: Case, draft: str) -> Explanation:
    """`case` is what Stage 2 wrote `draft` from."""
    writer = model.writer
    with autocast(model.settings.precision, device_of(writer)):
        sources = token_sources(writer, case, draft, LiveImages(writer.encoder))
    words = []
    for position, text in readable_words(draft):
        source = sources[position]
        shares = (round(source.prior_share, _DIGITS), round(source.graph_share, _DIGITS))
        words.append(WordSource(text, *shares, source.edge and _named(source.edge)))
    subgraph = writer.inputs.subgraph_of(case)
    maps = [] if model.predictor is None else heat_maps(model.predictor, case.image).round(_DIGITS).tolist()
    return Explanation(
        words=tuple(words),
        edges=tuple(map(_named, subgraph.edges)) if subgraph else (),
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
