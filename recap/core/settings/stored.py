"""A model folder's settings.json, which can be read, and the folder recognised, without loading torch."""

from pathlib import Path

from recap.core.errors import RecapError
from recap.core.files import read_versioned, write_versioned
from recap.core.settings.loading import AnySettings, defaults_for, flatten, updated
from recap.core.settings.schema import Settings

FORMAT_VERSION = 1  # Of the whole model folder.
SETTINGS_FILE = "settings.json"
_WEIGHTS_FILES = {"recap": "stage2/network.safetensors", "hcllm": "trained.safetensors"}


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


def weights_file(folder: Path, settings: AnySettings) -> Path:
    """The tensors that tell one training from another."""
    return folder / _WEIGHTS_FILES[settings.kind]


def write_model_settings(folder: Path, settings: AnySettings) -> None:
    write_versioned(folder / SETTINGS_FILE, settings.model_dump(mode="json"), version=FORMAT_VERSION)


def read_any_settings(folder: Path) -> AnySettings:
    """A setting that is younger than the model takes its default, so a new default must keep the old behaviour."""
    path = folder / SETTINGS_FILE
    stored = read_versioned(path, version=FORMAT_VERSION)
    del stored["format_version"]
    try:
        return updated(defaults_for(stored), flatten(stored))
    except RecapError as error:
        raise RecapError(f"{path} is damaged, or from a newer recap (if so, upgrade). {error}") from None


def read_model_settings(folder: Path) -> Settings:
    """For what only RECAP can do."""
    settings = read_any_settings(folder)
    if not isinstance(settings, Settings):
        raise RecapError(f"{folder} holds an HC-LLM model, which has no stages or graph. Name a RECAP model.")
    return settings
