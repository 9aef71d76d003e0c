"""bundle.json: what a bundle holds, and which machines and checkouts it fits."""

import hashlib
import platform
import re
import sys
from collections.abc import Iterable
from dataclasses import asdict, dataclass, fields
from pathlib import Path, PurePosixPath

from recap.bundle.requirements import requirements_digest
from recap.core.errors import RecapError, some_of
from recap.core.files import damage_reported, read_versioned, write_versioned

FORMAT_VERSION = 1
MANIFEST, WHEELS, WEIGHTS = "bundle.json", "wheels", "weights"

_MANYLINUX = re.compile(r"manylinux_2_(\d+)_")
_READ_BY_PIP = (".whl", ".gz", ".zip", ".tar", ".tgz", ".bz2", ".xz", ".html")


def this_python() -> str:
    return f"{platform.python_implementation()} {sys.version_info.major}.{sys.version_info.minor}"


def this_platform() -> str:
    return f"{platform.system()} {platform.machine()}"


def _sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _glibc_needed(names: Iterable[str]) -> int:
    """The N of 2.N. A wheel may have several tags, of which any one will do."""
    return max((min(map(int, tags)) for name in names if (tags := _MANYLINUX.findall(name))), default=0)


@dataclass(frozen=True, kw_only=True)
class Manifest:
    python: str
    platform: str
    requirements: str  # Their digest.
    presets: list[str]
    models: dict[str, str]  # Each hub id's commit.
    files: dict[str, str]  # SHA-256, by path within the bundle.

    @classmethod
    def of(cls, bundle: Path, checkout: Path, *, presets: list[str], models: dict[str, str]) -> "Manifest":
        paths = sorted(path for path in bundle.rglob("*") if path.is_file())
        return cls(
            python=this_python(),
            platform=this_platform(),
            requirements=requirements_digest(checkout),
            presets=presets,
            models=models,
            files={path.relative_to(bundle).as_posix(): _sha256(path) for path in paths},
        )

    def write(self, bundle: Path) -> None:
        write_versioned(bundle / MANIFEST, asdict(self), version=FORMAT_VERSION)

    @classmethod
    def read(cls, bundle: Path) -> "Manifest":
        path = bundle / MANIFEST
        if not path.is_file():
            raise RecapError(
                f"There is no bundle in {bundle}: it has no {MANIFEST}. Give BUNDLE=, the folder that `make bundle` "
                "wrote. To install from the internet instead, delete .venv and leave BUNDLE out."
            )
        stored = read_versioned(path, version=FORMAT_VERSION)
        with damage_reported(path):
            manifest = cls(**{field.name: stored[field.name] for field in fields(cls)})
            for name in (*manifest.files.keys(), *manifest.models.keys()):
                if name.startswith("/") or ".." in PurePosixPath(name).parts or not PurePosixPath(name).parts:
                    raise ValueError(f"{name} lies outside the bundle")
        return manifest

    def require_fit(self, bundle: Path, checkout: Path) -> None:
        again = "run `make bundle` again"
        if self.platform != this_platform():
            raise RecapError(
                f"{bundle} was made for {self.platform}, and this machine is {this_platform()}. "
                f"On a connected {this_platform()} machine, {again}."
            )
        if self.python != this_python():
            raise RecapError(
                f"{bundle} was made for {self.python}, and {sys.executable} is {this_python()}. Delete any .venv and "
                f"add PYTHON=python{str(self.python).rpartition(' ')[2]}, or {again} under {this_python()}."
            )
        library, version = platform.libc_ver()
        needed = _glibc_needed(self.files)
        if library == "glibc" and int(version.split(".")[1]) < needed:
            raise RecapError(
                f"The wheels in {bundle} need glibc 2.{needed}, and this machine has {version}. "
                f"On a connected machine with the same operating system, {again}."
            )
        if self.requirements != requirements_digest(checkout):
            raise RecapError(
                f"{bundle} was made for other requirements than those of this checkout's setup.cfg and "
                f"constraints.txt. Use the same version of recap on both machines, or {again}."
            )

    def require_intact(self, bundle: Path) -> None:
        if missing := [name for name in self.files if not (bundle / name).is_file()]:
            raise RecapError(f"{bundle} lacks {some_of(missing)}. Copy the whole bundle again.")
        if damaged := [name for name, expected in self.files.items() if _sha256(bundle / name) != expected]:
            raise RecapError(
                f"{bundle} is damaged: the hash of {some_of(damaged)} is not that in {MANIFEST}. Copy it again."
            )
        # pip would choose among these too. Hidden files are what macOS leaves on a USB drive.
        present = (f"{WHEELS}/{path.name}" for path in (bundle / WHEELS).glob("[!.]*") if path.suffix in _READ_BY_PIP)
        if strays := sorted(name for name in present if name not in self.files):
            raise RecapError(f"{bundle} holds {some_of(strays)}, which {MANIFEST} does not list. Remove it.")
