"""From the `kind` that settings name to the code of that model. Nothing else imports HC-LLM, and this only on use."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from recap.core.checksums import verify, write_checksums
from recap.core.extensions import require_trust
from recap.core.outputs import Output
from recap.core.settings.hcllm import HcllmSettings
from recap.core.settings.loading import AnySettings
from recap.core.settings.stored import find_model, read_any_settings

if TYPE_CHECKING:
    from recap.core.studies.corpus import Corpus
    from recap.core.training.checkpoints import TrainingState
    from recap.models.hcllm.model import HcllmModel
    from recap.models.recap_model import RecapModel

Model: TypeAlias = "RecapModel | HcllmModel"


def load_model(folder: Path, settings: AnySettings | None = None, *, trust_code: bool = False) -> Model:
    """`settings`, if given, are the folder's own with changes to how it decodes."""
    folder = find_model(folder)
    settings = settings or read_any_settings(folder)  # A wrong folder is refused before torch loads.
    if not isinstance(settings, HcllmSettings):
        from recap.models.recap_model import RecapModel

        return RecapModel.load(folder, settings, trust_code=trust_code)
    require_trust(settings.encoder.name, folder, trust_code=trust_code)
    verify(folder)
    from recap.models.hcllm.model import HcllmModel
    from recap.models.training_data import TrainingData

    return HcllmModel(settings, TrainingData.load(folder), saved=folder)


def save_model(write: Callable[[Path], object], output: Output) -> None:
    """`write` fills an empty folder with a model of either kind. The user's files and additions to the card stay."""
    from recap.models.card import CARD_FILE, write_card

    with output.folder() as scratch:
        write(scratch)
        (scratch / CARD_FILE).unlink(missing_ok=True)
        write_card(scratch, read_any_settings(scratch).description, earlier=output.path)
        write_checksums(scratch)


def train_hcllm(
    corpus: "Corpus", settings: HcllmSettings, *, checkpoints: Path, cache: Path
) -> tuple["HcllmModel", "TrainingState"]:
    from recap.models.hcllm import training

    return training.train_hcllm(corpus, settings, checkpoints=checkpoints, cache=cache)
