"""The R-GCN (Section 3.3, "Disease Progression Encoding"; Schlichtkrull et al., 2018).

Shapes: N nodes of all studies in the batch, D width.
"""

import torch
from torch import Tensor, nn
from torch_geometric.nn import MessagePassing

from graph_builder.graph import Relation
from recap.core.settings.schema import Stage2Settings
from recap.core.training.kernels import Dropout, Linear, linear
from stage2.data.graph_batch import GraphBatch, RelationPairs


def relation_products(states: Tensor, matrices: Tensor, pairs: RelationPairs) -> Tensor:
    """W_r h_k, which is `states[k] @ matrices[r]`, for each pair (r, k)."""
    by_relation = zip(pairs.nodes, matrices.unbind(), strict=True)
    return torch.cat([linear(states.index_select(0, nodes), matrix.T) for nodes, matrix in by_relation])


class RelationalLayer(MessagePassing):
    """h_i ← ReLU(1/c_i Σ W_r h_k + W_0 h_i), where c_i counts the incoming edges of all relations.

    torch-geometric's RGCNConv averages within each relation, and applies every relation's matrix to every node. Here
    a matrix meets only the nodes that send along its relation, which are mostly the few observations.
    """

    def __init__(self, settings: Stage2Settings) -> None:
        super().__init__(aggr="mean")
        self.relation_weights = nn.Parameter(torch.zeros(len(Relation), settings.width, settings.width))  # [in, out]
        self.self_loop = Linear(settings.width, settings.width, bias=False)
        self.dropout = Dropout(settings.dropout)

    def forward(self, states: Tensor, graph: GraphBatch) -> Tensor:
        messages = relation_products(states, self.relation_weights, graph.senders).float()
        edge_index = torch.stack([graph.senders.of_edge, graph.receivers])
        received = self.propagate(edge_index, x=(messages, None), size=(len(messages), len(states)))
        return self.dropout(received + self.self_loop(states)).relu()


class GraphEncoder(nn.Module):
    """The R-GCN over each study's subgraph."""

    def __init__(self, settings: Stage2Settings, node_count: int) -> None:
        super().__init__()
        self.nodes = nn.Embedding(node_count, settings.width)
        self.layers = nn.ModuleList(RelationalLayer(settings) for _ in range(settings.graph_layers))

    def forward(self, graph: GraphBatch) -> Tensor:
        """[N, D]"""
        states = self.nodes(graph.node_ids)
        for layer in self.layers:
            states = layer(states, graph)
        return states
