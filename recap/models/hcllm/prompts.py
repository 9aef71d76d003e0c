"""Reports as the language model's tokens, and the prompt around the image (Equation 3)."""

import re
from itertools import accumulate

import torch
from torch import Tensor

from recap.core.errors import RecapError
from recap.core.settings.hcllm import HISTORY_SLOT, IMAGE_SLOT, HcllmSettings
from recap.core.text.cleaners import CLEANERS
from recap.core.text.readable import readable
from recap.models.hcllm.language import LanguageModel, Prompt

_SLOTS = re.compile(f"({re.escape(IMAGE_SLOT)}|{re.escape(HISTORY_SLOT)})")
_PRIOR_IMAGE, _PRIOR_REPORT = " Prior image:", " Prior report:"


class PromptBuilder:
    """Builds prompts and targets that fit the language model's context."""

    def __init__(self, language: LanguageModel, settings: HcllmSettings, image_tokens: int) -> None:
        self.language, self.settings, self.clean = language, settings, CLEANERS[settings.cleaner]
        self._pieces = _SLOTS.split(settings.language_model.prompt)
        self._ids = {text: language.encode(text) for text in (*self._pieces[::2], _PRIOR_IMAGE, _PRIOR_REPORT)}
        self.prior_limit = settings.language_model.max_prior_length  # In tokens.
        if language.context is not None:
            texts = [*self._pieces[::2], _PRIOR_IMAGE, _PRIOR_REPORT]
            prompt = len(language.start) + sum(len(self._ids[text]) for text in texts)
            prompt += image_tokens * (1 + settings.inputs.has_image)
            needed = prompt + max(settings.max_length, settings.generation.max_length)
            if needed >= language.context:
                raise RecapError(
                    f"The prompt and the report need over {needed} tokens, but {settings.language_model.name} reads "
                    f"{language.context}. Lower encoder.token_grid, max_length or generation.max_length."
                )
            self.prior_limit = min(self.prior_limit, language.context - needed)

    def tokens(self, report: str) -> list[int]:
        """Cleaned, and then in sentence case without redactions, which is the text that a language model knows."""
        text = readable(self.clean(report))
        return self.language.encode(f" {text}") if text else []

    def target(self, report: str) -> list[int]:
        """A report that is cut keeps its end token."""
        return [*self.tokens(report)[: self.settings.max_length - 1], self.language.end]

    def build(self, image: Tensor, prior_image: Tensor | None, prior_report: str | None) -> Prompt:
        """Each image is [N, D]."""
        report = [] if prior_report is None else self.tokens(prior_report)[: self.prior_limit]
        history: list[list[int] | Tensor] = [] if prior_image is None else [self._ids[_PRIOR_IMAGE], prior_image]
        history += [self._ids[_PRIOR_REPORT], report] if report else []
        parts: list[list[int] | Tensor] = [self.language.start]
        for piece in self._pieces:
            parts += history if piece == HISTORY_SLOT else [image if piece == IMAGE_SLOT else self._ids[piece]]
        placed = list(zip(accumulate(map(len, parts), initial=0), parts, strict=False))
        return Prompt(
            torch.cat([part if isinstance(part, Tensor) else self.language.embed(part).float() for part in parts]),
            opening=next(start for start, part in placed if isinstance(part, Tensor)),
            prior_report=next((slice(start, start + len(part)) for start, part in placed if part is report), None),
        )
