"""The variants in HC-LLM's tables (Liu et al., 2025), and the name of each one's row."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from recap.core.settings.hcllm import HcllmSettings, HistoryInputs
from recap.core.settings.loading import updated

_CONSTRAINTS = ("similarity", "contrastive", "structural")
_NO_CONSTRAINTS = {f"constraints.{name}": 0.0 for name in _CONSTRAINTS}
_NO_HISTORY = {"generation.history": False}
_INPUTS = {
    HistoryInputs.CURRENT: "current image alone",
    HistoryInputs.PRIOR_REPORT: "",  # The paper's own.
    HistoryInputs.PRIOR_IMAGE: "prior image for prior report",
    HistoryInputs.BOTH: "with prior image",
}


@dataclass(frozen=True)
class Variant:
    """A run that HC-LLM's tables need."""

    folder: str
    settings: HcllmSettings
    tables: tuple[str, ...]  # Those that show it, beside the full model.
    model_of: HcllmSettings | None = None  # It trains nothing, and drafts with that run's model.


def row_name(settings: HcllmSettings) -> str:
    off = [name for name in _CONSTRAINTS if not getattr(settings.constraints, name)]
    without = "" if not off else " w/o constraints" if len(off) == len(_CONSTRAINTS) else f" w/o {' and '.join(off)}"
    history = "" if settings.generation.history else "tested without history"
    return ", ".join(filter(None, [f"HC-LLM{without}", _INPUTS[settings.inputs], history]))


def variants_of(full: HcllmSettings) -> list[Variant]:
    """Each after the run whose model it takes. As in the paper, the inputs are compared without constraints."""

    def variant(folder: str, changes: Mapping[str, Any], *tables: str) -> Variant:
        return Variant(folder, updated(full, changes), tables)

    found = []
    for inputs in HistoryInputs:
        tables = ("inputs", "constraints", "history") if inputs is full.inputs else ("inputs",)
        found.append(variant(f"inputs-{inputs}", {**_NO_CONSTRAINTS, "inputs": inputs}, *tables))
    found += [variant(f"no-{name}", {f"constraints.{name}": 0.0}, "constraints") for name in _CONSTRAINTS]
    for folder, trained in {"no-history-or-constraints": updated(full, _NO_CONSTRAINTS), "no-history": full}.items():
        found.append(Variant(folder, updated(trained, _NO_HISTORY), ("history",), trained))
    return found


def can_be_varied(settings: HcllmSettings) -> bool:
    """Has it everything that the variants take away?"""
    return settings.uses_prior and all(getattr(settings.constraints, name) for name in _CONSTRAINTS)
