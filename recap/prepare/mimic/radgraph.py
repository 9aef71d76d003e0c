"""Spatial entities from RadGraph's annotations of MIMIC-CXR (RECAP, Section 2.2)."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from recap.core.console import progress, warn
from recap.core.errors import RecapError, some_of
from recap.core.studies.study import Study
from recap.prepare.mimic.discovery import find_files
from recap.prepare.mimic.streams import json_entries

FILE_NAME = "MIMIC-CXR_graphs.json"
WHERE = f"{FILE_NAME} of the PhysioNet project RadGraph (physionet.org/content/radgraph)"

# The authors keep pairs seen over 50 times. Below about MIMIC-CXR's training set, the count shrinks in proportion.
_PAIR_COUNT, _AT_REPORTS = 50, 150_000
_RELATIONS = ("modify", "located_at")
_REPORT_KEY = re.compile(r"(?:.*[/\\])?s?(\d+)(?:\.txt)?")
_STUDY_FOLDER = re.compile(r"[/\\]s(\d+)[/\\][^/\\]+$")


def find_radgraph(path: Path) -> Path:
    """`path` is the file, or a download that holds it."""
    if found := find_files(path, FILE_NAME):
        return found[0]
    raise RecapError(f"RadGraph's annotations are not at {path}. Name {WHERE}.")


def read_spatial_entities(path: Path, training_studies: Sequence[Study]) -> tuple[str, ...]:
    """The single words that a frequent `modify` or `located_at` relation joins, in these studies' reports alone."""
    path = find_radgraph(path)
    unread = set(map(_study_id, training_studies))
    total = len(unread)
    pairs: Counter[tuple[str, str]] = Counter()
    damaged = []
    with progress("Reading RadGraph", total) as advance:
        for key, annotation in json_entries(path):
            if (named := _REPORT_KEY.fullmatch(key)) and named[1] in unread:
                unread.remove(named[1])
                advance()
                try:
                    pairs.update(list(_pairs(annotation)))
                except (KeyError, TypeError, ValueError, AttributeError):
                    damaged.append(key)
    reports = total - len(unread) - len(damaged)
    if not reports:
        raise RecapError(f"{path} has entities for none of the {total:,} training studies. Name {WHERE}.")
    if damaged:
        warn(f"{path}: left out {len(damaged):,} reports whose entities are damaged: {some_of(damaged, 3)}.")
    if reports < 0.9 * total:
        warn(f"{path} covers only {reports:,} of the {total:,} training studies.")
    rare = _PAIR_COUNT * min(reports, _AT_REPORTS) // _AT_REPORTS
    if words := {word for pair, count in pairs.items() if count > rare for word in pair}:
        return tuple(sorted(words))
    raise RecapError(f"{path} has no pair of single words with a modify or located_at relation. Name {WHERE}.")


def _study_id(study: Study) -> str:
    folder = _STUDY_FOLDER.search(study.image)
    return folder[1] if folder else study.extra.get("study_id", study.id).removeprefix("s")


def _pairs(annotation: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Labels are not read, so either spelling serves. Of two labellers, the first counts."""
    entities = (annotation.get("labeler_1") or annotation.get("0") or annotation)["entities"]
    for entity in entities.values():
        for relation, target in entity["relations"]:
            if relation in _RELATIONS and str(target) in entities:
                pair = entity["tokens"].lower().strip(), entities[str(target)]["tokens"].lower().strip()
                if all(len(word.split()) == 1 for word in pair):
                    yield pair
