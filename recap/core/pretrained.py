"""Where pretrained weights come from: a folder, an installed bundle, the hub, or the hub's cache."""

import re
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from recap.core.errors import RecapError
from recap.core.files import read_text

if TYPE_CHECKING:
    from pydantic import BaseModel

COMMIT_FILE = "commit"  # Beside weights that a bundle installed.
HUB_PREFIX = "hf://"

_HUB_ID = re.compile(r"(?:\w[\w.-]*/)?\w[\w.-]*")
# Any other OWNER/NAME may be a path seen from the wrong directory, and anyone can take that name on the hub.
_PUBLISHERS = ("facebook", "google", "google-bert", "huggingfacetb", "meta-llama", "microsoft", "openai")
_CONFIG = "config.json"
_ANY_COMMIT = "main"  # Of files that were copied by hand.


@dataclass(frozen=True)
class LocalCopy:
    folder: Path
    commit: str


def spelt_as_hub(name: str) -> str | None:
    """What follows hf://, or the hf:/ that a Path makes of it."""
    spelt = re.fullmatch(r"hf://?(\w.*)", name)
    return spelt and spelt[1]


def hub_id(name: str) -> str | None:
    """The id that `name` stands for, unless it may be a path. Nothing else is ever sent to the hub."""
    spelt = spelt_as_hub(name)
    if not _HUB_ID.fullmatch(spelt or name) or Path(name).is_dir():
        return None
    is_known = name.rpartition("/")[0].lower() in _PUBLISHERS or (installed_weights() / name / _CONFIG).is_file()
    return spelt or (name if is_known else None)


def missing_folder(name: str) -> RecapError:
    return RecapError(
        f"The folder {name} does not exist. Check the path. A model on the hub is written {HUB_PREFIX}OWNER/NAME."
    )


def installed_weights() -> Path:
    """Holds OWNER/NAME folders. It lies in the Python environment, so that no variable need name it."""
    return Path(sys.prefix) / "share" / "recap" / "weights"


def pretrained_names(settings: "BaseModel") -> list[str]:
    """The hub ids and folders whose weights training starts from, for settings of any kind."""
    from recap.core.extensions import is_extension
    from recap.core.settings.schema import SCRATCH

    names = (getattr(settings, part).name for part in ("encoder", "language_model") if hasattr(settings, part))
    return [name for name in names if name != SCRATCH and not is_extension(name)]


def locate_pretrained(name: str) -> str:
    """What to give `from_pretrained`: a folder, or an id that the hub serves."""
    if Path(name).is_dir():
        return name
    if (repository := hub_id(name)) is None:
        raise missing_folder(name)
    copy = offline_copy(repository)
    return repository if copy is None else str(copy.folder)


def offline_copy(name: str, revision: str | None = None) -> LocalCopy | None:
    """The installed weights, else None if the hub answers, else those in its cache.

    Ask before any download: without a network, the hub's client retries each file for long.
    """
    installed = installed_weights() / name
    if (installed / _CONFIG).is_file():
        commit = read_text(installed / COMMIT_FILE).strip() if (installed / COMMIT_FILE).is_file() else _ANY_COMMIT
        if revision in (None, _ANY_COMMIT) or commit in (revision, _ANY_COMMIT):
            return LocalCopy(installed, commit)
    try:
        _ask_hub(name)
    except Exception as error:  # The hub's errors share no base class with those of its HTTP client.
        if cached := _cached(name, revision):
            return cached
        version = f" at revision {revision}" if revision else ""
        raise RecapError(
            f"The pretrained weights {name}{version} are not on this machine, and the hub did not serve them "
            f"({type(error).__name__}). Check the name; a gated model needs `hf auth login`. Without internet, copy "
            f"the .json and .safetensors files of https://huggingface.co/{name} into {installed}, or run `make bundle "
            "PRESET=NAME BUNDLE=DIR` on a connected machine and `make install BUNDLE=DIR` here (docs/offline.md)."
        ) from None
    return None


@cache
def _ask_hub(name: str) -> None:
    """One request, which is not retried."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    get_hf_file_metadata(hf_hub_url(name, _CONFIG))


def _cached(name: str, revision: str | None) -> LocalCopy | None:
    """An earlier download, unless it stopped short: without its preprocessor, an encoder would get other pixels."""
    from huggingface_hub import try_to_load_from_cache

    if not isinstance(config := try_to_load_from_cache(name, _CONFIG, revision=revision), str):
        return None
    folder = Path(config).parent
    has_weights = any(folder.glob("*.safetensors")) or any(folder.glob("*.bin"))
    has_inputs = any((folder / f"{part}_config.json").is_file() for part in ("preprocessor", "tokenizer"))
    return LocalCopy(folder, folder.name) if has_weights and has_inputs else None
