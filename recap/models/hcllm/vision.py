"""From an image to the language model's embeddings (Equations 2 and 5).

Shapes: B images, N tokens (the class token, then patches), V encoder width, R rank, D language model width.
"""

import torch
from torch import Tensor, nn

from recap.core.errors import RecapError
from recap.core.settings.hcllm import LoraSettings, ProjectionSettings
from stage1.encoder import VisionEncoder
from stage1.standardiser import Standardiser

_BIAS_DEVIATION, _WEIGHT_DEVIATION, _CODE_LENGTH = 0.3, 0.04, 2.0  # At the start of training.
_ADAPTED = ("query", "value", "q_proj", "v_proj")  # transformers has used both pairs of names.


class LowRankMap(nn.Module):
    """For a short training, in place of the paper's linear layer: an affine map of rank R for each token.

    Its first factor is solved for, and not learnt. Steps through a language model are too dear to spend on finding
    which of an encoder's features the reports depend on.
    """

    directions: Tensor

    def __init__(self, tokens: int, encoder_width: int, rank: int, width: int) -> None:
        super().__init__()
        self.standardiser = Standardiser(tokens, encoder_width)
        self.register_buffer("directions", torch.zeros(tokens, encoder_width, rank))
        self.weight = nn.Parameter(torch.zeros(tokens, rank, width))
        self.bias = nn.Parameter(torch.zeros(tokens, width))

    @torch.no_grad()
    def fit(self, tokens: Tensor, words: Tensor, embeddings: Tensor, text: Tensor) -> None:
        """Reduced-rank ridge regression from each token of [B, N, V] to which of W `words` [B, W] the report holds.

        The second factor starts as the map from there to those words' `embeddings` [W, D]. The bias, which serves
        as a soft prompt, starts as the embeddings `text` [N, D].
        """
        self.standardiser.fit(tokens)
        words, embeddings = words - words.mean(dim=0), embeddings - embeddings.mean(dim=0)
        _, width, rank = self.directions.shape
        for place, features in enumerate(self.standardiser(tokens).cpu().unbind(dim=1)):  # MPS lacks these solvers.
            weights = torch.linalg.solve(features.T @ features + width * torch.eye(width), features.T @ words)
            predicted = features @ weights
            axes = torch.linalg.eigh(predicted.T @ predicted).eigenvectors[:, -rank:]
            self.directions[place, :, : axes.shape[1]] = weights @ axes
            self.weight[place, : axes.shape[1]] = axes.T @ embeddings
        self.bias.copy_(text * _BIAS_DEVIATION / text.std())
        self.weight.mul_(_WEIGHT_DEVIATION / self.weight.std().clamp_min(1e-6))
        self.directions *= _CODE_LENGTH / self._codes(tokens).square().sum(dim=-1).mean().sqrt().clamp_min(1e-6)

    def _codes(self, tokens: Tensor) -> Tensor:
        return torch.einsum("bnv,nvr->bnr", self.standardiser(tokens), self.directions)

    def forward(self, tokens: Tensor) -> Tensor:
        return torch.einsum("bnr,nrd->bnd", self._codes(tokens), self.weight) + self.bias


class Projection(nn.Module):
    """Maps an image's tokens to the language model's width."""

    scale: Tensor

    def __init__(self, encoder: VisionEncoder, width: int, settings: ProjectionSettings) -> None:
        super().__init__()
        self.first = 0 if settings.class_token else 1
        self.prompt_tokens = encoder.token_count - self.first
        self.map: nn.Module = (
            LowRankMap(encoder.token_count, encoder.width, settings.rank, width)
            if settings.rank
            else nn.Linear(encoder.width, width)
        )
        self.norm = nn.LayerNorm(width)
        self.register_buffer("scale", torch.ones(()))

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """From [B, N, V], the prompt's tokens and the class token [B, D]."""
        states = self.scale * self.norm(self.map(tokens).float())
        return states[:, self.first :], states[:, 0]


def add_adapters(encoder: VisionEncoder, settings: LoraSettings) -> nn.ParameterList:
    """Freezes the encoder, and adds LoRA to its queries and values.

    Returns the adapters in order, to be saved by number: the encoder's own names change between releases.
    """
    from peft import LoraConfig, inject_adapter_in_model

    assert settings.rank is not None
    backbone = encoder.backbone
    targets = [name for name, _ in backbone.named_modules() if name.rpartition(".")[2] in _ADAPTED]
    if not targets:
        raise RecapError(
            f"A {backbone.config.model_type} encoder has no query and value layers for LoRA. Set lora.rank=null."
        )
    config = LoraConfig(
        r=settings.rank, lora_alpha=settings.alpha, lora_dropout=settings.dropout, target_modules=targets
    )
    inject_adapter_in_model(config, backbone)
    return nn.ParameterList(parameter for parameter in backbone.parameters() if parameter.requires_grad)
