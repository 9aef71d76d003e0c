"""`Plan`, through which the tables treat every kind of model alike."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from recap.core.settings.loading import AnySettings
from recap.core.settings.schema import Ablation
from recap.core.studies.corpus import Corpus

ABLATION_NAMES = {
    Ablation.NONE: "",
    Ablation.NO_OP: " w/o OP",
    Ablation.NO_OBS: " w/o Obs",
    Ablation.NO_PRO: " w/o Pro",
    Ablation.NO_PRR: " w/o PrR",
}


@dataclass(frozen=True)
class Variant:
    """One run of a plan."""

    folder: str
    settings: AnySettings
    tables: tuple[str, ...] = ()  # Those of HC-LLM's that alone show it, so that it needs no controls.
    donor: AnySettings | None = None  # Of the earlier run that lends it Stage 1 or, unless it `trains`, the model.
    trains: bool = True


class Plan(ABC):
    """How a model with given settings is named in tables, and varied for them."""

    is_baseline: bool  # A baseline's rows follow ours.
    row_name: str  # `ABLATION_NAMES` may follow it.
    alias: str  # What `--against` takes beside the name.
    uses_prior: bool
    ablation = Ablation.NONE

    @abstractmethod
    def runs(self, corpus: Corpus, *, seeds: int | None, ablations: bool | None) -> list[Variant]:
        """The model itself first, and each run after its donor."""

    def footnote(self, trained: Mapping[str, Any]) -> str:
        """What a table must say of its language model. `trained` is what its trainings recorded."""
        return ""
