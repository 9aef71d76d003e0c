"""Attribution of each token of a draft: to the prior record by the gate α, and to the graph by g and its edges.

Shapes: T tokens of the draft, C candidate words, E edges that end in one.
"""

from dataclasses import dataclass

import torch
from torch.nn.functional import logsigmoid

from graph_builder.subgraph import Edge
from recap.core.text.vocabulary import UNKNOWN_ID
from recap.reports.details import sentence_details, word_details
from stage1.image_sources import ImageSource
from stage2.data.cases import Case
from stage2.data.evidence import sentences_of
from stage2.data.inputs import pad
from stage2.decoding.grounding import operations
from stage2.generator import ReportGenerator


@dataclass(frozen=True)
class TokenSource:
    """What the prior record and the graph gave one token."""

    token: str
    prior_share: float  # The last layer's alpha.
    graph_share: float  # g · p_G / p
    edge: Edge | None
    evidence: str | None  # Where the detail that it states comes from.


def evidence_of_tokens(draft: str, case: Case, *, grounded: bool) -> list[str | None]:
    sources, copied = dict(case.evidence), operations(case) if grounded else []
    found: list[str | None] = []
    for sentence in sentences_of(draft):
        details = sorted(sentence_details(sentence).intersection(sources))
        for word in sentence.split():
            kind, values = word_details(word) or (None, ())
            own = (sources[each] for each in details if each.kind == kind and each.value in values)
            found.append("prior report" if sentence in copied else next(own, None))
    return found


@torch.inference_mode()
def token_sources(generator: ReportGenerator, case: Case, draft: str, images: ImageSource) -> list[TokenSource]:
    """By teacher forcing. Guidance and search chose the words, but have no share in them."""
    tokens = draft.split()
    if not tokens:
        return []
    encoded = generator.encode([case], images)
    targets = pad(
        [[generator.vocabulary.ids.get(token, UNKNOWN_ID) for token in tokens]], generator.network.output_bias.device
    )
    mixture, subgraph = generator.network(encoded, targets), generator.inputs.subgraph_of(case)
    log_probs, graph = mixture.log_probs_of(targets)[0], mixture.graph
    sources = []
    supports = evidence_of_tokens(draft, case, grounded=generator.ngrams is not None)
    for position, (token, evidence) in enumerate(zip(tokens, supports, strict=True)):
        share, edge = 0.0, None
        if graph and subgraph and token in subgraph.candidates and encoded.graph and encoded.graph.gate_open[0]:
            from_graph = graph.log_probs[0, position, subgraph.candidates.index(token)]
            share = (from_graph + logsigmoid(graph.gate_logits[0, position]) - log_probs[position]).exp().item()
            to_words = [each for each in subgraph.edges if each.destination in subgraph.candidates]
            scores = graph.edge_scores[0, position].tolist()
            edge = max(pair for pair in zip(scores, to_words, strict=False) if pair[1].destination == token)[1]
        sources.append(TokenSource(token, mixture.prior_gate[0, position].item(), min(share, 1.0), edge, evidence))
    return sources
