"""`make install BUNDLE=DIR`, run by the Python of the new environment."""

import os
import shutil
import sys
from pathlib import Path

from recap.bundle.manifest import WEIGHTS, WHEELS, Manifest
from recap.bundle.requirements import EXTRA, run_pip
from recap.core.console import note
from recap.core.files import atomic_folder, remove, write_text
from recap.core.pretrained import COMMIT_FILE, installed_weights

# The Makefile installs from the folder that this file names, whenever it has to install again.
_ORIGIN = ".bundle"


def install(bundle: Path, checkout: Path) -> str:
    """Returns a summary."""
    manifest = Manifest.read(bundle)
    manifest.require_fit(bundle, checkout)
    note(f"Checking {len(manifest.files)} files")
    manifest.require_intact(bundle)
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
        folder = installed_weights() / model
        remove(folder)
        with atomic_folder(folder, marker="config.json") as scratch:
            write_text(scratch / COMMIT_FILE, f"{commit}\n")
            for path in map(Path, manifest.files):
                if path.parent == Path(WEIGHTS, model):
                    shutil.copyfile(bundle / path, scratch / path.name)
    return f"Installed from {bundle}, with {', '.join(manifest.models) or 'no pretrained weights'}."
