"""A model named by a folder or as hf://OWNER/NAME on the Hugging Face Hub."""

import os
import re
from pathlib import Path

from recap.core.errors import RecapError
from recap.core.pretrained import HUB_PREFIX, missing_folder, spelt_as_hub
from recap.core.settings.stored import SETTINGS_FILE, find_model

_HUB_ID = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>[\w./-]+))?")


def model_name(model: str) -> str:
    """Without the path, which would tell of the machine in every export."""
    if spelt := spelt_as_hub(model):
        return spelt
    folder = Path(model).expanduser().resolve()
    return folder.parent.name if folder.name == "model" else folder.name


def locate_model(model: str | os.PathLike[str]) -> Path:
    """Only hf://OWNER/NAME[@REVISION] is asked of the hub, so a mistyped path is not sent anywhere."""
    if (spelt := spelt_as_hub(os.fspath(model))) is None:
        if not (path := Path(model).expanduser()).exists():
            raise missing_folder(str(path))
        return find_model(path)
    if (named := _HUB_ID.fullmatch(spelt)) is None:
        raise RecapError(f"{model} names no model on the hub. Write {HUB_PREFIX}OWNER/NAME, optionally with @REVISION.")

    from huggingface_hub import hf_hub_download, snapshot_download

    repository, revision = named["repository"], named["revision"]
    try:
        hf_hub_download(repository, SETTINGS_FILE, revision=revision)  # Another kind of model is never fetched.
        folder = snapshot_download(repository, revision=revision, allow_patterns=["*.json", "*.safetensors", "*.md"])
    except Exception as error:  # The hub's errors share no base class with those of its HTTP client.
        raise RecapError(
            f"The hub gave no recap model named {spelt} ({type(error).__name__}). Check the name and the connection; "
            "a private model needs `hf auth login`."
        ) from None
    return find_model(Path(folder))
