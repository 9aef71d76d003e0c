"""The steps of `make bundle` and `make install BUNDLE=DIR`."""

import argparse
from pathlib import Path

from recap.bundle.gathering import gather
from recap.bundle.installing import install
from recap.bundle.manifest import Manifest
from recap.core.console import run_command


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m recap.bundle", description=__doc__)
    parser.add_argument("step", choices=("gather", "check", "install"))
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--preset", action="append", default=[])
    parser.add_argument("--set", action="append", default=[], dest="overrides", metavar="KEY=VALUE")
    parser.add_argument("--overwrite", action="store_true", help="Replace files that recap did not write.")
    arguments = parser.parse_args()
    bundle, checkout = arguments.bundle, Path.cwd()
    if arguments.step == "gather":
        print(gather(bundle, checkout, arguments.preset, arguments.overrides, overwrite=arguments.overwrite))
    elif arguments.step == "check":
        Manifest.read(bundle).require_fit(bundle, checkout)
    else:
        print(install(bundle, checkout, overwrite=arguments.overwrite))


if __name__ == "__main__":
    run_command(main)
