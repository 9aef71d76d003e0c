"""`make bundle` and `make install BUNDLE=DIR`: wheels and pretrained weights for a machine without internet.

It runs in a checkout. Installing comes before any package is there, and so uses the standard library alone.
"""

import argparse
import hashlib
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from recap.core import pretrained
from recap.core.console import run_command, warn
from recap.core.errors import RecapError
from recap.core.files import damage_reported, digest_file, read_versioned, write_text, write_versioned
from recap.core.outputs import FOLDER_RECORD, Output

FORMAT_VERSION = 2
MANIFEST, REQUIREMENTS, WHEELS, WEIGHTS = "bundle.json", "requirements.txt", "wheels", "weights"

_CONSTRAINTS = ("--constraint", "constraints.txt")
_PROJECT = ".[dev]"
_PYTHON = f"python{sys.version_info.major}.{sys.version_info.minor}"
_MACHINE = f"{_PYTHON} on {platform.system()} {platform.machine()}"
# With the terms of use, and with no pickle and no code.
_MODEL_FILES = (pretrained.CONFIG_FILE, *pretrained.SMALL_FILES, "*.safetensors", "*.jinja", "*.md", "LICENSE")
_ORIGIN = ".bundle"  # The Makefile installs from the folder that this file names, whenever it has to install again.


def gather(bundle: Path, presets: Sequence[str], overrides: Sequence[str], *, overwrite: bool = False) -> str:
    """Write the bundle, on the connected machine, and return a summary."""
    names = _hub_ids(presets, overrides)
    with Output(bundle, "bundle", overwrite).folder() as scratch:
        models = {name: _gather_model(name, scratch / WEIGHTS / name) for name in names}
        # Unlike `pip download`, this builds what comes as source, so the other machine needs no compiler.
        _pip(
            *("wheel", "--wheel-dir", scratch / WHEELS, *_CONSTRAINTS, "setuptools>=70.1", _PROJECT),
            failure="pip could not gather the wheels; its message is above. Check the connection and the disk space.",
        )
        for own in scratch.glob(f"{WHEELS}/recap_cxr-*"):  # The checkout itself is installed.
            own.unlink()
        wheels = [f"./{WHEELS}/{path.name} --hash=sha256:{_sha256(path)}\n" for path in scratch.glob(f"{WHEELS}/*")]
        write_text(scratch / REQUIREMENTS, "".join(sorted(wheels)))
        write_versioned(scratch / MANIFEST, {"machine": _MACHINE, "models": models}, version=FORMAT_VERSION)
        size = sum(path.stat().st_size for path in scratch.rglob("*"))
    return (
        f"{bundle}: {len(wheels)} wheels for {_MACHINE}, and {', '.join(models) or 'no pretrained weights'}; "
        f"{size / 1e6:,.0f} MB.\n"
        "Copy it and this checkout to the other machine, and run `make install BUNDLE=DIR` there."
    )


def _hub_ids(presets: Sequence[str], overrides: Sequence[str]) -> list[str]:
    from recap.core.extensions import is_extension
    from recap.core.settings.loading import load_any_settings
    from recap.core.settings.schema import SCRATCH

    chosen = [load_any_settings(preset, overrides) for preset in presets]
    names = {
        getattr(each, part).name for each in chosen for part in ("encoder", "language_model") if hasattr(each, part)
    }
    ids = {name: pretrained.hub_id(name) for name in sorted(names) if name != SCRATCH and not is_extension(name)}
    for folder in (name for name in ids if ids[name] is None):
        warn(f"{folder} is not in the bundle. Copy that folder too; a model on the hub is hf://OWNER/NAME.")
    if any(settings.labeller.lower().startswith("chexbert") for settings in chosen):
        warn("CheXbert is not in the bundle. Copy its files too, and name them as chexbert:PATH (docs/labellers.md).")
    return sorted(set(filter(None, ids.values())))


def _gather_model(name: str, folder: Path) -> dict[str, object]:
    """Return its entry in the manifest."""
    problem, cure = f"{name} cannot be fetched from the hub", "Check the name and the connection."
    snapshot = pretrained.download(name, _MODEL_FILES, ignore=pretrained.OTHER_LAYOUTS, problem=problem, cure=cure)
    if not any(snapshot.glob("*.safetensors")):
        raise RecapError(
            f"{name} has no .safetensors weights, and a bundle holds no pickle. Convert it with transformers' "
            "save_pretrained, copy that folder yourself, and name it in the settings."
        )
    folder.mkdir(parents=True)
    paths = sorted({path for pattern in _MODEL_FILES for path in snapshot.glob(pattern)})
    copies = [shutil.copyfile(path, folder / path.name) for path in paths]
    return {"commit": snapshot.name, "files": {path.name: digest_file(path) for path in copies}}


