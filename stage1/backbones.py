"""Loading and saving transformers' vision models. A missing tensor is an error, never a random start."""

from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError

from recap.core.errors import RecapError, some_of
from recap.core.files import read_json
from recap.core.pretrained import locate_pretrained, quiet
from recap.core.settings.schema import EncoderSettings
from recap.core.training.kernels import as_factor, attend, use_quick_linears

# transformers' models are untyped for mypy; they are torch modules with a `config`.
Backbone = Any

_GROUPS = 4  # Of group normalisation, which unlike batch normalisation treats each image alone.


@dataclass(frozen=True)
class Normalisation:
    """The per-channel mean and standard deviation that an encoder expects of its pixels."""

    mean: tuple[float, ...] = (0.5, 0.5, 0.5)
    std: tuple[float, ...] = (0.5, 0.5, 0.5)


def load_backbone(name: str, *, needs_pooler: bool, exact: bool = False) -> Backbone:
    """`name` is a hub id or a folder. Unless `exact`, it may hold more than the encoder, such as a classifier."""
    source = locate_pretrained(name)
    from transformers import AutoConfig, AutoModel

    try:
        with quiet():
            config = AutoConfig.from_pretrained(source, trust_remote_code=False)
            model, report = AutoModel.from_pretrained(
                source,
                config=getattr(config, "vision_config", config),  # CLIP and its kin also hold a text encoder.
                dtype=torch.float32,
                output_loading_info=True,
                trust_remote_code=False,
            )
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        raise RecapError(
            f"The vision encoder {name} cannot be loaded: {str(error).splitlines()[0].rstrip('.')}. "
            "It must be a folder with config.json and weights, or the id of a model that huggingface.co can serve here."
        ) from None
    missing = sorted(key for key in report["missing_keys"] if needs_pooler or not key.startswith("pooler."))
    if missing:
        cure = "Set encoder.pooling=class_mean_max" if missing[0].startswith("pooler.") else "Copy it again"
        raise RecapError(f"The vision encoder {name} lacks {some_of(missing, 3)}. {cure}.")
    if exact and report["unexpected_keys"]:
        raise RecapError(f"The vision encoder {name} has unexpected tensors: {some_of(report['unexpected_keys'], 3)}.")
    # A masked autoencoder returns a random quarter of its patches.
    if model.main_input_name != "pixel_values" or hasattr(model.config, "mask_ratio"):
        raise RecapError(f"{name} is a {model.config.model_type} model. encoder.name must encode whole images.")
    return model


def is_plain_vit(model: Backbone) -> bool:
    """Embeddings, a stack of blocks with unmasked attention, and a layer norm."""
    return model.config.model_type in ("vit", "dinov2")


def blocks_of(model: Backbone) -> list[torch.nn.Module]:
    def holds_blocks(module: torch.nn.Module) -> bool:
        return isinstance(module, torch.nn.ModuleList)

    innermost = [each for each in model.modules() if holds_blocks(each) and sum(map(holds_blocks, each.modules())) == 1]
    return [block for members in innermost for block in members if list(block.parameters())]


def freeze_all_but(model: Backbone, blocks: int) -> None:
    """The last `blocks` blocks, and what follows them, stay trainable."""
    found = blocks_of(model)
    if blocks > len(found):
        raise RecapError(f"encoder.tuned_layers is {blocks}, but the encoder has {len(found)} blocks. Lower it.")
    first = next(found[-blocks].parameters())
    for parameter in takewhile(lambda each: each is not first, model.parameters()):
        parameter.requires_grad_(False)


def _attention(
    module: torch.nn.Module, queries: torch.Tensor, keys: torch.Tensor, values: torch.Tensor, *_: Any, **options: Any
) -> tuple[torch.Tensor, None]:
    return attend(queries, keys, values, dropout_rate=options.get("dropout", 0.0)).transpose(1, 2).contiguous(), None


class _CastingNorm(torch.nn.LayerNorm):
    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return as_factor(super().forward(inputs))


