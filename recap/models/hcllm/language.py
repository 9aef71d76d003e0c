"""The frozen causal language model. It reads embeddings, so that image tokens can stand among the words.

Shapes: B sequences, L positions, D width. Padding is always masked.
"""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from recap.core.errors import RecapError, some_of
from recap.core.pretrained import quiet
from recap.core.settings.hcllm import HcllmGenerationSettings
from recap.core.settings.schema import Precision
from recap.core.training.devices import default_device, uses_bfloat16
from recap.core.training.kernels import use_quick_linears

_IGNORED = -100  # cross_entropy's.


@dataclass(frozen=True)
class Prompt:
    """One study's words and image tokens, embedded."""

    embeddings: Tensor  # [L, D]
    opening: int  # How many come before the first image.
    prior_report: slice | None = None  # Where its tokens stand.


class _RestrictedLMHead(nn.Module):
    """The output layer's rows for `ids` alone."""

    def __init__(self, head: nn.Linear, ids: Tensor) -> None:
        super().__init__()
        self.ids, self.size = ids, len(head.weight)
        self.weight, self.bias = head.weight[ids], None if head.bias is None else head.bias[ids]
        self.scatters = False  # Search needs a score for every token, at its own id.

    def forward(self, states: Tensor) -> Tensor:
        logits = functional.linear(states, self.weight, self.bias)
        if not self.scatters:
            return logits
        return logits.new_full((*logits.shape[:-1], self.size), -torch.inf).index_copy_(-1, self.ids, logits)


def _load(name: str, folder: Path, dtype: torch.dtype) -> tuple[Any, Any]:
    from transformers import AutoModelForCausalLM, AutoTokenizer

    try:
        with quiet():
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


def _logits_processors(settings: HcllmGenerationSettings) -> Any:
    """Against repetition. They see the draft, and not the prompt."""
    from transformers import LogitsProcessorList, NoRepeatNGramLogitsProcessor, RepetitionPenaltyLogitsProcessor

    processors = LogitsProcessorList()
    if settings.repetition_penalty != 1:
        processors.append(RepetitionPenaltyLogitsProcessor(settings.repetition_penalty))
    if settings.no_repeat_ngram:
        processors.append(NoRepeatNGramLogitsProcessor(settings.no_repeat_ngram))
    return processors


