"""Studies' subgraphs as index tensors: one disjoint graph for the R-GCN, and padded rows for reasoning.

Shapes: B studies, N nodes of all of them, M edges of all of them, W those that end in a word,
C candidate words of a study, E its edges that end in a word.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from graph_builder.graph import WORD_RELATIONS, Relation
from graph_builder.subgraph import Subgraph
from recap.core.text.vocabulary import PAD_ID

# Sizes are rounded up to a multiple of this, since a CPU's matrix kernels are compiled anew for each shape they meet.
_SIZE_STEP = 16


@dataclass(frozen=True)
class IndexedSubgraph:
    """One subgraph. Its nodes are numbered from zero."""

    node_ids: np.ndarray  # Rows of the embedding table.
    edges: np.ndarray  # A row each: source, relation, destination.
    word_edges: np.ndarray  # A row each: observation, relation, word, the word's place among the candidates.
    candidate_nodes: np.ndarray
    candidate_tokens: np.ndarray
    gate_open: bool

    @classmethod
    def of(
        cls, subgraph: Subgraph, node_ids: Mapping[str, int], token_ids: Mapping[str, int], *, gate_open: bool
    ) -> "IndexedSubgraph":
        local = {node: index for index, node in enumerate(subgraph.nodes)}
        place = {word: index for index, word in enumerate(subgraph.candidates)}
        edges = [(local[source], int(relation), local[target]) for source, relation, target in subgraph.edges]
        word_edges = [
            (*row, place[edge.destination])
            for row, edge in zip(edges, subgraph.edges, strict=True)
            if edge.destination in place
        ]
        return cls(
            node_ids=np.array([node_ids[node] for node in subgraph.nodes], np.int32),
            edges=np.array(edges, np.int32).reshape(-1, 3),
            word_edges=np.array(word_edges, np.int32).reshape(-1, 4),
            candidate_nodes=np.array([local[word] for word in subgraph.candidates], np.int32),
            candidate_tokens=np.array([token_ids[word] for word in subgraph.candidates], np.int32),
            gate_open=gate_open,
        )


@dataclass(frozen=True)
class RelationPairs:
    """The distinct (relation, node) pairs at one end of some edges. Each needs its matrix product only once."""

    nodes: Sequence[Tensor]  # Per relation.
    of_edge: Tensor  # Each edge's pair, counting through the relations in turn.

    @classmethod
    def of(cls, relations: np.ndarray, nodes: np.ndarray, relation_count: int, device: torch.device) -> "RelationPairs":
        span = int(nodes.max(initial=0)) + 1
        pairs, of_edge = np.unique(relations.astype(np.int64) * span + nodes, return_inverse=True)
        groups = [pairs[pairs // span == relation] % span for relation in range(relation_count)]
        padding_before = np.cumsum([0, *(_round_up(len(group)) - len(group) for group in groups)])
        return cls(
            [_long(_padded(group), device) for group in groups], _long(of_edge + padding_before[relations], device)
        )


@dataclass(frozen=True)
class GraphBatch:
    """The subgraphs of a batch, as tensors."""

    node_ids: Tensor  # [N]
    senders: RelationPairs  # Of the M edges.
    receivers: Tensor  # [M]
    edge_observations: RelationPairs  # Of the W edges.
    edge_words: RelationPairs  # Of the W edges.
    edge_slots: Tensor  # [W], each one's place in a flattened [B, E].
    averaging: Tensor  # [B, E, C]: 1 / a word's incoming edges where the edge ends in it, else 0.
    candidate_nodes: Tensor  # [B, C]
    candidate_tokens: Tensor  # [B, C], PAD_ID at padding.
    gate_open: Tensor  # [B]

    @classmethod
    def of(cls, subgraphs: Sequence[IndexedSubgraph], device: torch.device) -> "GraphBatch":
        most_edges = _round_up(max(1, *(len(part.word_edges) for part in subgraphs)))
        most_words = _round_up(max(1, *(len(part.candidate_nodes) for part in subgraphs)))
        averaging = np.zeros((len(subgraphs), most_edges, most_words), np.float32)
        candidate_nodes = np.zeros((len(subgraphs), most_words), np.int64)
        candidate_tokens = np.full_like(candidate_nodes, PAD_ID)
        edges, word_edges, slots, offset = [], [], [], 0
        for row, part in enumerate(subgraphs):
            moved = np.array([offset, 0, offset])
            edges.append(part.edges + moved)
            word_edges.append(part.word_edges[:, :3] + moved)
            places, numbers = part.word_edges[:, 3], np.arange(len(part.word_edges))
            slots.append(row * most_edges + numbers)
            averaging[row, numbers, places] = 1 / np.bincount(places)[places]
            candidate_nodes[row, : len(part.candidate_nodes)] = part.candidate_nodes + offset
            candidate_tokens[row, : len(part.candidate_tokens)] = part.candidate_tokens
            offset += len(part.node_ids)
        sources, relations, destinations = np.concatenate(edges).T
        observations, word_relations, words = np.concatenate(word_edges).T
        return cls(
            node_ids=_long(_padded(np.concatenate([part.node_ids for part in subgraphs])), device),
            senders=RelationPairs.of(relations, sources, len(Relation), device),
            receivers=_long(destinations, device),
            edge_observations=RelationPairs.of(word_relations, observations, len(WORD_RELATIONS), device),
            edge_words=RelationPairs.of(word_relations, words, len(WORD_RELATIONS), device),
            edge_slots=_long(np.concatenate(slots), device),
            averaging=torch.from_numpy(averaging).to(device),
            candidate_nodes=_long(candidate_nodes, device),
            candidate_tokens=_long(candidate_tokens, device),
            gate_open=torch.tensor([part.gate_open for part in subgraphs], device=device),
        )


def _round_up(size: int) -> int:
    return size + -size % _SIZE_STEP


def _padded(indices: np.ndarray) -> np.ndarray:
    """With zeros, whose results nothing reads."""
    return np.concatenate([indices, np.zeros(_round_up(len(indices)) - len(indices), indices.dtype)])


def _long(array: np.ndarray, device: torch.device) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(array, np.int64)).to(device)