def install(bundle: Path, *, overwrite: bool = False) -> str:
    """Install from the bundle alone into the environment of this Python, and return a summary."""
    models = _checked_models(bundle)
    outputs = {}
    for name in models:
        folder = pretrained.installed_weights() / name
        # Weights that a user copied there are kept. The first release left no record of its own but their commit.
        is_unrecorded = (folder / pretrained.COMMIT_FILE).is_file() and not (folder / FOLDER_RECORD).exists()
        outputs[name] = Output(folder, f"weights of {name}", overwrite or is_unrecorded)
        outputs[name].check()
    write_text(Path(sys.prefix) / _ORIGIN, f"{bundle.resolve()}\n")
    _pip(
        *("install", "--no-index", "--no-deps", "--require-hashes", "--requirement", REQUIREMENTS),
        folder=bundle,
        failure=f"pip could not install from {bundle}; its message is above. If a wheel is missing or has another "
        "hash, copy the bundle again. If it is not supported, run `make bundle` on the same operating system.",
    )
    _pip(
        *("install", "--no-index", "--no-build-isolation", *_CONSTRAINTS, "--editable", _PROJECT),
        failure=f"pip could not install this checkout; its message is above. If {bundle} was made for other "
        "requirements, use the same version of recap on both machines, or run `make bundle` again.",
    )
    for name, (commit, files) in models.items():
        with outputs[name].folder() as scratch:
            write_text(scratch / pretrained.COMMIT_FILE, f"{commit}\n")
            for path in files:
                shutil.copyfile(path, scratch / path.name)
        _make_readable(outputs[name].path)
    return f"Installed from {bundle}, with {', '.join(models) or 'no pretrained weights'}."


def _checked_models(bundle: Path) -> dict[str, tuple[str, list[Path]]]:
    """Each model's commit and files, if the bundle is for this machine and they are intact. pip checks the wheels."""
    if not (bundle / MANIFEST).is_file():
        raise RecapError(
            f"There is no bundle in {bundle}: it has no {MANIFEST}. Give BUNDLE=, the folder that `make bundle` "
            "wrote. To install from the internet instead, delete .venv and leave BUNDLE out."
        )
    manifest = read_versioned(bundle / MANIFEST, version=FORMAT_VERSION)
    if manifest["format_version"] < FORMAT_VERSION:
        raise RecapError(f"{bundle} was made for an earlier recap, with other requirements. Run `make bundle` again.")
    models = {}
    with damage_reported(bundle / MANIFEST):
        if (machine := manifest["machine"]) != _MACHINE:
            raise RecapError(
                f"{bundle} was made for {machine}, and this is {_MACHINE}. For another Python, delete .venv and add "
                f"PYTHON={machine.split()[0]}; or run `make bundle` again with {_MACHINE}."
            )
        for name, model in manifest["models"].items():
            if pretrained.hub_id(f"{pretrained.HUB_PREFIX}{name}") is None:
                raise ValueError(f"{name} lies outside the bundle")
            files = {bundle / WEIGHTS / name / Path(file).name: digest for file, digest in model["files"].items()}
            for path, digest in files.items():
                if not path.is_file() or digest_file(path) != digest:
                    raise RecapError(
                        f"{path} is missing, or its hash is not that in {MANIFEST}. Copy the bundle again."
                    )
            models[name] = model["commit"], list(files)
    return models


def _make_readable(folder: Path) -> None:
    """Published weights are, like packages, for everyone who may use the environment."""
    environment = Path(sys.prefix)
    readers = environment.stat().st_mode & 0o055
    for path in (*folder.iterdir(), folder, *(parent for parent in folder.parents if environment in parent.parents)):
        path.chmod(path.stat().st_mode | (readers if path.is_dir() else readers & 0o044))


def _sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _pip(*arguments: str | Path, failure: str, folder: Path | None = None) -> None:
    environment = None
    if "--no-index" in arguments:  # Even then, pip would visit the links that its configuration names.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PIP_")}
        environment["PIP_CONFIG_FILE"] = os.devnull
    command = [sys.executable, "-m", "pip", *arguments, "--disable-pip-version-check"]
    if subprocess.run(command, cwd=folder, env=environment, stdout=sys.stderr, check=False).returncode:
        raise RecapError(failure)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m recap.bundle", description=__doc__)
    parser.add_argument("step", choices=("gather", "install"))
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--preset", action="append", default=[])
    parser.add_argument("--set", action="append", default=[], dest="overrides", metavar="KEY=VALUE")
    parser.add_argument("--overwrite", action="store_true", help="Replace files that recap did not write.")
    arguments = parser.parse_args()
    if arguments.step == "gather":
        print(gather(arguments.bundle, arguments.preset, arguments.overrides, overwrite=arguments.overwrite))
    else:
        print(install(arguments.bundle, overwrite=arguments.overwrite))


if __name__ == "__main__":
    run_command(main)
