"""Warm-starting Stage 2 from a trained one whose vocabulary and graph are smaller."""

from collections.abc import Sequence

import torch
from torch import Tensor

from stage2.generator import ReportGenerator


def _rows_by_name(fresh: Tensor, trained: Tensor, names: Sequence[str], trained_names: Sequence[str]) -> Tensor:
    """A new row starts near the trained rows' mean, so that it is neither favoured nor out of their range."""
    place = {name: row for row, name in enumerate(names)}
    rows = fresh + trained[: len(trained_names)].mean(dim=0)
    rows[[place[name] for name in trained_names]] = trained[: len(trained_names)]
    return rows


@torch.no_grad()
def warm_start(generator: ReportGenerator, trained: ReportGenerator) -> None:
    """`generator` has the same architecture, and every word and node of `trained`."""
    fresh = generator.network.state_dict()
    tensors = {name: tensor.to(fresh[name].device) for name, tensor in trained.network.state_dict().items()}
    named = dict.fromkeys(("embedding.weight", "output_bias"), (generator.vocabulary.tokens, trained.vocabulary.tokens))
    if generator.graph is not None and trained.graph is not None:
        named["graph_encoder.nodes.weight"] = (generator.inputs.nodes, trained.inputs.nodes)
    for name, (names, trained_names) in named.items():
        tensors[name] = _rows_by_name(fresh[name], tensors[name], names, trained_names)
    generator.network.load_state_dict(tensors)
    if trained.ngrams is not None:
        generator.ngrams = torch.tensor([generator.vocabulary.ids[token] for token in trained.vocabulary.tokens])[
            trained.ngrams
        ]
