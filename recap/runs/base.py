"""What all runs share. A step is skipped if it finished with the same settings and inputs, and otherwise resumed.

Trained weights are never replaced unasked: if their settings differ, the command stops and names the difference. The
cheap steps name it and run again.
"""

import copy
import os
import shutil
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Self

from recap.core.cards import write_card
from recap.core.console import note
from recap.core.errors import RecapError
from recap.core.extensions import is_extension, source_digest
from recap.core.files import damage_reported, digest_file, read_json, read_versioned, write_versioned
from recap.core.labellers import load_labeller
from recap.core.metrics.meteor import stop_meteor
from recap.core.metrics.predictions import as_predictions, read_predictions, write_predictions
from recap.core.metrics.protocols import find_protocol
from recap.core.metrics.resampling import RESAMPLES
from recap.core.metrics.scoring import SCORER_VERSION, Scores, score
from recap.core.processes import on_first
from recap.core.settings.loading import KindSettings, as_flat
from recap.core.settings.stored import weights_file, write_model_settings
from recap.core.studies.store import load_corpus
from recap.kinds import load_model
from recap.runs import environment
from recap.runs.controls import Controls
from recap.runs.folder import (
    FORMAT_VERSION,
    HARMLESS_SETTINGS,
    TRAININGS,
    RunFolder,
    StepRecord,
    differences,
    images_hash,
)

if TYPE_CHECKING:
    from recap.core.training.checkpoints import TrainingState

_SETTINGS_OF = {"generate": ("generation.",), "score": ("protocol", "labeller")}
_TITLES = {
    "graph": "The graph",
    "stage1": "Stage 1",
    "stage2": "Stage 2",
    "hcllm": "HC-LLM",
    "generate": "Drafting",
    "score": "Scoring",
}


