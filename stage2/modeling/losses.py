"""Stage 2's loss (Section 3.3, "Training"): L_S2 = L_NLL + λ · L_g.

Shapes: B studies, T target tokens.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from recap.core.text.vocabulary import PAD_ID
from stage2.modeling.mixture import Mixture, is_target
from stage2.modeling.reasoning import GraphDistribution

_PADDING_MULTIPLE = 8  # The original pads targets to a multiple of this length.


def gate_labels(graph: GraphDistribution, targets: Tensor) -> Tensor:
    """l_g, [B, T]: is the target one of the study's candidate words?"""
    return is_target(graph, targets).any(dim=-1)


def loss_sums(mixture: Mixture, targets: Tensor, *, gate_weight: float) -> dict[str, Tensor]:
    """L_NLL and λ · L_g, summed over the real tokens of `targets` [B, T]. `gate_weight` is λ."""
    real = targets != PAD_ID
    sums = {"nll": -(mixture.log_probs_of(targets) * real).sum()}  # L_NLL = −Σ log p(y_t)
    if mixture.graph is not None:
        # L_g = −Σ [l_g log g_t + (1 − l_g) log(1 − g_t)]
        logits, labels = mixture.graph.gate_logits, gate_labels(mixture.graph, targets)
        sums["gate"] = -gate_weight * (mixture.clamp(logsigmoid(torch.where(labels, logits, -logits))) * real).sum()
    return sums


def loss_denominators(target_lengths: Sequence[int], *, compatibility: bool) -> dict[str, float]:
    """Both losses are means over tokens, but the original's gate loss counts padding too."""
    tokens = sum(target_lengths)
    padded = len(target_lengths) * _PADDING_MULTIPLE * math.ceil(max(target_lengths) / _PADDING_MULTIPLE)
    return {"nll": tokens, "gate": padded if compatibility else tokens}
