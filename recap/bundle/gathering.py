"""`make bundle`, on the connected machine."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from recap.bundle.manifest import WEIGHTS, WHEELS, Manifest
from recap.bundle.requirements import requirements, run_pip
from recap.core.console import note, warn
from recap.core.errors import RecapError
from recap.core.outputs import Output
from recap.core.pretrained import HUB_PREFIX, hub_id, pretrained_names

# Weights, configurations, tokenizers and the terms of use. No pickle and no code.
_MODEL_FILES = ("*.safetensors", "*.json", "*.txt", "*.model", "*.jinja", "*.md", "LICENSE")


def gather(
    bundle: Path, checkout: Path, presets: Sequence[str], overrides: Sequence[str], *, overwrite: bool = False
) -> str:
    """Returns a summary."""
    names = _hub_ids(presets, overrides)
    with Output(bundle, "bundle", overwrite).folder() as scratch:
        models = {name: _fetch_model(name, scratch / WEIGHTS / name) for name in names}
        # Unlike `pip download`, this builds what comes as source, so the other machine needs no compiler.
        run_pip(
            *("wheel", "--wheel-dir", str(scratch / WHEELS), *requirements(checkout)),
            checkout=checkout,
            failure="pip could not gather the wheels; its message is above. Check the connection and the disk space.",
        )
        manifest = Manifest.of(scratch, checkout, presets=[Path(preset).name for preset in presets], models=models)
        manifest.write(scratch)
    wheels = sum(name.startswith(WHEELS) for name in manifest.files)
    size = sum((bundle / name).stat().st_size for name in manifest.files)
    return (
        f"{bundle}: {wheels} wheels for {manifest.python} on {manifest.platform}, and "
        f"{', '.join(models) or 'no pretrained weights'}; {size / 1e6:,.0f} MB.\n"
        "Copy it and this checkout to the other machine, and run `make install BUNDLE=DIR` there."
    )


def _hub_ids(presets: Sequence[str], overrides: Sequence[str]) -> list[str]:
    from recap.core.settings.loading import load_any_settings

    chosen = [load_any_settings(preset, overrides) for preset in presets]
    names = sorted({name for settings in chosen for name in pretrained_names(settings)})
    for name in names:
        if hub_id(name) is None:
            warn(f"{name} is not in the bundle. Copy that folder too; a model on the hub is {HUB_PREFIX}OWNER/NAME.")
    if any(settings.labeller.lower().startswith("chexbert") for settings in chosen):
        warn("CheXbert is not in the bundle. Copy its files too, and name them as chexbert:PATH (docs/labellers.md).")
    return sorted(set(filter(None, map(hub_id, names))))


def _fetch_model(name: str, folder: Path) -> str:
    """Returns its commit."""
    from huggingface_hub import snapshot_download

    note(f"Fetching {name}")
    try:
        snapshot = Path(snapshot_download(name, allow_patterns=list(_MODEL_FILES), ignore_patterns=["*/*"]))
    except Exception as error:  # The hub's errors share no base class with those of its HTTP client.
        raise RecapError(
            f"{name} cannot be fetched from the hub ({type(error).__name__}). Check the name and the connection; "
            "a gated model needs `hf auth login`."
        ) from None
    if not any(snapshot.glob("*.safetensors")):
        raise RecapError(
            f"{name} has no .safetensors weights, and a bundle holds no pickle. Convert it with transformers' "
            "save_pretrained, copy that folder yourself, and name it in the settings."
        )
    folder.mkdir(parents=True)
    for path in {path for pattern in _MODEL_FILES for path in snapshot.glob(pattern)}:
        shutil.copyfile(path, folder / path.name)
    return snapshot.name
