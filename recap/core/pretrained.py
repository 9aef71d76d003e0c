"""Where pretrained weights come from: a folder, an installed bundle, the Hugging Face Hub, or the hub's cache."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from recap.core.errors import RecapError

COMMIT_FILE = "commit"  # Beside weights that a bundle installed.
HUB_PREFIX = "hf://"
CONFIG_FILE = "config.json"
SMALL_FILES = ("*.json", "*.txt", "*.model")  # Configurations and tokenizers.
WEIGHT_FILES = ("*.safetensors", "pytorch_model*.bin")  # The second only where the first is absent.
OTHER_LAYOUTS = ("*/*", "consolidated*")  # The same weights again, for other libraries.

_HUB_ID = re.compile(r"(?:\w[\w.-]*/)?\w[\w.-]*")
# Any other OWNER/NAME may be a path seen from the wrong directory, and anyone can take that name on the hub.
_PUBLISHERS = ("facebook", "google", "google-bert", "huggingfacetb", "meta-llama", "microsoft", "openai")
_ANY_COMMIT = "main"  # Of files that were copied by hand.


@dataclass(frozen=True)
class Snapshot:
    """A hub model's files on this machine, and the commit that they are of."""

    folder: Path
    commit: str


def strip_hub_prefix(name: str) -> str | None:
    """What follows hf://, or the hf:/ that a Path makes of it. None without that prefix."""
    prefixed = re.fullmatch(r"hf://?(\w.*)", name)
    return prefixed and prefixed[1]


def hub_id(name: str) -> str | None:
    """The id that `name` stands for, unless it may be a path. Nothing else is ever sent to the hub."""
    explicit = strip_hub_prefix(name)
    if not _HUB_ID.fullmatch(explicit or name) or Path(name).is_dir():
        return None
    is_known = name.rpartition("/")[0].lower() in _PUBLISHERS or (installed_weights() / name / CONFIG_FILE).is_file()
    return explicit or (name if is_known else None)


def missing_folder(name: str) -> RecapError:
    return RecapError(
        f"The folder {name} does not exist. Check the path. A model on the hub is written {HUB_PREFIX}OWNER/NAME."
    )


def installed_weights() -> Path:
    """Holds OWNER/NAME folders. It lies in the Python environment, so that no variable need name it."""
    return Path(sys.prefix) / "share" / "recap" / "weights"


def locate_pretrained(name: str) -> str:
    """The folder to give to transformers' `from_pretrained`."""
    if Path(name).is_dir():
        return name
    if (repository := hub_id(name)) is None:
        raise missing_folder(name)
    return str(pretrained_model(repository).folder)


def pretrained_model(repository: str, revision: str | None = None) -> Snapshot:
    """The weights that a bundle installed, or else the hub's. Without a `revision`, the latest."""
    installed = installed_weights() / repository
    if (installed / CONFIG_FILE).is_file():
        commit = (installed / COMMIT_FILE).read_text().strip() if (installed / COMMIT_FILE).is_file() else _ANY_COMMIT
        if revision in (None, _ANY_COMMIT) or commit in (revision, _ANY_COMMIT):
            return Snapshot(installed, revision or commit)
    version = f" at revision {revision}" if revision else ""
    problem = f"The pretrained weights {repository}{version} are not on this machine, and the hub did not serve them"
    cure = (
        "Check the name, the connection and the disk. Without internet, copy the .json and .safetensors files of "
        f"https://huggingface.co/{repository} into {installed}, or run `make bundle PRESET=NAME BUNDLE=DIR` on a "
        "connected machine and `make install BUNDLE=DIR` here (docs/offline.md)."
    )
    for weights in WEIGHT_FILES:
        files = (CONFIG_FILE, *SMALL_FILES, weights)
        folder = download(repository, files, ignore=OTHER_LAYOUTS, revision=revision, problem=problem, cure=cure)
        if any(folder.glob(weights)):
            return Snapshot(folder, revision or folder.name)
    raise RecapError(f"{problem}. {cure}")


def pretrained_file(repository: str, name: str, *, cure: str) -> Path:
    """One file. A copy that was fetched before is used as it is, so results stay the same and need no network."""
    from huggingface_hub import try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(repository, name), str):
        return Path(cached)
    return download(repository, [name], problem=f"{name} of {repository} cannot be fetched", cure=f"{cure}.") / name


def download(
    repository: str,
    files: Sequence[str],
    *,
    ignore: Sequence[str] = (),
    revision: str | None = None,
    problem: str,
    cure: str,
) -> Path:
    """The folder in the hub's cache that holds these files. Offline, huggingface_hub judges whether it is complete.

    Args:
        repository: OWNER/NAME.
        files: Glob patterns. The first is one file's name; of a repository without that file nothing is fetched.
        ignore: Glob patterns to leave out.
        revision: A branch, tag or commit.
        problem: The start of the message if this fails.
        cure: Its end.
    """
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import GatedRepoError

    refusal = None
    try:  # The hub's errors share no base class with those of its HTTP client.
        revision = _commit(repository, files[0], revision)
    except Exception as error:
        refusal = error
    try:
        folder = snapshot_download(
            repository,
            revision=revision,
            allow_patterns=list(files),
            ignore_patterns=list(ignore),
            local_files_only=refusal is not None,
        )
        Path(folder, files[0]).stat()  # A cache that was filled file by file has no listing to be judged by.
    except Exception as error:
        if isinstance(cause := refusal or error, GatedRepoError):
            raise RecapError(
                f"{repository} is a gated model. Request access at https://huggingface.co/{repository}, then run "
                "`hf auth login`."
            ) from None
        raise RecapError(f"{problem} ({type(cause).__name__}). {cure}") from None
    return Path(folder)


@cache
def _commit(repository: str, name: str, revision: str | None) -> str:
    """The commit from which the file `name` is served. A mirror's API may name another, which it does not hold."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url

    # One request with a time limit. Without a network, a download would retry for long.
    get_hf_file_metadata(hf_hub_url(repository, name, revision=revision))
    return Path(hf_hub_download(repository, name, revision=revision)).parent.name


@contextmanager
def quiet() -> Iterator[None]:
    """transformers' bars and load reports would bury our own messages."""
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
