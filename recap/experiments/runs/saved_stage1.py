"""A trained Stage 1 on disk: in a model, or alone in a run."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from recap.core.checksums import verify
from recap.core.errors import RecapError
from recap.core.extensions import require_trust
from recap.core.files import content_digests
from recap.core.settings.schema import Settings
from recap.core.settings.stored import LABELS_FILE, is_lone_stage1, read_model_settings
from recap.models.hub import locate_model

if TYPE_CHECKING:
    from stage1.label_predictor import LabelPredictor
    from stage1.predictor import ObservationPredictor


@dataclass(frozen=True)
class SavedStage1:
    """`home` holds the settings, checksums and training record: it is the model, or else `folder` itself."""

    folder: Path
    home: Path
    settings: Settings

    @classmethod
    def alone_in(cls, path: Path) -> "SavedStage1 | None":
        """That of a run without a model, or of a run's stage1 folder."""
        if (path / "model").is_dir():
            heads = [folder / "stage1" / "heads.safetensors" for folder in (path, path / "model")]
            if is_lone_stage1(path / "stage1") and len(set(content_digests(heads))) > 1:
                raise RecapError(
                    f"{path} has trained Stage 1 again since its model. Name {path / 'stage1'} or {path / 'model'}."
                )
            return None
        for folder in (path / "stage1", path):
            if is_lone_stage1(folder):
                return cls(folder, folder, read_model_settings(folder))
        return None

    @classmethod
    def find(cls, path: Path) -> "SavedStage1":
        if alone := cls.alone_in(path):
            return alone
        model = locate_model(path)
        settings = read_model_settings(model)
        if not settings.ablation.uses_observations:
            raise RecapError(f"{model} was trained with ablation={settings.ablation}, and has no Stage 1.")
        return cls(model / "stage1", model, settings)

    @property
    def is_pretrained(self) -> bool:
        """Was it trained on labels alone?"""
        return (self.folder / LABELS_FILE).is_file()

    def load(self, settings: Settings, *, trust_code: bool) -> "ObservationPredictor | LabelPredictor":
        """`settings` are its own, with changes that leave the weights their meaning."""
        require_trust(settings.encoder.name, self.home, trust_code=trust_code)
        verify(self.home)
        return self.read(settings)

    def read(self, settings: Settings) -> "ObservationPredictor | LabelPredictor":
        """As `load`, for a caller that has settled trust and verified the files."""
        from stage1.label_predictor import LabelPredictor
        from stage1.predictor import ObservationPredictor

        return (LabelPredictor if self.is_pretrained else ObservationPredictor).load(self.folder, settings)
