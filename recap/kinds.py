"""From the `kind` that settings name to the code of that model. Nothing else imports HC-LLM, and this only on use."""

from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from recap.core.extensions import require_trust
from recap.core.settings.hcllm import HcllmSettings
from recap.core.settings.loading import AnySettings
from recap.core.settings.stored import find_model, read_any_settings

if TYPE_CHECKING:
    from recap.core.studies.corpus import Corpus
    from recap.core.training.checkpoints import TrainingState
    from recap.hcllm.model import HcllmModel
    from stage2.model import RecapModel

Model: TypeAlias = "RecapModel | HcllmModel"


def load_model(folder: Path, settings: AnySettings | None = None, *, trust_code: bool = False) -> Model:
    """`settings`, if given, are the folder's own with changes to how it decodes."""
    folder = find_model(folder)
    settings = settings or read_any_settings(folder)  # A wrong folder is refused before torch loads.
    if not isinstance(settings, HcllmSettings):
        from stage2.model import RecapModel

        return RecapModel.load(folder, settings, trust_code=trust_code)
    require_trust(settings.encoder.name, folder, trust_code=trust_code)
    from recap.core.cards import TrainingData
    from recap.hcllm.model import HcllmModel

    return HcllmModel(settings, TrainingData.load(folder), saved=folder)


def train_hcllm(
    corpus: "Corpus", settings: HcllmSettings, *, checkpoints: Path, cache: Path
) -> tuple["HcllmModel", "TrainingState"]:
    from recap.hcllm import training

    return training.train_hcllm(corpus, settings, checkpoints=checkpoints, cache=cache)
