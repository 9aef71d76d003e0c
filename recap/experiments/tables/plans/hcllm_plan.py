"""HC-LLM's rows and variants."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from recap.core.errors import RecapError
from recap.core.settings.hcllm import HcllmSettings, HistoryInputs
from recap.core.settings.loading import updated
from recap.core.studies.corpus import Corpus
from recap.experiments.tables.plans.base import Plan, Variant

_CONSTRAINTS = ("similarity", "contrastive", "structural")
_NO_CONSTRAINTS = {f"constraints.{name}": 0.0 for name in _CONSTRAINTS}
_INPUTS = {
    HistoryInputs.CURRENT: "current image alone",
    HistoryInputs.PRIOR_REPORT: "",  # The paper's own.
    HistoryInputs.PRIOR_IMAGE: "prior image for prior report",
    HistoryInputs.BOTH: "with prior image",
}


class HcllmPlan(Plan):
    """Tables 1 to 3 of Liu et al. (2025)."""

    is_baseline = True

    def __init__(self, settings: HcllmSettings) -> None:
        self.settings, self.uses_prior = settings, settings.uses_prior
        off = [name for name in _CONSTRAINTS if not getattr(settings.constraints, name)]
        without = (
            "" if not off else " w/o constraints" if len(off) == len(_CONSTRAINTS) else f" w/o {' and '.join(off)}"
        )
        history = "" if settings.generation.history else "tested without history"
        self.row_name = ", ".join(filter(None, [f"HC-LLM{without}", _INPUTS[settings.inputs], history]))
        self.alias = "hcllm" if self.row_name == "HC-LLM" else ""

    def runs(self, corpus: Corpus, *, seeds: int | None, ablations: bool | None) -> list[Variant]:
        """By default one seed, and the variants wherever there are follow-ups."""
        is_varied = ablations is not False and _can_vary(self.settings, corpus, bool(ablations))
        plan = []
        for seed in range(self.settings.seed, self.settings.seed + (seeds or 1)):
            full = updated(self.settings, {"seed": seed})
            plan += [Variant("full", full), *(variants_of(full) if is_varied else ())]
        return plan

    def footnote(self, trained: Mapping[str, Any]) -> str:
        if (count := trained.get("language_model_parameters")) is None:
            return ""
        name = self.settings.language_model.name
        size = f"{count / 1e9:.1f}B" if count >= 1e9 else f"{count / 1e6:.3g}M"
        other = "" if name == HcllmSettings().language_model.name else ", and not on its paper's LLaMA-2-7B-chat"
        return f"HC-LLM runs on {Path(name).name}, of {size} parameters{other}. It has no observations or graph."


def variants_of(full: HcllmSettings) -> list[Variant]:
    """The inputs are compared without constraints, as in the paper."""

    def variant(folder: str, changes: Mapping[str, Any], *tables: str) -> Variant:
        return Variant(folder, updated(full, changes), tables)

    found = []
    for inputs in HistoryInputs:
        tables = ("inputs", "constraints", "history") if inputs is full.inputs else ("inputs",)
        found.append(variant(f"inputs-{inputs}", {**_NO_CONSTRAINTS, "inputs": inputs}, *tables))
    found += [variant(f"no-{name}", {f"constraints.{name}": 0.0}, "constraints") for name in _CONSTRAINTS]
    for folder, trained in {"no-history-or-constraints": updated(full, _NO_CONSTRAINTS), "no-history": full}.items():
        untold = updated(trained, {"generation.history": False})
        found.append(Variant(folder, untold, ("history",), donor=trained, trains=False))
    return found


def _can_vary(settings: HcllmSettings, corpus: Corpus, required: bool) -> bool:
    splits = (corpus.split(name)[: settings.limit] for name in ("train", "test"))
    if not all(any(study.prior_id is not None for study in split) for split in splits):
        if required:
            raise RecapError("HC-LLM's variants need follow-ups to train and test on, and this corpus lacks them.")
        return False
    if not (settings.uses_prior and all(getattr(settings.constraints, name) for name in _CONSTRAINTS)):
        raise RecapError(
            "The variants start from a model with all three constraints, tested with its history. "
            "Leave those settings as the preset has them, or give --no-ablations."
        )
    return True
