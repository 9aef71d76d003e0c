"""Loading and saving a model of any kind. Only this module maps `settings.kind` to code, which it imports on use."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from recap.core.checksums import verify, write_checksums
from recap.core.extensions import require_trust
from recap.core.outputs import Output
from recap.core.settings.hcllm import HcllmSettings
from recap.core.settings.loading import AnySettings
from recap.core.settings.stored import find_model, read_any_settings
from recap.core.studies.corpus import Corpus
from recap.models.card import write_card
from recap.models.report_model import ReportModel
from recap.models.training_data import TrainingData

if TYPE_CHECKING:
    from recap.core.training.checkpoints import TrainingState
    from recap.models.hcllm.model import HcllmModel


def load_model(folder: Path, settings: AnySettings | None = None, *, trust_code: bool = False) -> ReportModel:
    """`settings`, if given, are the folder's own with changes to how it decodes."""
    folder = find_model(folder)
    settings = settings or read_any_settings(folder)
    require_trust(settings.encoder.name, folder, trust_code=trust_code)
    verify(folder)
    if isinstance(settings, HcllmSettings):
        from recap.models.hcllm.model import HcllmModel

        return HcllmModel(settings, TrainingData.load(folder), saved=folder)
    from recap.models.recap_model import RecapModel

    return RecapModel.load(folder, settings)


def save_model(write: Callable[[Path], object], output: Output) -> None:
    """`write` fills an empty folder with a model. The user's files and additions to the card stay."""
    with output.folder() as scratch:
        write(scratch)
        write_card(scratch, read_any_settings(scratch).description, earlier=output.path)
        write_checksums(scratch)


def train_hcllm(
    corpus: Corpus, settings: HcllmSettings, *, checkpoints: Path, cache: Path
) -> tuple["HcllmModel", "TrainingState"]:
    from recap.models.hcllm import training

    return training.train_hcllm(corpus, settings, checkpoints=checkpoints, cache=cache)