class BaseRun(ABC, Generic[KindSettings]):
    """Hold `folder.locked()` while calling any step."""

    settings_of: Mapping[str, tuple[str, ...]]  # For each training step, how the keys of its settings begin.

    def __init__(self, corpus_path: Path, settings: KindSettings, out: Path, *, redo: bool = False) -> None:
        self.corpus, self.corpus_path = load_corpus(corpus_path), corpus_path
        self.settings: KindSettings = settings
        self.folder, self.redo = RunFolder(out), redo
        self.cache = (corpus_path if os.access(corpus_path, os.W_OK) else out) / "cache"
        for split in ("train", "val"):
            if not self.corpus.split(split):
                raise RecapError(f"{corpus_path} has no {split} studies. Training needs both train and val.")
        self._require_own_kind()
        find_protocol(settings.protocol, self.corpus)  # A misspelling should not wait for the end of training.
        self.labeller = load_labeller(settings.labeller)
        self.data = {"corpus": self.corpus.content_hash, "images": images_hash(self.corpus)}

    def _require_own_kind(self) -> None:
        """The two kinds have different steps, so the records of one would not protect its model from the other."""
        if self.folder.manifest.is_file():
            stored = read_versioned(self.folder.manifest, version=FORMAT_VERSION)
            with damage_reported(self.folder.manifest):
                kind = stored["settings"].get("kind", "recap")
            if kind != self.settings.kind:
                raise RecapError(
                    f"{self.folder.path} is a run of the kind {kind}, not {self.settings.kind}. "
                    "Give its own --preset, or name another --out."
                )

    def variant(self, settings: KindSettings, out: Path) -> Self:
        """Another seed or ablation, which shares the loaded corpus, the vocabulary and the labeller."""
        other = copy.copy(self)
        other.settings, other.folder = settings, RunFolder(out)
        return other

    @abstractmethod
    def train(self) -> None:
        """Every step that leads to RUN/model."""

    def inputs(self, step: str) -> dict[str, Any]:
        """All that the step's result depends on."""
        prefixes = {**self.settings_of, **_SETTINGS_OF}[step]
        own = {
            key: value
            for key, value in as_flat(self.settings).items()
            if key.startswith(prefixes) and not key.endswith(HARMLESS_SETTINGS)
        }
        for key in ("encoder.name", "stage2.extra_loss"):
            if is_extension(own.get(key) or ""):
                own[f"the file of {key}"] = source_digest(own[key])
        if step == "generate":
            own["model"] = digest_file(weights_file(self.folder.model, self.settings))
        elif step == "score":
            earlier = self.folder.record("score")
            # Java's coming brings METEOR; its going is no reason to lose it.
            own["Java"] = bool(shutil.which("java") or (earlier and earlier.inputs.get("Java")))
            own["labeller version"], own["scorer version"] = self.labeller.name, SCORER_VERSION
            own["predictions"] = digest_file(self.folder.predictions)
        return own | self.data

    def _changes(self, step: str, record: StepRecord, inputs: Mapping[str, Any] | None = None) -> str:
        return differences(record.inputs, inputs or self.inputs(step), as_flat(type(self.settings)()))

    def is_done(self, step: str, output: Path, inputs: Mapping[str, Any] | None = None) -> bool:
        record = self.folder.record(step)
        return record is not None and record.finished and output.exists() and not self._changes(step, record, inputs)

    def _guard(self, step: str, output: Path) -> None:
        """Refuse to discard training that was done with other settings or inputs."""
        record = self.folder.record(step)
        finished = record is not None and record.finished and output.exists()
        at_stake = finished or self.folder.checkpoints(step).exists()
        if record is None and output.exists() and not self.redo:
            raise RecapError(
                f"{output} exists but was not trained here. Name another --out, or add --redo to replace it."
            )
        if record is not None and at_stake and not self.redo and (changes := self._changes(step, record)):
            raise RecapError(
                f"{_TITLES[step]} in {self.folder.path} was trained otherwise: {changes}. "
                "Give the same settings, name another --out, or add --redo to train it again."
            )

    def step(
        self, step: str, output: Path, work: Callable[[], Mapping[str, Any]], inputs: Mapping[str, Any] | None = None
    ) -> None:
        """A control's steps bring their own `inputs`, and have no title to be announced by."""
        title, inputs = _TITLES.get(step), inputs or self.inputs(step)
        if self.is_done(step, output, inputs):
            if title:
                note(f"{title}: already done.")
            return
        if step in TRAININGS:
            stop_meteor()  # An earlier run of this command may have left Java holding its memory.
        record, started = self.folder.record(step), time.monotonic()
        if record is None or (changes := self._changes(step, record, inputs)):
            self.folder.discard_checkpoints(step)
            if title and record is not None and record.finished:
                note(f"{title} runs again: {changes}.")
        self.folder.write_record(step, StepRecord(inputs))
        on_first(lambda: self._write_manifest(training=step in TRAININGS))
        results = {**work(), "seconds": round(time.monotonic() - started, 1)}
        self.folder.write_record(step, StepRecord(inputs, True, results))
        self.folder.discard_checkpoints(step)

    def _write_manifest(self, *, training: bool) -> None:
        """Versions and hardware stay those of the last training, wherever the run is drafted or scored later."""
        if training or not self.folder.manifest.is_file():
            made_with = {"versions": environment.versions(), "hardware": environment.hardware()}
        else:
            earlier = read_versioned(self.folder.manifest, version=FORMAT_VERSION)
            made_with = {key: earlier.get(key, {}) for key in ("versions", "hardware")}
        provenance = self.corpus.provenance
        corpus = {"hash": self.corpus.content_hash, "format": provenance.format, "synthetic": provenance.synthetic}
        manifest = {
            "settings": self.settings.model_dump(mode="json"),
            "corpus": {"path": os.path.relpath(self.corpus_path.resolve(), self.folder.path.resolve()), **corpus},
            **made_with,
        }
        write_versioned(self.folder.manifest, manifest, version=FORMAT_VERSION)

    def complete(self, *, controls: bool = False) -> dict[str, Any]:
        """Every step not yet done. Returns the content of metrics.json."""
        if not self.corpus.split("test"):
            cure = "Use `recap stage1` and `recap stage2`" if self.settings.kind == "recap" else "Give it a test split"
            raise RecapError(f"{self.corpus_path} has no test studies to score. {cure}.")
        self.train()
        self.step("generate", self.folder.predictions, self._generate)
        self.step("score", self.folder.metrics, lambda: on_first(self._score))
        if controls:
            Controls(self).complete()
        return read_json(self.folder.metrics)

    def _generate(self) -> dict[str, Any]:
        from recap.runs.generation import draft_studies, studies_of
        from stage1.predictor import score_assessments

        # How it decodes may have changed since training.
        on_first(lambda: write_model_settings(self.folder.model, self.settings))
        studies = studies_of(self.corpus, "test", self.settings.limit)
        drafts = draft_studies(load_model(self.folder.model, trust_code=True), self.corpus, studies, self.cache)
        rows = as_predictions(studies, [draft.text for draft in drafts])
        on_first(lambda: write_predictions(self.folder.predictions, rows))
        assessments = [draft.assessment for draft in drafts if draft.assessment is not None]
        return {"stage1": score_assessments(assessments, studies, self.corpus) if assessments else None}

    def score_drafts(self, predictions: Path, resamples: int = 0) -> Scores:
        return score(
            read_predictions(predictions),
            corpus=self.corpus,
            protocol=self.settings.protocol,
            labeller=self.labeller,
            resamples=resamples,
            partial=self.settings.limit is not None,
        )

    def _score(self) -> dict[str, Any]:
        scores, drafting = self.score_drafts(self.folder.predictions, RESAMPLES), self.folder.record("generate")
        stage1 = drafting and drafting.results["stage1"]
        self.folder.scores.save(scores, trial=self.settings.limit is not None, stage1=stage1)
        write_card(self.folder.model, self.settings.description, read_json(self.folder.metrics))
        return {}


def training_results(state: "TrainingState") -> dict[str, Any]:
    return {"steps": state.step, "best_step": state.best_step, "history": state.history}