def use_quick_kernels(model: Backbone) -> None:
    from transformers import AttentionInterface

    use_quick_linears(model)
    if is_plain_vit(model):
        AttentionInterface.register("recap", _attention)
        model.config._attn_implementation = "recap"
        for block in blocks_of(model):  # A block's norms feed linear layers alone.
            for norm in (each for each in block.children() if type(each) is torch.nn.LayerNorm):
                norm.__class__ = _CastingNorm


def save_backbone(model: Backbone, folder: Path) -> None:
    try:
        with quiet():
            model.save_pretrained(folder)
    except SafetensorError as error:
        raise RecapError(f"{folder} cannot be written ({error}). Free some disk space and run again.") from None


def scratch_backbone(settings: EncoderSettings) -> Backbone:
    from transformers import ViTConfig, ViTModel

    size = settings.scratch
    if size.width % size.heads:
        raise RecapError(f"encoder.scratch.width {size.width} is not a multiple of encoder.scratch.heads {size.heads}.")
    config = ViTConfig(
        image_size=int(settings.image_size) // size.patch_size if size.convolutional_stem else settings.image_size,
        patch_size=1 if size.convolutional_stem else size.patch_size,
        num_channels=size.width if size.convolutional_stem else 3,
        hidden_size=size.width,
        intermediate_size=2 * size.width,
        num_hidden_layers=size.layers,
        num_attention_heads=size.heads,
    )
    if size.convolutional_stem:
        config.stem_patch_size = size.patch_size
    model = ViTModel(config)
    # At transformers' 0.02, positions are lost beside the patches' content, and a short training never finds them.
    torch.nn.init.normal_(model.embeddings.position_embeddings, std=0.2)
    if size.convolutional_stem:
        model.embeddings.patch_embeddings.projection.reset_parameters()
    return model


def convolutional_stem(model: Backbone) -> torch.nn.Module | None:
    """From pixels to one vector a patch, which the ViT reads as pixels of its own (Xiao et al., 2021)."""
    if (patch_size := getattr(model.config, "stem_patch_size", None)) is None:
        return None
    width = model.config.hidden_size
    if patch_size % 4 or width % (2 * _GROUPS):
        raise RecapError(f"A convolutional stem needs a patch_size in fours, and a width in {2 * _GROUPS}s.")
    stride, narrow = patch_size // 2, width // 2
    convolutions = (
        torch.nn.Conv2d(3, narrow, stride + 2, stride, padding=1),
        torch.nn.Conv2d(narrow, width, 3, 2, padding=1),
        torch.nn.Conv2d(width, width, 3, padding=1),
    )
    layers = ((each, torch.nn.GroupNorm(_GROUPS, each.out_channels), torch.nn.GELU()) for each in convolutions)
    return torch.nn.Sequential(*(layer for block in layers for layer in block))


def _processor(name: str) -> dict[str, Any]:
    """Read from its file, because transformers' image processors need torchvision."""
    source = Path(locate_pretrained(name))
    if (path := source / "preprocessor_config.json").exists():
        return read_json(path)
    if Path(name).is_dir():
        return {}
    raise RecapError(f"The preprocessor_config.json of {name} cannot be fetched. Copy it into {source}.")


def published_size(name: str, model: Backbone) -> int:
    """What its processor feeds it. DINOv2's configuration states the larger size of its last pretraining."""
    processor = _processor(name)
    size = (processor.get("crop_size") if processor.get("do_center_crop", True) else None) or processor.get("size")
    if isinstance(size, dict):
        size = size.get("height") or size.get("shortest_edge")
    stated = getattr(model.config, "image_size", EncoderSettings().image_size)
    return int(size or stated * getattr(model.config, "stem_patch_size", 1))


def published_normalisation(name: str) -> Normalisation:
    processor, default = _processor(name), Normalisation()
    return Normalisation(
        tuple(processor.get("image_mean", default.mean)), tuple(processor.get("image_std", default.std))
    )
