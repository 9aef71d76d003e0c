"""A model folder's settings.json, which can be read, and the folder recognised, without loading torch."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from recap.core.errors import RecapError, some_of
from recap.core.extensions import is_extension
from recap.core.files import damage_reported, read_json, read_versioned, write_versioned
from recap.core.settings.loading import AnySettings, as_flat, defaults_for, flatten, updated, without_removed
from recap.core.settings.schema import Settings

FORMAT_VERSION = 1  # Of the whole model folder.
SETTINGS_FILE = "settings.json"
RUN_FILE = "run.json"
FILM_CHECK_FILE = "film_check.safetensors"
LABELS_FILE = "findings.json"  # Marks a Stage 1 that was trained on labels alone.
_MAY_BE_PATHS = ("encoder.name", "language_model.name", "stage2.extra_loss", "graph.triples", "labeller")
_WEIGHTS_FILES = {"recap": "stage2/network.safetensors", "hcllm": "trained.safetensors"}

# By kind, each setting that is younger than the first release, with the value that gives the behaviour before it came.
# Stored models, runs and step records that lack the setting get that value, whatever its default is.
EARLIER_BEHAVIOUR: dict[str, dict[str, Any]] = {
    "recap": {
        "stage1.folds": 1,
        "stage1.chance_test": False,
        "generation.operating_point": "f1",
        "encoder.scratch.convolutional_stem": False,
        "stage1.size_head": False,
        "stage2.grounded": False,
        "stage2.reads_indication": False,
        "stage2.writes_impression": False,
        "generation.detail_confidence": 0.7,
        "generation.hedge_margin": 0.15,
        "log_with": None,
        "stage1.loader_workers": None,
        "stage2.loader_workers": None,
    },
    "hcllm": {"generation.ban_false_priors": False, "log_with": None, "training.loader_workers": None},
}


def is_lone_stage1(folder: Path) -> bool:
    """A run's stage1 folder has settings of its own; a model's has none."""
    return (folder / SETTINGS_FILE).is_file() and (folder / "heads.safetensors").is_file()


def find_model(path: Path) -> Path:
    """`path` is a model folder, or a run folder that holds one."""
    for folder in (path, path / "model"):
        if (folder / SETTINGS_FILE).is_file() and not is_lone_stage1(folder):
            return folder
    if is_lone_stage1(path) or is_lone_stage1(path / "stage1"):
        raise RecapError(
            f"{path} holds only Stage 1, which writes no reports. Score it with `recap evaluate`, or go on with "
            "`recap run` on a corpus with reports."
        )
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


def without_folders(key: str, value: Any) -> Any:
    """A setting as a model keeps it. A local path may name a user, a hospital or a patient, so its last part alone."""
    if key not in _MAY_BE_PATHS or not value:
        return value
    if key == "labeller":
        name, colon, path = value.partition(":")
        return f"{name}{colon}{Path(path).name}"
    is_hub_id = key.endswith(".name") and not (is_extension(value) or value[0] in "/~." or Path(value).exists())
    return value if is_hub_id else Path(value).name


def write_model_settings(folder: Path, settings: AnySettings) -> None:
    kept = updated(settings, {key: without_folders(key, value) for key, value in as_flat(settings).items()})
    write_versioned(folder / SETTINGS_FILE, kept.model_dump(mode="json"), version=FORMAT_VERSION)


def stored_settings(stored: Mapping[str, Any], path: Path) -> AnySettings:
    """The settings that the file `path` holds. They are complete, so no default can change a stored model."""
    with damage_reported(path):
        values = without_removed(flatten(stored))
    try:
        defaults = defaults_for(values)
        values = EARLIER_BEHAVIOUR[defaults.kind] | values
        settings = updated(defaults, values)
        if missing := sorted(as_flat(defaults).keys() - values.keys()):
            raise RecapError(f"It lacks {some_of(missing)}.")
    except RecapError as error:
        raise RecapError(f"{path} is damaged, or from a newer recap (if so, upgrade). {error}") from None
    return settings


def read_any_settings(folder: Path) -> AnySettings:
    """While a model lies in its run, the run's record supplies the local paths that the model does not keep."""
    stored = read_versioned(folder / SETTINGS_FILE, version=FORMAT_VERSION)
    del stored["format_version"]
    settings = stored_settings(stored, folder / SETTINGS_FILE)
    with suppress(RecapError, KeyError, TypeError, AttributeError):
        own, run = as_flat(settings), flatten(read_json(folder.resolve().parent / RUN_FILE)["settings"])
        paths = {key: run[key] for key in _MAY_BE_PATHS if run.get(key) and own[key] == without_folders(key, run[key])}
        return updated(settings, paths)
    return settings


def preset_or_run(preset: str) -> str | AnySettings:
    """`--preset` may name a run's run.json, so that the run goes on as it began whatever its preset has become."""
    if (path := Path(preset)).name != RUN_FILE:
        return preset
    with damage_reported(path):
        return stored_settings(read_versioned(path, version=FORMAT_VERSION)["settings"], path)


def read_model_settings(folder: Path) -> Settings:
    """For what only RECAP can do."""
    settings = read_any_settings(folder)
    if not isinstance(settings, Settings):
        raise RecapError(f"{folder} holds an HC-LLM model, which has no stages or graph. Name a RECAP model.")
    return settings
