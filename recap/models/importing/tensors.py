"""The original's tensors under our names."""

import pickle
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

from recap.core.errors import RecapError
from recap.core.training.weights import read_tensors

STAGE1_VIT = "visual_extractor."
STAGE2_VIT = "model.encoder.vit.visual_extractor."

_HEADS = {"observation_det": "detection", "observation_cls": "classification", "progression_cls": "progression"}

# Copies of the tied embedding and of the output layer, and Stage 1's heads, which Stage 2 carries unused.
_REDUNDANT = re.compile(r"model\.encoder\.vit\.|model\.lm_head\.|.*\.embed_tokens\.weight$")

# Applied in turn to each name.
_RENAMES = (
    (r"^lm_head\.weight", "embedding.weight"),
    (r"^lm_head\.bias", "output_bias"),
    (r"^model\.encoder\.observation_bart", "observation_encoder"),
    (r"^model\.encoder\.progression_bart", "progression_encoder"),
    (r"^model\.encoder\.rgcn", "graph_encoder"),
    (r"^model\.decoder", "decoder"),
    (r"^controller\.0", "reasoner.gate"),
    (r"^prr_model\.self_weight\.weight", "reasoner.self_weight"),
    (r"^prr_model\.obs_weight", "reasoner.observation_weights"),
    (r"^prr_model\.tok_weight", "reasoner.word_weights"),
    (r"\.embed_nodes\.", ".nodes."),
    (r"\.self_transformations\.", ".self_loop."),
    (r"\.transformations\.", ".relation_weights."),
    (r"\.embed_positions\.", ".positions.table."),
    (r"\.layernorm_embedding\.", ".positions.norm."),
    (r"\.self_attn\.", ".self_attention."),
    (r"\.self_attn_layer_norm\.", ".self_norm."),
    (r"\.encoder_attn\.", ".current_attention."),
    (r"\.encoder_attn_layer_norm\.", ".current_norm."),
    (r"\.encoder_visual_attn\.", ".prior_branch.attention."),
    (r"\.encoder_visual_attn_layer_norm\.", ".prior_branch.norm."),
    (r"\.progression_gate\.0\.", ".prior_branch.gate."),
    (r"\.q_proj\.", ".query."),
    (r"\.k_proj\.", ".key."),
    (r"\.v_proj\.", ".value."),
    (r"\.out_proj\.", ".output."),
    (r"\.fc1\.", ".feed_forward.expand."),
    (r"\.fc2\.", ".feed_forward.contract."),
    (r"\.final_layer_norm\.", ".feed_forward.norm."),
)
_PER_RELATION = re.compile(r"(.*_weights)\.(\d+)\.weight")


def checkpoint_path(stage: Path) -> Path:
    safe = stage / "model.safetensors"
    return safe if safe.is_file() else stage / "pytorch_model.bin"


def read_checkpoint(path: Path) -> dict[str, Tensor]:
    if not path.is_file():
        raise RecapError(f"{path} does not exist. Each of stage1/ and stage2/ needs its pytorch_model.bin.")
    if path.suffix == ".safetensors":
        tensors = read_tensors(path)[0]
    else:
        try:
            tensors = torch.load(path, map_location="cpu", weights_only=True)
        except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, ValueError, KeyError, IndexError):
            raise RecapError(f"{path} is cut short, or holds more than tensors. Download it again.") from None
    if not isinstance(tensors, dict) or not all(isinstance(tensor, Tensor) for tensor in tensors.values()):
        raise RecapError(f"{path} is not a state dict of tensors. Use the pytorch_model.bin that training saved.")
    return {name.removeprefix("module."): tensor.float() for name, tensor in tensors.items()}


def under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def head_tensors(stage1: Mapping[str, Tensor]) -> dict[str, Tensor]:
    renamed = {}
    for name, tensor in stage1.items():
        if not name.startswith(STAGE1_VIT):
            head, _, part = name.partition(".")
            renamed[f"{_HEADS.get(head, head)}.{part}"] = tensor
    return renamed


def network_tensors(stage2: Mapping[str, Tensor]) -> dict[str, Tensor]:
    renamed: dict[str, Tensor] = {}
    per_relation: defaultdict[str, dict[int, Tensor]] = defaultdict(dict)
    for name, tensor in stage2.items():
        if _REDUNDANT.match(name):
            continue
        for pattern, replacement in _RENAMES:
            name = re.sub(pattern, replacement, name)
        if match := _PER_RELATION.fullmatch(name):
            # The R-GCN's matrices act on nodes and so are transposed to [in, out]. The reasoner's act on the decoder's
            # state in the original and on nodes here, which is the same transposition over again.
            per_relation[match[1]][int(match[2])] = tensor.T if name.startswith("graph_encoder") else tensor
        else:
            renamed[name] = tensor[:-1] if name == "graph_encoder.nodes.weight" else tensor  # Less its padding row.
    return renamed | {name: torch.stack([parts[key] for key in sorted(parts)]) for name, parts in per_relation.items()}
