"""RECAP's temporal_ids.json: each follow-up's prior, and optionally its progressions."""

from pathlib import Path

from recap.core.errors import RecapError
from recap.core.files import read_json
from recap.core.studies.observations import PROGRESSIONS, Progression, in_order
from recap.core.tabular.cells import json_fields, json_id, name_key

_SHAPE = '{"train": {"ID": {"object_id": "PRIOR ID", "predicate": ["Worse"]}}}'
_PROGRESSIONS = {
    **dict.fromkeys(("better", "improved", "improving"), Progression.BETTER),
    **dict.fromkeys(("worse", "worsened", "worsening"), Progression.WORSE),
    **dict.fromkeys(("nostatuschange", "nochange", "stable", "unchanged"), Progression.STABLE),
}

PriorLink = tuple[str, tuple[Progression, ...] | None]  # The prior's id, and the predicate if the entry has one.


def read_prior_file(path: Path) -> dict[str, PriorLink]:
    """The links by study id. A study's split is the annotation's, whichever this file lists it under."""
    content = read_json(path)
    if not isinstance(content, dict) or not all(isinstance(entries, dict) for entries in content.values()):
        raise RecapError(f"{path} is not a file of priors. It should look like {_SHAPE}.")
    links: dict[str, PriorLink] = {}
    for entries in content.values():
        for key, entry in entries.items():
            study_id, link = json_id(key), _link(path, key, entry)
            if links.setdefault(study_id, link) != link:
                raise RecapError(f"{path} has two different entries for {study_id}. Keep one.")
    return links


def _link(path: Path, study_id: str, entry: object) -> PriorLink:
    fields = json_fields(entry)
    prior_id = json_id(fields.get("objectid"))
    if not prior_id:
        raise RecapError(f"{path}: the entry for {study_id} has no object_id. The file should look like {_SHAPE}.")
    predicate = fields.get("predicate")
    if predicate is None:
        return prior_id, None
    names = predicate if isinstance(predicate, list) else [predicate]
    if unknown := [name for name in names if name_key(str(name)) not in _PROGRESSIONS]:
        raise RecapError(
            f"{path}: the entry for {study_id} has the predicate {unknown[0]!r}. Use {', '.join(PROGRESSIONS)}."
        )
    return prior_id, in_order(_PROGRESSIONS[name_key(name)] for name in names)
