"""A model named by a folder or by its id on the Hugging Face Hub."""

import os
import re
from pathlib import Path

from recap.core.errors import RecapError
from recap.core.settings.stored import SETTINGS_FILE, find_model

_HUB_ID = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>[\w./-]+))?")


def model_name(model: str) -> str:
    """Without the path, which would tell of the machine in every export."""
    if not (folder := Path(model).expanduser().resolve()).exists():
        return model
    return folder.parent.name if folder.name == "model" else folder.name


def locate_model(model: str | os.PathLike[str]) -> Path:
    """OWNER/NAME[@REVISION] is a hub id unless a folder OWNER exists here, so a mistyped path is not sent anywhere."""
    path = Path(model).expanduser()
    named = _HUB_ID.fullmatch(os.fspath(model))
    if named is None or Path(path.parts[0]).exists():
        return find_model(path)

    from huggingface_hub import hf_hub_download, snapshot_download

    repository, revision = named["repository"], named["revision"]
    try:
        hf_hub_download(repository, SETTINGS_FILE, revision=revision)  # Another kind of model is never fetched.
        folder = snapshot_download(repository, revision=revision, allow_patterns=["*.json", "*.safetensors", "*.md"])
    except Exception as error:  # The hub's errors share no base class with those of its HTTP client.
        raise RecapError(
            f"The model folder {path} does not exist, and the hub gave no recap model of that name "
            f"({type(error).__name__}). Check the name and the connection; a private model needs `hf auth login`."
        ) from None
    return find_model(Path(folder))
