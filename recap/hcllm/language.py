"""The frozen causal language model. It reads embeddings, so that image tokens can stand among the words.

Shapes: B sequences, L positions, T target tokens, D width. Sequences are padded on the left, and padding is masked.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from recap.core.errors import RecapError, some_of
from recap.core.settings.hcllm import HcllmGenerationSettings
from recap.core.settings.schema import Precision
from recap.core.training.devices import default_device, uses_bfloat16
from recap.hcllm.kernels import use_frozen_kernels
from stage1.backbones import _quiet

_IGNORED = -100  # cross_entropy's.


class _NarrowHead(nn.Module):
    """The output layer's rows for `ids` alone."""

    def __init__(self, head: nn.Linear, ids: Tensor) -> None:
        super().__init__()
        self.ids, self.size = ids, len(head.weight)
        self.weight, self.bias = head.weight[ids], None if head.bias is None else head.bias[ids]
        self.spread = False  # Search needs a score for every token, at its own id.

    def forward(self, states: Tensor) -> Tensor:
        logits = functional.linear(states, self.weight, self.bias)
        if not self.spread:
            return logits
        return logits.new_full((*logits.shape[:-1], self.size), -torch.inf).index_copy_(-1, self.ids, logits)


def _load(name: str, folder: Path, dtype: torch.dtype) -> tuple[Any, Any]:
    from transformers import AutoModelForCausalLM, AutoTokenizer

    try:
        with _quiet():
            model, report = AutoModelForCausalLM.from_pretrained(
                folder, dtype=dtype, output_loading_info=True, trust_remote_code=False
            )
            tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    except (OSError, ValueError, RuntimeError, ImportError, SafetensorError) as error:
        raise RecapError(
            f"The language model {name} cannot be loaded: {str(error).strip().splitlines()[0].rstrip('.')}. "
            "language_model.name must be a causal language model, with its tokenizer."
        ) from None
    if report["missing_keys"]:
        raise RecapError(f"The language model {name} lacks {some_of(sorted(report['missing_keys']), 3)}.")
    if tokenizer.eos_token_id is None or not tokenizer.encode("normal", add_special_tokens=False):
        raise RecapError(f"{name} has no tokenizer with an end token. language_model.name must be a causal model.")
    return model, tokenizer


class LanguageModel:
    """No torch module, so that nothing trains or saves it."""

    def __init__(self, name: str, folder: Path, precision: Precision) -> None:
        from transformers import GenerationConfig

        self.device = default_device()
        dtype = torch.bfloat16 if uses_bfloat16(precision, self.device) else torch.float32
        model, self.tokenizer = _load(name, folder, dtype)
        self.model = model.requires_grad_(False).eval().to(self.device)
        self.model.generation_config = GenerationConfig()  # A chat model's own would sample.
        self.parameter_count: int = sum(parameter.numel() for parameter in model.parameters())
        use_frozen_kernels(self.model)
        self.vocabulary_size, self.width = model.get_input_embeddings().weight.shape
        self.context: int | None = getattr(model.config, "max_position_embeddings", None)
        self.start = [] if self.tokenizer.bos_token_id is None else [self.tokenizer.bos_token_id]
        self.end: int = self.tokenizer.eos_token_id
        self._head = model.get_output_embeddings()
        self._narrow: _NarrowHead | None = None
        self._column = torch.arange(self.vocabulary_size, device=self.device)  # Of each token's logit.

    def restrict(self, allowed: Tensor) -> None:
        """Write only the tokens for which `allowed` is True."""
        ids = allowed.to(self.device).nonzero()[:, 0]
        self._column.fill_(_IGNORED)[ids] = torch.arange(len(ids), device=self.device)
        self._narrow = _NarrowHead(self._head, ids)
        self.model.set_output_embeddings(self._narrow)

    def encode(self, text: str) -> list[int]:
        """A special token's spelling in `text` stays text."""
        return self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True, verbose=False)

    def embed(self, ids: Sequence[int]) -> Tensor:
        return self.model.get_input_embeddings()(torch.tensor(ids, dtype=torch.long, device=self.device))

    def _padded(self, sequences: Sequence[Tensor]) -> dict[str, Tensor]:
        embeddings = pad_sequence(list(sequences), batch_first=True, padding_side="left").to(self.model.dtype)
        present = [torch.ones(len(each), dtype=torch.long, device=self.device) for each in sequences]
        return {
            "inputs_embeds": embeddings,
            "attention_mask": pad_sequence(present, batch_first=True, padding_side="left"),
        }

    def read(self, prompts: Sequence[Tensor], targets: Sequence[Sequence[int]]) -> tuple[Tensor, Tensor]:
        """Teacher forcing. Each target's summed loss [B] (Equation 4), and its vector [B, D] (Equation 6).

        A causal model has no class token, so the vector is the maximum of the last layer over the target's positions.
        """
        inputs = self._padded(
            [torch.cat([prompt, self.embed(ids[:-1])]) for prompt, ids in zip(prompts, targets, strict=True)]
        )
        positions, longest = (inputs["attention_mask"].cumsum(dim=1) - 1).clamp_min(0), max(map(len, targets))
        output = self.model(
            **inputs, position_ids=positions, use_cache=False, output_hidden_states=True, logits_to_keep=longest
        )
        ids = torch.tensor([[-1] * (longest - len(each)) + list(each) for each in targets], device=self.device)
        padding, logits = ids < 0, output.logits[:, -longest:].flatten(0, 1).float()
        columns = self._column[ids].masked_fill(padding, _IGNORED).flatten()
        losses = functional.cross_entropy(logits, columns, reduction="none").view_as(ids).sum(dim=1)
        return losses, output.hidden_states[-1][:, -longest:].masked_fill(padding[..., None], -torch.inf).amax(dim=1)

    def write(self, prompts: Sequence[Tensor], settings: HcllmGenerationSettings) -> list[str]:
        beams = {"num_beams": settings.beams, "length_penalty": settings.length_penalty} if settings.beams > 1 else {}
        with _quiet(), self._every_logit():
            rows = self.model.generate(
                **self._padded(prompts),
                **beams,
                do_sample=False,
                use_cache=True,
                min_new_tokens=settings.min_length,
                max_new_tokens=settings.max_length,
                no_repeat_ngram_size=settings.no_repeat_ngram,
                repetition_penalty=settings.repetition_penalty,
                eos_token_id=self.end,
                pad_token_id=self.end,
            )
        return self.tokenizer.batch_decode(rows, skip_special_tokens=True)

    @contextmanager
    def _every_logit(self) -> Iterator[None]:
        if self._narrow is not None:
            self._narrow.spread = True
        try:
            yield
        finally:
            if self._narrow is not None:
                self._narrow.spread = False
