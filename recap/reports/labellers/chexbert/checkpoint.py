"""Reads chexbert.pth strictly: a missing, extra or misshapen tensor is an error."""

import pickle
import struct
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

from recap.core.errors import RecapError, some_of
from recap.core.studies.observations import FINDINGS, NO_FINDING
from recap.reports.labellers.chexbert.network import POSITIONS, WORDS, count_layers

_CURE = "Download chexbert.pth again."
_COUNTER = "bert.embeddings.position_ids"  # 0, 1, 2, ...: only some versions of transformers save it.
_EXPANSION = "bert.encoder.layer.0.intermediate.dense.weight"


def read_checkpoint(path: Path) -> dict[str, Tensor]:
    """The tensors by their published names, without DataParallel's `module.`."""
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, ValueError, OSError, struct.error):
        raise RecapError(f"{path} is cut short, or is not a PyTorch file of tensors alone. {_CURE}") from None
    saved = content.get("model_state_dict", content) if isinstance(content, Mapping) else None
    if not isinstance(saved, Mapping) or not all(isinstance(tensor, Tensor) for tensor in saved.values()):
        raise RecapError(f"{path} has no model_state_dict, so it is not CheXbert's checkpoint. {_CURE}")
    tensors = {str(name).removeprefix("module."): tensor for name, tensor in saved.items()}
    tensors.pop(_COUNTER, None)
    if sizeless := [name for name in (WORDS, POSITIONS, _EXPANSION) if name not in tensors or tensors[name].ndim != 2]:
        raise RecapError(f"{path} lacks {some_of(sizeless, 3)}, so it is not CheXbert's checkpoint. {_CURE}")
    shapes = _expected_shapes(tensors)
    faults = {
        "lacks": shapes.keys() - tensors.keys(),
        "has unexpected tensors:": tensors.keys() - shapes.keys(),
        "has tensors of the wrong shape:": {name for name in tensors if tensors[name].shape != shapes.get(name)},
    }
    for fault, names in faults.items():
        if names:
            raise RecapError(f"{path} {fault} {some_of(sorted(names), 3)}. {_CURE}")
    return tensors


def _expected_shapes(tensors: Mapping[str, Tensor]) -> dict[str, tuple[int, ...]]:
    """Sizes come from the checkpoint itself."""
    width, inner = tensors[WORDS].shape[1], len(tensors[_EXPANSION])
    weights: dict[str, tuple[int, ...]] = {"bert.embeddings.LayerNorm": (width,), "bert.pooler.dense": (width, width)}
    for index in range(count_layers(tensors)):
        layer = {
            **{
                f"attention.{name}": (width, width) for name in ("self.query", "self.key", "self.value", "output.dense")
            },
            "attention.output.LayerNorm": (width,),
            "intermediate.dense": (inner, width),
            "output.dense": (width, inner),
            "output.LayerNorm": (width,),
        }
        weights.update({f"bert.encoder.layer.{index}.{name}": shape for name, shape in layer.items()})
    for index, finding in enumerate(FINDINGS):
        weights[f"linear_heads.{index}"] = (2 if finding == NO_FINDING else 4, width)
    return {
        WORDS: (len(tensors[WORDS]), width),
        POSITIONS: (len(tensors[POSITIONS]), width),
        "bert.embeddings.token_type_embeddings.weight": (2, width),
        **{f"{name}.weight": shape for name, shape in weights.items()},
        **{f"{name}.bias": shape[:1] for name, shape in weights.items()},
    }
