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
from recap.core.training.kernels import dot_products, linear
from stage2.data.graph_batch import GraphBatch

# Finite, so that a study without candidates gets a softmax of numbers; its closed gate then discards it.
IMPOSSIBLE = -1e9


@dataclass(frozen=True)
class GraphMemory:
    """What reasoning needs of the subgraphs, computed once for all tokens."""

    edge_keys: Tensor  # [B, E, D]
    word_keys: Tensor  # [B, C, D]
    averaging: Tensor  # [B, E, C]
    tokens: Tensor  # [B, C]
    gate_open: Tensor  # [B]

    def select(self, studies: Tensor) -> "GraphMemory":
        return GraphMemory(*(getattr(self, field.name)[studies] for field in fields(self)))


@dataclass(frozen=True)
class GraphChoice:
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

    def project_kv(self, nodes: Tensor, graph: GraphBatch) -> GraphMemory:
        """`nodes` is [N, D], from the R-GCN."""
        nodes = nodes * self.scale
        observations, words = graph.edge_observations, graph.edge_words
        keys = observations.transform(nodes, self.observation_weights).index_select(0, observations.of_edge)
        keys = keys + words.transform(nodes, self.word_weights).index_select(0, words.of_edge)
        studies, edges, candidates = graph.averaging.shape
        padded = keys.new_zeros(studies * edges, keys.shape[1]).index_copy(0, graph.edge_slots, keys)
        word_keys = linear(nodes.index_select(0, graph.candidate_nodes.flatten()), self.self_weight.T)
        return GraphMemory(
            edge_keys=padded.unflatten(0, (studies, edges)),
            word_keys=word_keys.unflatten(0, (studies, candidates)),
            averaging=graph.averaging.to(keys.dtype),
            tokens=graph.candidate_tokens,
            gate_open=graph.gate_open,
        )

    def forward(self, states: Tensor, memory: GraphMemory) -> GraphChoice:
        edge_scores = dot_products(states, memory.edge_keys)
        from_edges = edge_scores.tanh() @ memory.averaging  # ps_t(e)
        scores = self.neighbour_weight * from_edges.float() + dot_products(states, memory.word_keys).tanh()
        scores = scores.masked_fill((memory.tokens == PAD_ID)[:, None], IMPOSSIBLE)
        gate_logits = self.gate(states)[..., 0].float().masked_fill(~memory.gate_open[:, None], IMPOSSIBLE)
        return GraphChoice(scores.log_softmax(dim=-1), gate_logits, memory.tokens, edge_scores)