class LanguageModel:
    """A transformers causal LM with its tokenizer. It is no torch module, so that nothing trains or saves it."""

    def __init__(self, name: str, folder: Path, precision: Precision) -> None:
        from transformers import GenerationConfig

        self.device = default_device()
        dtype = torch.bfloat16 if uses_bfloat16(precision, self.device) else torch.float32
        model, self.tokenizer = _load(name, folder, dtype)
        self.model = model.requires_grad_(False).eval().to(self.device)
        self.model.generation_config = GenerationConfig()  # A chat model's own would sample.
        self.parameter_count: int = sum(parameter.numel() for parameter in model.parameters())
        use_quick_linears(self.model.base_model)
        self.vocabulary_size, self.width = model.get_input_embeddings().weight.shape
        self.context: int | None = getattr(model.config, "max_position_embeddings", None)
        self.start = [] if self.tokenizer.bos_token_id is None else [self.tokenizer.bos_token_id]
        self.end: int = self.tokenizer.eos_token_id
        # transformers renames it within version 5.
        self._cache_name = "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"
        self._head = model.get_output_embeddings()
        self._restricted: _RestrictedLMHead | None = None
        self._column = torch.arange(self.vocabulary_size, device=self.device)  # Of each token's logit.

    def restrict(self, allowed: Tensor) -> None:
        """Write only the tokens for which `allowed` is True."""
        ids = allowed.to(self.device).nonzero()[:, 0]
        self._column.fill_(_IGNORED)[ids] = torch.arange(len(ids), device=self.device)
        self._restricted = _RestrictedLMHead(self._head, ids)
        self.model.set_output_embeddings(self._restricted)

    def encode(self, text: str) -> list[int]:
        """A special token's spelling in `text` stays text."""
        return self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True, verbose=False)

    def embed(self, ids: Sequence[int]) -> Tensor:
        return self.model.get_input_embeddings()(torch.tensor(ids, dtype=torch.long, device=self.device))

    def _padded(self, sequences: Sequence[Tensor], side: str) -> tuple[Tensor, Tensor]:
        """The embeddings [B, L, D], and the mask [B, L], which is 0 at padding."""
        present = [torch.ones(len(each), dtype=torch.long, device=self.device) for each in sequences]
        embeddings, mask = (pad_sequence(list(each), True, padding_side=side) for each in (sequences, present))
        return embeddings.to(self.model.dtype), mask

    def _forward(self, embeddings: Tensor, mask: Tensor, cache: Any, *, logits: int, states: bool = True) -> Any:
        """`mask` covers the cache too. Only the last `logits` positions are scored."""
        return self.model(
            inputs_embeds=embeddings,
            attention_mask=mask,
            position_ids=(mask.cumsum(dim=1) - 1).clamp_min(0)[:, -embeddings.shape[1] :],
            **{self._cache_name: cache},
            use_cache=True,
            output_hidden_states=states,
            logits_to_keep=logits,
        )

    def teacher_force(self, prompts: Sequence[Prompt], targets: Sequence[Sequence[int]]) -> tuple[Tensor, list[Tensor]]:
        """Each target's summed loss [B] (Equation 4), and each sequence's last states [L, D].

        The text before the first image needs no gradient, and so is read apart, at half the cost.
        """
        opening, before = self._padded([each.embeddings[: each.opening] for each in prompts], "left")
        cache, states = None, []
        if opening.shape[1]:
            with torch.no_grad():
                output = self._forward(opening, before, None, logits=1)
            cache, states = output[self._cache_name], [output.hidden_states[-1]]
        rests = [each.embeddings[each.opening :] for each in prompts]
        sequences = [torch.cat([rest, self.embed(ids[:-1])]) for rest, ids in zip(rests, targets, strict=True)]
        embeddings, after = self._padded(sequences, "right")
        ids = torch.full_like(after, -1)
        for row, rest, target in zip(ids, rests, targets, strict=True):
            row[len(rest) - 1 :][: len(target)] = torch.tensor(target)
        ids, mask = ids[:, min(map(len, rests)) - 1 :], torch.cat([before, after], dim=1)
        output = self._forward(embeddings, mask, cache, logits=ids.shape[1])
        logits, columns = output.logits[:, -ids.shape[1] :].float(), self._column[ids].masked_fill(ids < 0, _IGNORED)
        losses = functional.cross_entropy(logits.flatten(0, 1), columns.flatten(), reduction="none")
        last = torch.cat([*states, output.hidden_states[-1]], dim=1)
        return losses.view_as(ids).sum(dim=1), [row[held] for row, held in zip(last, mask.bool(), strict=True)]

    def generate(self, prompts: Sequence[Prompt], settings: HcllmGenerationSettings) -> list[str]:
        embeddings, mask = self._padded([each.embeddings for each in prompts], "left")
        search = self._greedy if settings.beams == 1 else self._beam_search
        with quiet(), self._full_vocabulary_logits():
            return self.tokenizer.batch_decode(search(embeddings, mask, settings), skip_special_tokens=True)

    def _beam_search(self, embeddings: Tensor, mask: Tensor, settings: HcllmGenerationSettings) -> list[list[int]]:
        return self.model.generate(
            inputs_embeds=embeddings,
            attention_mask=mask,
            do_sample=False,
            use_cache=True,
            num_beams=settings.beams,
            length_penalty=settings.length_penalty,
            min_new_tokens=settings.min_length,
            max_new_tokens=settings.max_length,
            logits_processor=_logits_processors(settings),
            eos_token_id=self.end,
            pad_token_id=self.end,
        ).tolist()

    def _greedy(self, embeddings: Tensor, mask: Tensor, settings: HcllmGenerationSettings) -> list[list[int]]:
        """`_beam_search` with one beam, but a finished draft leaves the batch, where transformers would carry it on."""
        processors = _logits_processors(settings)
        generated, cache = mask.new_full((len(mask), settings.max_length), self.end), None
        active = torch.arange(len(mask), device=self.device)
        for position in range(settings.max_length):
            output = self._forward(embeddings, mask, cache, logits=1, states=False)
            scores, cache = (
                processors(generated[active, :position], output.logits[:, -1].float()),
                output[self._cache_name],
            )
            if position < settings.min_length:
                scores[:, self.end] = -torch.inf
            generated[active, position] = tokens = scores.argmax(dim=-1)
            if not len(going := (tokens != self.end).nonzero()[:, 0]):
                break
            if len(going) < len(active):
                cache.reorder_cache(going)
            active, mask = active[going], functional.pad(mask[going], (0, 1), value=1)
            embeddings = self.model.get_input_embeddings()(tokens[going, None])
        return generated.tolist()

    @contextmanager
    def _full_vocabulary_logits(self) -> Iterator[None]:
        if self._restricted is not None:
            self._restricted.scatters = True
        try:
            yield
        finally:
            if self._restricted is not None:
                self._restricted.scatters = False
