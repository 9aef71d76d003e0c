"""The pretrained models that HC-LLM stands on. A saved model holds their names and revisions, and not their weights."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from recap.core.errors import RecapError
from recap.core.files import damage_reported, digest, read_versioned, write_versioned
from recap.core.pretrained import LocalCopy, is_hub_id, offline_copy

FORMAT_VERSION = 1
BASE_MODELS_FILE = "base_models.json"

_SMALL_FILES = ["*.json", "*.txt", "*.model"]
_OTHER_LAYOUTS = ["*/*", "consolidated*"]
_WEIGHTS = ("*.safetensors", "pytorch_model*.bin")  # The second only where the first is absent.
_SAMPLE_BYTES = 2**20


@dataclass(frozen=True)
class BaseModel:
    name: str  # A hub id, or a folder's absolute path.
    revision: str  # The hub's commit, or a fingerprint of the folder's weights.


def _fingerprint(folder: Path) -> str:
    """Of the start, middle and end of each file of weights. Reading all of a 7B model would take a minute."""
    samples = []
    for path in sorted(path for pattern in _WEIGHTS for path in folder.glob(pattern)):
        size = path.stat().st_size
        with path.open("rb") as file:
            for start in (0, size // 2, max(0, size - _SAMPLE_BYTES)):
                file.seek(start)
                samples.append(hashlib.sha256(file.read(_SAMPLE_BYTES)).hexdigest())
    return digest(samples)


def _gated(name: str) -> RecapError:
    return RecapError(
        f"{name} is a gated model. Request access at https://huggingface.co/{name}, then run `hf auth login`."
    )


def _offline_copy(name: str, revision: str | None) -> LocalCopy | None:
    from huggingface_hub.errors import GatedRepoError

    try:
        return offline_copy(name, revision)
    except RecapError as error:
        if isinstance(error.__context__, GatedRepoError):
            raise _gated(name) from None
        raise


def _download(name: str, revision: str | None) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import GatedRepoError

    try:
        for weights in _WEIGHTS:
            patterns = [*_SMALL_FILES, weights]
            found = snapshot_download(name, revision=revision, allow_patterns=patterns, ignore_patterns=_OTHER_LAYOUTS)
            if any(Path(found).glob(weights)):
                break
    except GatedRepoError:
        raise _gated(name) from None
    except Exception as error:  # The hub's errors share no base class with those of its HTTP client.
        raise RecapError(
            f"The download of {name} failed ({type(error).__name__}). Check the connection and the disk, and run again."
        ) from None
    return Path(found)


def fetch(name: str, revision: str | None = None) -> tuple[BaseModel, Path]:
    """The model, and a folder that holds it. Without `revision`, the latest."""
    path = Path(name).expanduser()
    if name and path.is_dir():
        found = BaseModel(os.fspath(path.resolve()), _fingerprint(path))
        if revision not in (None, found.revision):
            raise RecapError(f"The weights in {path} are not those that this model was trained with. Restore them.")
        return found, path
    if not is_hub_id(name):
        cure = f"If it has moved, correct its name in the model's {BASE_MODELS_FILE}" if revision else "Check the path"
        raise RecapError(f"The folder {path} does not exist. {cure}.")
    if (copy := _offline_copy(name, revision)) is not None:
        return BaseModel(name, revision or copy.commit), copy.folder
    folder = _download(name, revision)
    return BaseModel(name, folder.name), folder


def write_base_models(folder: Path, models: Mapping[str, BaseModel]) -> None:
    content = {role: asdict(model) for role, model in models.items()}
    write_versioned(folder / BASE_MODELS_FILE, content, version=FORMAT_VERSION)


def read_base_model(folder: Path, role: str) -> BaseModel:
    stored = read_versioned(folder / BASE_MODELS_FILE, version=FORMAT_VERSION)
    with damage_reported(folder / BASE_MODELS_FILE):
        return BaseModel(str(stored[role]["name"]), str(stored[role]["revision"]))
