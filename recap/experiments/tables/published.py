"""Published figures, which stand beside ours only where they measure the same thing."""

import math
import tomllib
from collections.abc import Collection, Mapping
from importlib.resources import files
from typing import Any

from recap.experiments.tables.columns import NLG
from recap.experiments.tables.results import Figure, Results, Role, Row

_NEEDS_NO_LABELLER = (*NLG, "cider", "tem_f1")
_CHEXBERT_FILE = "file:id2tag.csv"  # CheXbert's labels, as RECAP's authors distribute them.


def _matches(entry: Mapping[str, Any], results: Results, formats: Collection[str | None]) -> bool:
    wanted = {"data": "corpus", "split": "test", "sections": "findings", **entry["signature"]}
    same_data = any(name in formats for name in entry["formats"])
    return same_data and not results.trial and wanted.items() <= results.fields.items()


def _labelled_alike(entry: Mapping[str, Any], fields: Mapping[str, str]) -> bool:
    references = fields["reference_labeller"]
    return (
        fields["draft_labeller"].startswith("chexbert")
        and (references.startswith("chexbert") or references == _CHEXBERT_FILE)
        and (fields["findings"], fields["uncertain"]) == ("14", entry["uncertain"])
    )


def add_published(results: Results, formats: Collection[str | None]) -> None:
    """`formats` are those of the corpora that were scored on."""
    entries = tomllib.loads(files(__package__).joinpath("published.toml").read_text(encoding="utf-8")).values()
    entry = next((entry for entry in entries if _matches(entry, results, formats)), None)
    if entry is None:
        return
    clinical, rows = _labelled_alike(entry, results.fields), dict[str, Row]()
    for table in entry["tables"]:
        subsets = [name for name in table["subsets"] if name == "all" or results.studies[name] == entry[name]]
        for name, values in table["rows"].items():
            role: Role = "model" if name == "RECAP" else "ablation" if name.startswith("RECAP w/o") else "system"
            uses_prior = name in entry["longitudinal"] if "longitudinal" in entry else None
            row = rows.setdefault(name, Row(name=name, role=role, published=True, uses_prior=uses_prior))
            for key, value in zip(table["columns"], values, strict=True):
                if not math.isnan(value) and (clinical or key in _NEEDS_NO_LABELLER):
                    for subset in subsets:
                        row.figures.setdefault(subset, {})[key] = Figure(value=value)
    results.rows += [row for row in rows.values() if row.figures]
    withheld = "" if clinical else " Their clinical scores are CheXbert's and ours are not, so they are left out."
    results.published_source = entry["source"] + withheld
