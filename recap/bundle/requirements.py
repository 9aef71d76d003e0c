"""What `make install` installs, and pip."""

import configparser
import subprocess
import sys
import tomllib
from collections.abc import Mapping
from pathlib import Path

from recap.core.errors import RecapError
from recap.core.files import digest, read_text

EXTRA = "dev"
CONSTRAINTS = "constraints.txt"


def _entries(text: str) -> list[str]:
    return [entry for line in text.splitlines() if (entry := line.partition("#")[0].strip())]


def requirements(checkout: Path) -> list[str]:
    """With those that pip needs to build the project itself."""
    setup = configparser.ConfigParser()
    setup.read_string(read_text(checkout / "setup.cfg"))
    building = tomllib.loads(read_text(checkout / "pyproject.toml"))["build-system"]["requires"]
    listed = (setup["options"]["install_requires"], setup["options.extras_require"][EXTRA])
    return sorted({*building, *_entries("\n".join(listed))})


def requirements_digest(checkout: Path) -> str:
    """Changes only if other wheels may be needed."""
    return digest([requirements(checkout), sorted(_entries(read_text(checkout / CONSTRAINTS)))])


def run_pip(*arguments: str, checkout: Path, failure: str, environment: Mapping[str, str] | None = None) -> None:
    command = [sys.executable, "-m", "pip", *arguments, "--constraint", CONSTRAINTS, "--disable-pip-version-check"]
    if subprocess.run(command, cwd=checkout, env=environment, stdout=sys.stderr, check=False).returncode:
        raise RecapError(failure)
