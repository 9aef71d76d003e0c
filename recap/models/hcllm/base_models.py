"""The pretrained models that HC-LLM stands on. A saved model holds their names and revisions, and not their weights."""

import hashlib
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from recap.core.errors import RecapError
from recap.core.files import damage_reported, digest, make_folder, read_versioned, user_cache, write_versioned
from recap.core.pretrained import HUB_PREFIX, WEIGHT_FILES, hub_id, missing_folder, pretrained_model

FORMAT_VERSION = 1
BASE_MODELS_FILE = "base_models.json"

_SAMPLE_BYTES = 2**20
_FINGERPRINT = re.compile(r"[0-9a-f]{16}")  # A commit has 40 digits.


@dataclass(frozen=True)
class PinnedModel:
    """A pretrained model, pinned to one version of its weights."""

    name: str  # A hub id, or ./ and a folder's own name.
    revision: str  # The hub's commit, or a fingerprint of the folder's weights.


def _fingerprint(folder: Path) -> str:
    """Of the start, middle and end of each file of weights. Reading all of a 7B model would take a minute."""
    samples = []
    for path in sorted(path for pattern in WEIGHT_FILES for path in folder.glob(pattern)):
        size = path.stat().st_size
        with path.open("rb") as file:
            for start in (0, size // 2, max(0, size - _SAMPLE_BYTES)):
                file.seek(start)
                samples.append(hashlib.sha256(file.read(_SAMPLE_BYTES)).hexdigest())
    return digest(samples)


def _link_to(fingerprint: str) -> Path:
    """Where this machine notes a folder's place. A model may be published, and so does not hold it."""
    return user_cache() / "base-models" / fingerprint


def _in_folder(folder: Path) -> PinnedModel:
    found = PinnedModel(f"./{folder.resolve().name}", _fingerprint(folder))
    link = _link_to(found.revision)
    with suppress(OSError):  # Without the link there are other places to look.
        make_folder(link.parent)
        link.unlink(missing_ok=True)
        link.symlink_to(folder.resolve())
    return found


def fetch_pinned(pinned: PinnedModel, *, model: Path, stated: str) -> Path:
    """The folder of exactly that base model, for the saved `model`, whose settings call it `stated`."""
    if not _FINGERPRINT.fullmatch(pinned.revision):
        return fetch(f"{HUB_PREFIX}{pinned.name}", pinned.revision)[1]
    named = Path(pinned.name).expanduser()
    places = (named, model.resolve().parent / named, Path(stated).expanduser(), _link_to(pinned.revision))
    folders = [place for place in places if place.is_dir()]
    for folder in folders:
        if _fingerprint(folder) == pinned.revision:
            return folder.resolve()
    if folders:
        raise RecapError(
            f"The weights in {folders[0].resolve()} are not those that this model was trained with. Restore them."
        )
    raise RecapError(
        f"The base model's folder {pinned.name} was not found. If it has moved, put it beside {model}, or correct its "
        f"name in {model / BASE_MODELS_FILE}."
    )


def fetch(name: str, revision: str | None = None) -> tuple[PinnedModel, Path]:
    """The model, and a folder that holds it. Without the hub's `revision`, the latest."""
    path = Path(name).expanduser()
    if name and path.is_dir():
        return _in_folder(path), path
    if (repository := hub_id(name)) is None:
        raise missing_folder(str(path))
    snapshot = pretrained_model(repository, revision)
    return PinnedModel(repository, snapshot.commit), snapshot.folder


def write_base_models(folder: Path, models: Mapping[str, PinnedModel]) -> None:
    content = {role: asdict(model) for role, model in models.items()}
    write_versioned(folder / BASE_MODELS_FILE, content, version=FORMAT_VERSION)


def read_base_model(folder: Path, role: str) -> PinnedModel:
    stored = read_versioned(folder / BASE_MODELS_FILE, version=FORMAT_VERSION)
    with damage_reported(folder / BASE_MODELS_FILE):
        return PinnedModel(str(stored[role]["name"]), str(stored[role]["revision"]))
