"""The checksums of a saved model or Stage 1, so that a damaged or mixed copy never drafts."""

import re
import shutil
from contextlib import suppress
from pathlib import Path

from recap.core.errors import RecapError, some_of
from recap.core.files import damage_reported, digest_file, files_under, make_folder, read_versioned, write_versioned

FORMAT_VERSION = 1
CHECKSUMS_FILE = "checksums.json"
# What training wrote. The settings, the card and the names of base models are the user's to edit.
_TRAINED = re.compile(
    r"(stage[12]/)?(encoder/)?"
    r"((model|heads|network|trained)[\w-]*\.safetensors(\.index\.json)?"
    r"|(config|normalisation|thresholds|vocabulary|graph|training|fingerprints)\.json)"
)
_EDITABLE = ("settings.json", "README.md", "base_models.json", CHECKSUMS_FILE)
_CURE = "Copy the whole folder again."


def _stored(folder: Path) -> dict[str, str] | None:
    if not (path := folder / CHECKSUMS_FILE).is_file():
        return None
    with damage_reported(path):
        return dict(read_versioned(path, version=FORMAT_VERSION)["files"])


def trained_files(folder: Path) -> dict[str, Path]:
    """By relative name, and without what the user keeps in the folder."""
    listed = None
    with suppress(RecapError):  # `verify` reports that.
        listed = _stored(folder)
    found = files_under(folder).items()
    return {name: path for name, path in found if (_TRAINED.fullmatch(name) if listed is None else name in listed)}


def saved_files(folder: Path) -> list[str]:
    """All that saving wrote."""
    return [*trained_files(folder), *(name for name in _EDITABLE if (folder / name).is_file())]


def copy_saved(source: Path, folder: Path) -> None:
    """Only a sound copy is passed on, and none of the user's files."""
    verify(source)
    for name in saved_files(source):
        make_folder((folder / name).parent)
        shutil.copyfile(source / name, folder / name)


def write_checksums(folder: Path) -> None:
    """`folder` was just written, and holds nothing else."""
    files = {name: digest_file(path) for name, path in files_under(folder).items() if name not in _EDITABLE}
    write_versioned(folder / CHECKSUMS_FILE, {"files": files}, version=FORMAT_VERSION)


def verify(folder: Path) -> None:
    present, listed = trained_files(folder), _stored(folder)
    if listed is None:
        damaged = [path for path in present.values() if path.suffix == ".safetensors" and _ends_in_zeros(path)]
    elif missing := [folder / name for name in listed if name not in present]:
        raise RecapError(f"{some_of(missing)} does not exist. {_CURE}")
    else:
        damaged = [path for name, path in present.items() if digest_file(path) != listed[name]]
    if damaged:
        raise RecapError(f"{some_of(damaged)} is damaged or was changed: it is not what training wrote. {_CURE}")


def _ends_in_zeros(path: Path) -> bool:
    """The first release wrote no checksums. An interrupted copy ends in zeros; none of that release's networks does."""
    size = path.stat().st_size
    with path.open("rb") as file:
        file.seek(max(0, size - min(size // 10, 2**20)))
        return not any(file.read())
