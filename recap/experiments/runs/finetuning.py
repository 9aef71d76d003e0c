"""Fine-tuning: the saved model, or the Stage 1 alone, that `--init` starts a run from."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from graph_builder.graph import ProgressionGraph
from recap.core.checksums import trained_files, verify
from recap.core.errors import RecapError, some_of
from recap.core.extensions import is_extension
from recap.core.files import digest, digest_file
from recap.core.settings.loading import as_flat, updated
from recap.core.settings.schema import Settings
from recap.core.settings.stored import read_any_settings, without_folders
from recap.core.studies.corpus import Corpus
from recap.core.text.vocabulary import Vocabulary
from recap.experiments.runs.leakage import read_fingerprints, seen_in_training, was_trained_on
from recap.experiments.runs.saved_stage1 import SavedStage1
from recap.models.hub import locate_model
from recap.models.training_data import TrainingData

if TYPE_CHECKING:
    from stage1.training import Start
    from stage2.generator import ReportGenerator

# They give the weights their shapes or their meaning. How to train, clean and decode stays the preset's.
_STAGE2 = ("width", "heads", "feed_forward_width", "encoder_layers", "decoder_layers", "graph_layers", "positions")
_PRETRAINED = ("encoder.name", "encoder.image_size", "encoder.finding_grid", "encoder.scratch.")
_STAGE1 = (*_PRETRAINED, "encoder.views", "encoder.pooling", "stage1.progression_head", "stage1.size_head")
_ARCHITECTURE = (
    *_STAGE1,
    *(f"stage2.{name}" for name in (*_STAGE2, "neighbour_weight", "reasoning_scale", "tune_encoder", "grounded")),
    *("encoder.token_grid", "ablation", "history.priors", "history.elapsed"),
)


class InitialModel:
    """The checkpoint that gives a run its architecture, vocabulary, graph nodes and first weights. Verified once."""

    def __init__(self, model: Path) -> None:
        self.stage1 = SavedStage1.alone_in(model)  # None for a whole model.
        self.folder = self.stage1.folder if self.stage1 else locate_model(model)
        settings = read_any_settings(self.folder)
        if not isinstance(settings, Settings):
            raise RecapError(f"{model} is a model of the kind {settings.kind}. --init takes a RECAP model.")
        self.settings = settings
        verify(self.folder)
        weights = sorted(path for path in trained_files(self.folder).values() if path.suffix == ".safetensors")
        self.hash = digest([digest_file(path) for path in weights])

    def require_unseen(self, corpus: Corpus, limit: int | None, cache: Path) -> None:
        """A fine-tuned model remembers its first training, so those patients can neither choose nor test it."""
        if was_trained_on(self.folder, corpus):
            return
        held_out = [*corpus.split("val")[:limit], *corpus.split("test")[:limit]]
        if seen := seen_in_training(self.folder, corpus, held_out, cache):
            raise RecapError(
                f"The model in {self.folder} was trained on the patients of {len(seen):,} val or test studies "
                f"({some_of(study.id for study in seen)}). Prepare the corpus with those patients in train."
            )

    def adapt(self, settings: Settings, explicit: Collection[str]) -> Settings:
        """`settings` with this model's architecture. The user gave the keys in `explicit`, so those must agree."""
        own, given = as_flat(self.settings), as_flat(settings)
        fixed = {key: value for key, value in own.items() if key.startswith(self._fixed_keys)}
        name = own["encoder.name"]
        if without_folders("encoder.name", given["encoder.name"]) == without_folders("encoder.name", name):
            fixed["encoder.name"] = given["encoder.name"]
        elif is_extension(name):
            raise RecapError(
                f"The model in {self.folder} runs Python code. If you trust it, add --set encoder.name={name}."
            )
        for key in explicit:
            if key in fixed and given[key] != fixed[key]:
                raise RecapError(f"The model in {self.folder} has {key}={fixed[key]}, which --init cannot change.")
        if self.stage1 is not None and not settings.ablation.uses_observations:
            raise RecapError(f"{self.folder} holds only Stage 1, which ablation={settings.ablation} leaves out.")
        if self.stage1 is None and own["encoder.token_grid"] is None:
            # The grid that fitted its positions must stay, whatever max_length is.
            fixed["encoder.token_grid"] = self.settings.fitted_encoder.token_grid
        return updated(settings, fixed)

    @property
    def _fixed_keys(self) -> tuple[str, ...]:
        if self.stage1 is None:
            return _ARCHITECTURE
        return _PRETRAINED if self.stage1.is_pretrained else _STAGE1

    def extend_vocabulary(self, new: Vocabulary) -> Vocabulary:
        if self.stage1 is not None:
            return new
        return Vocabulary(sorted({*new.words, *Vocabulary.load(self.folder / "vocabulary.json").words}), new.cleaner)

    def extend_graph(self, new: ProgressionGraph) -> ProgressionGraph:
        return new if self.stage1 else new.joined(ProgressionGraph.load(self.folder / "graph.json"))

    def inherit(self, data: TrainingData) -> TrainingData:
        if self.stage1 is not None:  # Its Stage 2 starts afresh, and knows only this corpus's views and follow-ups.
            return replace(data, started_from=self.hash)
        earlier = TrainingData.load(self.folder)
        return replace(
            data,
            started_from=self.hash,
            inherits_follow_ups=earlier is None or earlier.knows_follow_ups,
            reads_lateral=data.reads_lateral or (earlier is not None and earlier.reads_lateral),
        )

    def load_stage1(self, settings: Settings, corpus: Corpus, cache: Path) -> "Start":
        """`settings` have passed `adapt`, and so any code of the model's is trusted."""
        from stage1.training import Start

        saved = self.stage1 or SavedStage1.find(self.folder)
        predictor = saved.read(settings if self.stage1 else self._own_settings(settings))
        seen = corpus.split("train")[: settings.limit]
        if not was_trained_on(self.folder, corpus):
            seen = seen_in_training(self.folder, corpus, seen, cache) if read_fingerprints(self.folder) else []
        tested = saved.is_pretrained or self.settings.stage1.chance_test
        return Start(predictor, tested, {study.id for study in seen})

    def load_writer(self, settings: Settings) -> "ReportGenerator | None":
        from recap.models.recap_model import RecapModel

        return None if self.stage1 else RecapModel.load(self.folder, self._own_settings(settings)).generator

    def _own_settings(self, settings: Settings) -> Settings:
        tuned = {"encoder.tuned_layers": settings.encoder.tuned_layers, "encoder.name": settings.encoder.name}
        return updated(self.settings, tuned)
