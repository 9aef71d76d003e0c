"""Our settings, and the ViT's architecture, from the original's config.json files."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from recap.core.errors import RecapError
from recap.core.files import read_json
from recap.core.settings.loading import load_settings, parse_overrides, updated
from recap.core.settings.schema import EncoderSettings, Settings
from recap.core.studies.observations import FINDINGS

# Our setting, and the entry of Stage 2's config.json that records it.
_RECORDED = {
    "graph.top_k": "topk",
    "stage2.width": "d_model",
    "stage2.heads": "decoder_attention_heads",
    "stage2.feed_forward_width": "decoder_ffn_dim",
    "stage2.encoder_layers": "encoder_layers",
    "stage2.decoder_layers": "decoder_layers",
    "stage2.graph_layers": "num_rgcnlayer",
    "stage2.positions": "max_position_embeddings",
}
_OPTIONAL = {
    "stage2.dropout": "dropout",
    "stage2.inner_dropout": "attention_dropout",
    "stage2.gate_loss_weight": "lambda_",
    "generation.length_penalty": "length_penalty",
}
# The preset trades these for speed and memory; the authors' program does not.
_AS_SAVED = {"precision": "fp32", "stage1.micro_batch_size": None, "stage2.micro_batch_size": None}


def read_config(path: Path) -> dict[str, Any]:
    config = read_json(path)
    if not isinstance(config, dict):
        raise RecapError(f"{path} is not a model's configuration: expected a JSON object.")
    return config


def imported_settings(
    config: Mapping[str, Any], path: Path, vit: Mapping[str, Any], overrides: Iterable[str]
) -> Settings:
    """What the checkpoint does not record keeps the paper's value for MIMIC-CXR, unless overridden."""
    if missing := [entry for entry in (*_RECORDED.values(), "id2entity") if entry not in config]:
        raise RecapError(f"{path} lacks {', '.join(missing)}, so it is not the config.json of RECAP's Stage 2.")
    supported = {
        "activation_function": "relu",
        "scale_embedding": False,
        "encoder_attention_heads": config["decoder_attention_heads"],
        "encoder_ffn_dim": config["decoder_ffn_dim"],
        "observation_category": list(FINDINGS),
        "forced_bos_token_id": None,
    }
    for entry, value in supported.items():
        if config.get(entry, value) != value:
            raise RecapError(f"{path}: {entry} is {config[entry]!r}, but RECAP's architecture has {value!r}.")
    values = {key: config[entry] for key, entry in (_RECORDED | _OPTIONAL).items() if entry in config}
    # transformers leaves out of config.json what equals its own default, here no ban.
    values["generation.no_repeat_ngram"] = config.get("no_repeat_ngram_size") or 0
    values["encoder.name"] = config.get("pretrained_visual_extractor", EncoderSettings().name)
    values["encoder.image_size"] = vit.get("image_size", EncoderSettings().image_size)
    return updated(load_settings("paper-mimic-cxr"), _AS_SAVED | values | parse_overrides(overrides))


def vit_config(folder: Path, name: str) -> dict[str, Any]:
    """The checkpoint holds the ViT's weights, but of its architecture only `name`."""
    from transformers import ViTConfig

    for local in (folder / name, folder / "vit", Path(name)):
        if (local / "config.json").is_file():
            return read_config(local / "config.json")
    if name.rstrip("/").endswith(EncoderSettings().name.rpartition("/")[2]):
        return ViTConfig().to_dict()  # The paper's ViT-B/16 is transformers' default.
    try:
        return ViTConfig.from_pretrained(name).to_dict()
    except (OSError, ValueError):
        raise RecapError(
            f"The architecture of the ViT {name!r} was not found. Put its config.json in {folder / 'vit'}."
        ) from None
