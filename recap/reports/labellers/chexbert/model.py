"""CheXbert's network, BERT with a linear head for each observation, and the strict loading of chexbert.pth.

Shapes: B reports, T tokens, D hidden size.
"""

import pickle
import struct
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import BertConfig, BertModel, BertPreTrainedModel

from recap.core.errors import RecapError, some_of
from recap.core.pretrained import quiet
from recap.core.studies.observations import FINDINGS, NEGATIVE, NO_FINDING, POSITIVE, UNCERTAIN, Labels

_CLASSES = (None, POSITIVE, NEGATIVE, UNCERTAIN)  # No Finding's head has the first two.
_HEAD_SIZE = 64  # Of attention, in every size of BERT. No tensor's shape shows it.
_CPU_BATCH_TOKENS, _GPU_BATCH_TOKENS = 2048, 16_384
_CURE = "Download chexbert.pth again."
# The tensors whose shapes give the model's sizes.
_WORDS = "bert.embeddings.word_embeddings.weight"
_POSITIONS = "bert.embeddings.position_embeddings.weight"
_INTERMEDIATE = "bert.encoder.layer.0.intermediate.dense.weight"


class Chexbert(BertPreTrainedModel):
    """Classifies the last hidden state of [CLS]. The checkpoint holds BERT's pooler, which CheXbert does not use."""

    def __init__(self, config: BertConfig) -> None:
        super().__init__(config)
        self.bert = BertModel(config)
        self.linear_heads = nn.ModuleList(
            nn.Linear(config.hidden_size, 2 if finding == NO_FINDING else len(_CLASSES)) for finding in FINDINGS
        )
        self.post_init()

    def encode(self, token_ids: Sequence[Sequence[int]]) -> Tensor:
        """The state of [CLS], [B, D]."""
        rows = [torch.tensor(row) for row in token_ids]
        tokens = pad_sequence(rows, batch_first=True, padding_value=-1).to(self.device)  # [B, T]
        return self.bert(tokens.clamp(min=0), attention_mask=tokens >= 0).last_hidden_state[:, 0]

    @torch.inference_mode()
    def label(self, token_ids: Sequence[Sequence[int]]) -> list[Labels]:
        labels: dict[int, Labels] = {}
        for batch in self._length_buckets(token_ids):
            states = self.encode([token_ids[index] for index in batch])
            classes = torch.stack([head(states).argmax(-1) for head in self.linear_heads], 1)  # [B, 14]
            for index, row in zip(batch, classes.tolist(), strict=True):
                labels[index] = tuple(_CLASSES[number] for number in row)
        return [labels[index] for index in range(len(token_ids))]

    def _length_buckets(self, token_ids: Sequence[Sequence[int]]) -> Iterator[list[int]]:
        """Batches of reports of like length, so that little is padding."""
        budget = _CPU_BATCH_TOKENS if self.device.type == "cpu" else _GPU_BATCH_TOKENS
        order = sorted(range(len(token_ids)), key=lambda index: -len(token_ids[index]))
        while order:
            size = max(1, budget // len(token_ids[order[0]]))
            yield order[:size]
            order = order[size:]


def load_chexbert(path: Path, device: torch.device) -> Chexbert:
    """A missing, extra or misshapen tensor is an error. In fp32, so that labels do not depend on the hardware."""
    tensors = _read_tensors(path)
    with quiet():  # Unlike `load_state_dict`, this follows transformers' renaming of tensors and draws no weights.
        model, report = Chexbert.from_pretrained(
            None,
            config=_infer_config(tensors, path),
            state_dict=tensors,
            dtype=torch.float32,
            ignore_mismatched_sizes=True,  # They are reported below.
            output_loading_info=True,
        )
    faults = {
        "lacks": report["missing_keys"],
        "has unexpected tensors:": report["unexpected_keys"],
        "has tensors of the wrong shape:": [name for name, *_ in report["mismatched_keys"]],
    }
    for fault, names in faults.items():
        if names:
            raise RecapError(f"{path} {fault} {some_of(sorted(names), 3)}. {_CURE}")
    return model.to(device)


def _read_tensors(path: Path) -> dict[str, Tensor]:
    """By their published names, without DataParallel's `module.`."""
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, ValueError, OSError, struct.error):
        raise RecapError(f"{path} is cut short, or is not a PyTorch file of tensors alone. {_CURE}") from None
    saved = content.get("model_state_dict", content) if isinstance(content, Mapping) else None
    if not isinstance(saved, Mapping) or not all(isinstance(tensor, Tensor) for tensor in saved.values()):
        raise RecapError(f"{path} has no model_state_dict, so it is not CheXbert's checkpoint. {_CURE}")
    tensors = {str(name).removeprefix("module."): tensor for name, tensor in saved.items()}
    tensors.pop("bert.embeddings.position_ids", None)  # Only some versions of transformers save it.
    return tensors


def _infer_config(tensors: Mapping[str, Tensor], path: Path) -> BertConfig:
    if absent := [
        name for name in (_WORDS, _POSITIONS, _INTERMEDIATE) if name not in tensors or tensors[name].ndim != 2
    ]:
        raise RecapError(f"{path} lacks {some_of(absent, 3)}, so it is not CheXbert's checkpoint. {_CURE}")
    vocabulary_size, hidden_size = tensors[_WORDS].shape
    return BertConfig(
        vocab_size=vocabulary_size,
        hidden_size=hidden_size,
        num_hidden_layers=len({name.split(".")[3] for name in tensors if name.startswith("bert.encoder.layer.")}),
        num_attention_heads=max(1, hidden_size // _HEAD_SIZE),
        intermediate_size=len(tensors[_INTERMEDIATE]),
        max_position_embeddings=len(tensors[_POSITIONS]),
    )
