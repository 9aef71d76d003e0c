"""Where pretrained weights come from: a folder, an installed bundle, the hub, or the hub's cache."""

import re
import sys
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from recap.core.errors import RecapError

if TYPE_CHECKING:
    from recap.core.settings.schema import Settings

_HUB_ID = re.compile(r"(?:\w[\w.-]*/)?\w[\w.-]*")
_CONFIG = "config.json"


def is_hub_id(name: str) -> bool:
    return _HUB_ID.fullmatch(name) is not None and not Path(name).is_dir()


def installed_weights() -> Path:
    """Holds OWNER/NAME folders. It lies in the Python environment, so that no variable need name it."""
    return Path(sys.prefix) / "share" / "recap" / "weights"


def pretrained_names(settings: "Settings") -> list[str]:
    """The hub ids and folders whose weights training starts from."""
    from recap.core.extensions import is_extension
    from recap.core.settings.schema import SCRATCH

    return [name for name in (settings.encoder.name,) if name != SCRATCH and not is_extension(name)]


def locate_pretrained(name: str) -> str:
    """What to give `from_pretrained`, which would retry for minutes without a network: a folder, or a served hub id."""
    if Path(name).is_dir():
        return name
    if not is_hub_id(name):
        raise RecapError(f"{name} is neither a folder of pretrained weights nor a hub id. Check the path.")
    installed = installed_weights() / name
    if (installed / _CONFIG).is_file():
        return str(installed)
    try:
        _ask_hub(name)
    except Exception as error:  # The hub's errors share no base class with those of its HTTP client.
        if cached := _cached(name):
            return str(cached)
        raise RecapError(
            f"The pretrained weights {name} are not on this machine, and the hub did not serve them "
            f"({type(error).__name__}). Check the name; a gated model needs `hf auth login`. Without internet, copy "
            f"the .json and .safetensors files of huggingface.co/{name} into {installed}, or run `make bundle "
            "PRESET=NAME BUNDLE=DIR` on a connected machine and `make install BUNDLE=DIR` here (docs/offline.md)."
        ) from None
    return name


@cache
def _ask_hub(name: str) -> None:
    """One request, which is not retried."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    get_hf_file_metadata(hf_hub_url(name, _CONFIG))


def _cached(name: str) -> Path | None:
    """An earlier download, unless it stopped short: without its preprocessor, an encoder would get other pixels."""
    from huggingface_hub import try_to_load_from_cache

    if not isinstance(config := try_to_load_from_cache(name, _CONFIG), str):
        return None
    folder = Path(config).parent
    has_weights = any(folder.glob("*.safetensors")) or any(folder.glob("*.bin"))
    has_inputs = any((folder / f"{part}_config.json").is_file() for part in ("preprocessor", "tokenizer"))
    return folder if has_weights and has_inputs else None
