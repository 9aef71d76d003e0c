"""The counts that papers give for a data set."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files

from recap.core.studies.corpus import Corpus

# R2Gen's layout holds any data set, so its ids must tell which.
_R2GEN_IDS = {"iu-xray": re.compile(r"CXR\d+_.*IM-\d+.*"), "mimic-cxr": re.compile(r"[0-9a-f]{8}(-[0-9a-f]{8}){4}")}
_DATA_SETS = {"openi": "iu-xray", "iu-kaggle": "iu-xray"}


@dataclass(frozen=True)
class Published:
    """A paper's counts for one data set."""

    source: str
    counts: Mapping[str, Sequence[int]]  # Train, val and test, by the name of the row.


def published_for(corpus: Corpus) -> Published | None:
    name = _DATA_SETS.get(corpus.provenance.format, corpus.provenance.format)
    if name == "r2gen":
        matches = (key for key, ids in _R2GEN_IDS.items() if all(ids.fullmatch(study.id) for study in corpus.studies))
        name = next(matches, name)
    entry = tomllib.loads(files(__package__).joinpath("published.toml").read_text(encoding="utf-8")).get(name)
    return Published(**entry) if entry else None
