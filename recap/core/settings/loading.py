"""Settings from a preset and `KEY=VALUE` overrides."""

import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar, cast

from pydantic import ValidationError

from recap.core.errors import RecapError, unknown_name
from recap.core.files import read_text
from recap.core.settings.hcllm import HcllmSettings
from recap.core.settings.options import PRESETS, preset_names
from recap.core.settings.requirements import idle_settings
from recap.core.settings.schema import Settings

AnySettings = Settings | HcllmSettings
KindSettings = TypeVar("KindSettings", bound=AnySettings)

_REMOVED = ("stage1.max_grad_norm", "stage2.max_grad_norm", "training.max_grad_norm")
_SCHEMAS: dict[str, type[AnySettings]] = {"recap": Settings, "hcllm": HcllmSettings}


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """`{"graph": {"top_k": 5}}` as `{"graph.top_k": 5}`."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        flat.update(flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {prefix + key: value})
    return flat


def as_flat(settings: AnySettings) -> dict[str, Any]:
    return flatten(settings.model_dump(mode="json"))


def defaults_for(values: Mapping[str, Any]) -> AnySettings:
    """The default settings of the kind of model that `values` name."""
    kind = str(values.get("kind", "recap"))
    if kind not in _SCHEMAS:
        raise unknown_name("kind of model", kind, _SCHEMAS)
    return _SCHEMAS[kind]()


def updated(settings: KindSettings, changes: Mapping[str, Any]) -> KindSettings:
    """A copy of `settings` with `changes`, by dotted key, checked and applied."""
    known = as_flat(settings)
    tree = settings.model_dump(mode="json")
    for key, value in changes.items():
        if key not in known:
            raise RecapError(f"{unknown_name('setting', key, known)} `recap settings` lists them all.")
        *sections, name = key.split(".")
        branch = tree
        for section in sections:
            branch = branch[section]
        branch[name] = value
    try:
        return cast(KindSettings, settings.model_validate(tree))
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(map(str, fault["loc"]))
        key = next((name for name in changes if key.startswith(f"{name}.")), key)  # A union adds its member's name.
        given = f" cannot be {changes[key]!r}" if key in changes else ""
        raise RecapError(
            f"Setting{f' {key}' if key else 's'}{given}: {fault['msg'].removeprefix('Value error, ')}."
        ) from None


def at_operating_point(settings: KindSettings, point: str | None) -> KindSettings:
    if point is not None and not isinstance(settings, Settings):
        raise RecapError("HC-LLM has no Stage 1, and so no operating point. Leave the option out.")
    return settings if point is None else updated(settings, {"generation.operating_point": point})


def parse_overrides(overrides: Iterable[str]) -> dict[str, Any]:
    """Values stay text, for the schema to convert. `null` clears an optional setting."""
    optional = {key for schema in _SCHEMAS.values() for key, value in as_flat(schema()).items() if value is None}
    changes: dict[str, Any] = {}
    for override in overrides:
        key, equals, value = (part.strip() for part in override.partition("="))
        if not equals:
            raise RecapError(f"--set {override!r} has no value. Write KEY=VALUE, as in --set stage2.epochs=5.")
        changes[key] = None if key in optional and value.lower() in ("null", "none", "") else value
    return changes


def without_removed(values: Mapping[str, Any]) -> dict[str, Any]:
    """Stored models, and presets that `recap settings` printed, name every setting of their release."""
    return {key: value for key, value in values.items() if key not in _REMOVED}


def _preset_values(preset: str) -> dict[str, Any]:
    if preset.endswith(".toml"):
        path = Path(preset)
    elif preset in preset_names():
        path = PRESETS / f"{preset}.toml"
    else:
        raise unknown_name("preset", preset, preset_names())
    try:
        return without_removed(flatten(tomllib.loads(read_text(path))))
    except tomllib.TOMLDecodeError as error:
        raise RecapError(f"{path} is not valid TOML: {error}.") from None
    except RecursionError:
        raise RecapError(f"{path} is nested too deeply to be a preset. Check the path.") from None


def load_any_settings(preset: str | AnySettings, overrides: Iterable[str] = ()) -> AnySettings:
    """`preset` is a name, the path of a TOML file of the same form, or whole settings."""
    values = _preset_values(preset) if isinstance(preset, str) else {}
    defaults, changes = defaults_for(values) if isinstance(preset, str) else preset, parse_overrides(overrides)
    settings = updated(defaults, values | changes)
    before, after = as_flat(defaults) | values, as_flat(settings)
    idle = idle_settings(after)
    # A preset's own value is not at fault where an override switched its feature off.
    for key in [*changes, *(key for key in idle_settings(before) if key in values)]:
        if key in idle and after[key] != (before if key in changes else as_flat(defaults))[key]:
            raise RecapError(f"Setting {key} would do nothing here: it needs {idle[key]}. Leave it out, or set that.")
    return settings


def load_settings(preset: str | AnySettings, overrides: Iterable[str] = ()) -> Settings:
    """For what only RECAP can do."""
    settings = load_any_settings(preset, overrides)
    if not isinstance(settings, Settings):
        raise RecapError(
            f"The preset {preset} is HC-LLM's, which has no stages, observations or graph. Train it with `recap run`."
        )
    return settings
