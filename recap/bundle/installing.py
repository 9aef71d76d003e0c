"""`make install BUNDLE=DIR`, run by the Python of the new environment."""

import os
import shutil
import sys
from pathlib import Path

from recap.bundle.manifest import WEIGHTS, WHEELS, Manifest
from recap.bundle.requirements import EXTRA, run_pip
from recap.core.console import note
from recap.core.files import write_text
from recap.core.outputs import FOLDER_RECORD, Output
from recap.core.pretrained import COMMIT_FILE, installed_weights

# The Makefile installs from the folder that this file names, whenever it has to install again.
_ORIGIN = ".bundle"


def install(bundle: Path, checkout: Path, *, overwrite: bool = False) -> str:
    """Returns a summary."""
    manifest = Manifest.read(bundle)
    manifest.require_fit(bundle, checkout)
    note(f"Checking {len(manifest.files)} files")
    manifest.require_intact(bundle)
    outputs = {model: _weights_output(model, overwrite) for model in manifest.models}
    for output in outputs.values():
        output.check()
    write_text(Path(sys.prefix) / _ORIGIN, f"{bundle.resolve()}\n")

    # Even with --no-index, pip would visit the links that its configuration names.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PIP_")}
    links = (bundle / WHEELS).resolve().as_uri()
    run_pip(
        *("install", "--no-index", "--no-cache-dir", "--find-links", links, "--editable", f".[{EXTRA}]"),
        checkout=checkout,
        failure=f"pip could not install from {bundle}; its message is above. Check the disk space.",
        environment=environment | {"PIP_CONFIG_FILE": os.devnull},
    )
    for model, commit in manifest.models.items():
        with outputs[model].folder() as scratch:
            write_text(scratch / COMMIT_FILE, f"{commit}\n")
            for path in map(Path, manifest.files):
                if path.parent == Path(WEIGHTS, model):
                    shutil.copyfile(bundle / path, scratch / path.name)
        _share(outputs[model].path)
    return f"Installed from {bundle}, with {', '.join(manifest.models) or 'no pretrained weights'}."


def _weights_output(model: str, overwrite: bool) -> Output:
    """Weights that a user copied there are kept. The first release left no record of its own but their commit."""
    folder = installed_weights() / model
    is_unrecorded = (folder / COMMIT_FILE).is_file() and not (folder / FOLDER_RECORD).exists()
    return Output(folder, f"weights of {model}", overwrite or is_unrecorded)


def _share(folder: Path) -> None:
    """Published weights are, like packages, for everyone who may use the environment."""
    environment = Path(sys.prefix)
    readers = environment.stat().st_mode & 0o055
    for path in (*folder.iterdir(), folder, *(parent for parent in folder.parents if environment in parent.parents)):
        path.chmod(path.stat().st_mode | (readers if path.is_dir() else readers & 0o044))
