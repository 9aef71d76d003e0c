"""A model named by a folder or as hf://OWNER/NAME on the Hugging Face Hub."""

import os
import re
from pathlib import Path

from recap.core.errors import RecapError
from recap.core.pretrained import HUB_PREFIX, download, missing_folder, strip_hub_prefix
from recap.core.settings.stored import SETTINGS_FILE, find_model

_HUB_ID = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>[\w./-]+))?")


def model_name(model: str) -> str:
    """Without the path, which would tell of the machine in every export."""
    if on_hub := strip_hub_prefix(model):
        return on_hub
    folder = Path(model).expanduser().resolve()
    return folder.parent.name if folder.name == "model" else folder.name


def locate_model(model: str | os.PathLike[str]) -> Path:
    """Only hf://OWNER/NAME[@REVISION] is asked of the hub, so a mistyped path is not sent anywhere."""
    if (on_hub := strip_hub_prefix(os.fspath(model))) is None:
        if not (path := Path(model).expanduser()).exists():
            raise missing_folder(str(path))
        return find_model(path)
    if (named := _HUB_ID.fullmatch(on_hub)) is None:
        raise RecapError(f"{model} names no model on the hub. Write {HUB_PREFIX}OWNER/NAME, optionally with @REVISION.")
    folder = download(
        named["repository"],
        (SETTINGS_FILE, "*.json", "*.safetensors", "*.md"),
        revision=named["revision"],
        problem=f"The hub gave no recap model named {on_hub}",
        cure="Check the name and the connection; a private model needs `hf auth login`.",
    )
    return find_model(folder)
