"""A model folder's settings.json, which can be read, and the folder recognised, without loading torch."""

from pathlib import Path

from recap.core.errors import RecapError
from recap.core.files import read_versioned, write_versioned
from recap.core.settings.loading import flatten, updated
from recap.core.settings.schema import Settings

FORMAT_VERSION = 1  # Of the whole model folder.
SETTINGS_FILE = "settings.json"


def find_model(path: Path) -> Path:
    """`path` is a model folder, or a run folder that holds one."""
    for folder in (path, path / "model"):
        if (folder / SETTINGS_FILE).is_file():
            return folder
    if not path.exists():
        raise RecapError(f"The model folder {path} does not exist. Check the path.")
    if (path / "stage2" / "pytorch_model.bin").exists():
        raise RecapError(f"{path} holds checkpoints in the authors' layout. Convert them with `recap import`.")
    raise RecapError(
        f"{path} is not a model: it has no {SETTINGS_FILE}. Name RUN/model of a finished `recap run` or `recap demo`."
    )


def write_model_settings(folder: Path, settings: Settings) -> None:
    write_versioned(folder / SETTINGS_FILE, settings.model_dump(mode="json"), version=FORMAT_VERSION)


def read_model_settings(folder: Path) -> Settings:
    """A setting that is younger than the model takes its default, so a new default must keep the old behaviour."""
    path = folder / SETTINGS_FILE
    stored = read_versioned(path, version=FORMAT_VERSION)
    del stored["format_version"]
    try:
        return updated(Settings(), flatten(stored))
    except RecapError as error:
        raise RecapError(f"{path} is damaged, or from a newer recap (if so, upgrade). {error}") from None
