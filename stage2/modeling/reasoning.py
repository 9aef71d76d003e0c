"""Progression reasoning, PrR (Section 3.3, "Precise Report Decoding").

Shapes: B studies, T positions or beams, D width, N nodes in the batch, C candidate words, E edges that end in one.

The paper scores an edge by h · W_r [h_o; h_e]. The product on the right does not depend on the decoder's state h, so
it is computed once a study, and each position then costs one dot product per edge.
"""

from dataclasses import dataclass, fields

import torch
from torch import Tensor, nn

from graph_builder.graph import WORD_RELATIONS
from recap.core.settings.schema import Stage2Settings
from recap.core.text.vocabulary import PAD_ID
from recap.core.training.devices import as_index
from recap.core.training.kernels import for_search, linear, product
from stage2.data.graph_batch import GraphBatch
from stage2.modeling.rgcn import relation_products

# Finite, so that a study without candidates gets a softmax of numbers; its closed gate then discards it.
IMPOSSIBLE = -1e9


@dataclass(frozen=True)
class GraphKeys:
    """The subgraphs as PrR reads them, projected once a study."""

    edge_keys: Tensor  # [B, E, D], W_r [h_o; h_e].
    word_keys: Tensor  # [B, C, D], W_s h_e.
    averaging: Tensor  # [B, E, C], 1/|N_e| where the edge ends in the word.
    tokens: Tensor  # [B, C]
    gate_open: Tensor  # [B]

    def select(self, studies: list[int]) -> "GraphKeys":
        index = as_index(studies, self.tokens.device)
        return GraphKeys(*(getattr(self, field.name)[index] for field in fields(self)))


@dataclass(frozen=True)
class GraphDistribution:
    """The graph's distribution over its candidate words, and its gate."""

    log_probs: Tensor  # [B, T, C], log p_G.
    gate_logits: Tensor  # [B, T]. The gate g is the graph's share; IMPOSSIBLE where it is closed.
    tokens: Tensor  # [B, C]
    edge_scores: Tensor  # [B, T, E]


class ProgressionReasoner(nn.Module):
    """Progression reasoning (PrR): scores the graph's words against the decoder's state."""

    def __init__(self, settings: Stage2Settings) -> None:
        super().__init__()
        width, self.neighbour_weight, self.scale = settings.width, settings.neighbour_weight, settings.reasoning_scale
        # Each matrix takes a node's state to a key: [in, out].
        self.observation_weights = nn.Parameter(torch.zeros(len(WORD_RELATIONS), width, width))
        self.word_weights = nn.Parameter(torch.zeros(len(WORD_RELATIONS), width, width))
        self.self_weight = nn.Parameter(torch.zeros(width, width))
        self.gate = nn.Linear(width, 1, bias=False)

    def project_kv(self, nodes: Tensor, graph: GraphBatch) -> GraphKeys:
        """`nodes` is [N, D], from the R-GCN."""
        nodes = nodes * self.scale
        observations, words = graph.edge_observations, graph.edge_words
        keys = relation_products(nodes, self.observation_weights, observations).index_select(0, observations.of_edge)
        keys = keys + relation_products(nodes, self.word_weights, words).index_select(0, words.of_edge)
        studies, edges, candidates = graph.averaging.shape
        padded = keys.new_zeros(studies * edges, keys.shape[1]).index_copy(0, graph.edge_slots, keys)
        word_keys = linear(nodes.index_select(0, graph.candidate_nodes.flatten()), self.self_weight.T)
        return GraphKeys(
            edge_keys=for_search(padded.unflatten(0, (studies, edges))),
            word_keys=for_search(word_keys.unflatten(0, (studies, candidates))),
            averaging=graph.averaging.to(keys.dtype),
            tokens=graph.candidate_tokens,
            gate_open=graph.gate_open,
        )

    def forward(self, states: Tensor, keys: GraphKeys) -> GraphDistribution:
        edge_scores = product(states, keys.edge_keys.mT)
        # ps_t(e) = 1/|N_e| Σ tanh(h_t · W_r [h_o; h_e]), over the edges (o, r) that end in e
        from_edges = product(edge_scores.tanh(), keys.averaging)
        # p̂s_t(e) = γ · ps_t(e) + tanh(h_t · W_s h_e)
        scores = self.neighbour_weight * from_edges.float() + product(states, keys.word_keys.mT).tanh()
        scores = scores.masked_fill((keys.tokens == PAD_ID)[:, None], IMPOSSIBLE)
        # g_t = σ(W_g h_t), and p_G = Softmax(p̂s_t)
        gate_logits = self.gate(states)[..., 0].float().masked_fill(~keys.gate_open[:, None], IMPOSSIBLE)
        return GraphDistribution(scores.log_softmax(dim=-1), gate_logits, keys.tokens, edge_scores)
