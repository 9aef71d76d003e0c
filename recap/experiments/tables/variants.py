"""The runs that a model's tables need (its seeds and its paper's ablations), and the name of each one's row."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from recap.core.errors import RecapError
from recap.core.settings.hcllm import HcllmSettings, HistoryInputs
from recap.core.settings.loading import AnySettings, as_flat, updated
from recap.core.settings.schema import Ablation, Settings
from recap.core.studies.corpus import Corpus

ABLATION_NAMES = {
    Ablation.NONE: "",
    Ablation.NO_OP: " w/o OP",
    Ablation.NO_OBS: " w/o Obs",
    Ablation.NO_PRO: " w/o Pro",
    Ablation.NO_PRR: " w/o PrR",
}
# Each of our additions to the method, with the value that leaves it out. Sizes, encoders and schedules are not.
PAPER_METHOD = {
    "encoder.views": 1,
    "encoder.finding_grid": None,
    "stage1.thresholds": "fixed",
    "stage1.folds": 1,
    "stage1.chance_test": False,
    "stage2.spliced_share": 0,
    "stage2.reads_negatives": True,
    "stage2.extra_loss": None,
    "stage2.constraints.similarity": 0,
    "stage2.constraints.contrastive": 0,
    "stage2.constraints.structural": 0,
    "history.priors": 1,
    "history.elapsed": False,
    "history.rewrite_first_visits": False,
    "history.dropout": 0,
    "history.partial_dropout": 0,
    "generation.guidance": 0,
    "generation.samples": 0,
    "generation.compose": False,
    "generation.ban_false_priors": False,
    "generation.ban_unknown": False,
    "generation.operating_point": "f1",
}
_CONSTRAINTS = ("similarity", "contrastive", "structural")
_NO_CONSTRAINTS = {f"constraints.{name}": 0.0 for name in _CONSTRAINTS}
_INPUTS = {
    HistoryInputs.CURRENT: "current image alone",
    HistoryInputs.PRIOR_REPORT: "",  # The paper's own.
    HistoryInputs.PRIOR_IMAGE: "prior image for prior report",
    HistoryInputs.BOTH: "with prior image",
}


@dataclass(frozen=True)
class Variant:
    """One run of a plan."""

    folder: str
    settings: AnySettings
    tables: tuple[str, ...] = ()  # Those of HC-LLM's that alone show it, so that it needs no controls.
    donor: AnySettings | None = None  # Of the earlier run that lends it Stage 1 or, for HC-LLM, the whole model.


def row_name(settings: AnySettings) -> str:
    """RECAP is the paper's method alone, and RECAP+ has any of our additions. `ABLATION_NAMES` may follow either."""
    if isinstance(settings, Settings):
        return "RECAP" if PAPER_METHOD.items() <= as_flat(settings).items() else "RECAP+"
    off = [name for name in _CONSTRAINTS if not getattr(settings.constraints, name)]
    without = "" if not off else " w/o constraints" if len(off) == len(_CONSTRAINTS) else f" w/o {' and '.join(off)}"
    history = "" if settings.generation.history else "tested without history"
    return ", ".join(filter(None, [f"HC-LLM{without}", _INPUTS[settings.inputs], history]))


def ablation_of(settings: AnySettings) -> Ablation:
    return settings.ablation if isinstance(settings, Settings) else Ablation.NONE


def plan_runs(base: AnySettings, corpus: Corpus, *, seeds: int | None, ablations: bool | None) -> list[Variant]:
    """`base` first, and each run after its donor.

    By default RECAP has three seeds and its ablations on the phantom, and one run elsewhere. HC-LLM has one seed, and
    its variants wherever there are follow-ups.
    """
    if ablation_of(base) is not Ablation.NONE:
        raise RecapError("The tables start from the full model. Leave the setting ablation out, and give --ablations.")
    if isinstance(base, Settings):
        synthetic = corpus.provenance.synthetic
        name, seeds, varied = "none", seeds or (3 if synthetic else 1), synthetic if ablations is None else ablations
    else:
        name, seeds, varied = "full", seeds or 1, ablations is not False and _can_vary(base, corpus, bool(ablations))
    plan = []
    for seed in range(base.seed, base.seed + seeds):
        full = updated(base, {"seed": seed})
        plan += [Variant(name, full), *(variants_of(full) if varied else ())]
    return plan


def variants_of(full: AnySettings) -> list[Variant]:
    """RECAP's Table 4, or HC-LLM's Tables 1 to 3, which compares the inputs without constraints."""
    if isinstance(full, Settings):
        return [
            Variant(each.value, updated(full, {"ablation": each}), donor=full if each.uses_observations else None)
            for each in ABLATION_NAMES
            if each is not Ablation.NONE
        ]

    def variant(folder: str, changes: Mapping[str, Any], *tables: str) -> Variant:
        return Variant(folder, updated(full, changes), tables)

    found = []
    for inputs in HistoryInputs:
        tables = ("inputs", "constraints", "history") if inputs is full.inputs else ("inputs",)
        found.append(variant(f"inputs-{inputs}", {**_NO_CONSTRAINTS, "inputs": inputs}, *tables))
    found += [variant(f"no-{name}", {f"constraints.{name}": 0.0}, "constraints") for name in _CONSTRAINTS]
    for folder, trained in {"no-history-or-constraints": updated(full, _NO_CONSTRAINTS), "no-history": full}.items():
        found.append(Variant(folder, updated(trained, {"generation.history": False}), ("history",), trained))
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
