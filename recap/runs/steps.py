"""The steps of a run. Each is skipped if it finished with the same settings and inputs, and otherwise resumed.

Trained weights are never replaced unasked: if their settings differ, the command stops and names the difference. The
cheap steps name it and run again.
"""

import copy
import os
import shutil
import time
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from graph_builder.building import build_graph
from graph_builder.graph import ProgressionGraph
from recap.core.cards import TrainingData, write_card
from recap.core.console import note
from recap.core.errors import RecapError
from recap.core.extensions import is_extension, source_digest
from recap.core.files import atomic_folder, digest, digest_file, read_json, read_versioned, write_versioned
from recap.core.labellers import load_labeller
from recap.core.metrics.meteor import stop_meteor
from recap.core.metrics.predictions import as_predictions, read_predictions, write_predictions
from recap.core.metrics.protocols import find_protocol
from recap.core.metrics.resampling import RESAMPLES
from recap.core.metrics.scoring import SCORER_VERSION, Scores, score
from recap.core.processes import on_first
from recap.core.settings.loading import as_flat, updated
from recap.core.settings.schema import Settings
from recap.core.settings.stored import write_model_settings
from recap.core.studies.store import load_corpus
from recap.core.text.vocabulary import Vocabulary
from recap.runs import environment
from recap.runs.controls import Controls
from recap.runs.folder import FORMAT_VERSION, HARMLESS_SETTINGS, RunFolder, StepRecord, differences, images_hash

if TYPE_CHECKING:
    from recap.core.training.checkpoints import TrainingState

_SHARED = ("seed", "compatibility", "precision", "limit", "encoder.")
_TEXT = ("cleaner", "min_count", "graph.")
_SETTINGS_OF = {
    "graph": _TEXT,
    "stage1": (*_SHARED, "stage1."),
    "stage2": (*_SHARED, *_TEXT, "max_length", "ablation", "stage2.", "history."),
    "generate": ("generation.",),
    "score": ("protocol", "labeller"),
}
_TITLES = {"graph": "The graph", "stage1": "Stage 1", "stage2": "Stage 2", "generate": "Drafting", "score": "Scoring"}
_TRAININGS = ("stage1", "stage2")


class Run:
    """Hold `folder.locked()` while calling any step."""

    def __init__(self, corpus_path: Path, settings: Settings, out: Path, *, redo: bool = False) -> None:
        self.corpus, self.corpus_path = load_corpus(corpus_path), corpus_path
        self.settings, self.folder, self.redo = settings, RunFolder(out), redo
        self.cache = (corpus_path if os.access(corpus_path, os.W_OK) else out) / "cache"
        for split in ("train", "val"):
            if not self.corpus.split(split):
                raise RecapError(f"{corpus_path} has no {split} studies. Training needs both train and val.")
        find_protocol(settings.protocol, self.corpus)  # A misspelling should not wait for the end of training.
        self.labeller = load_labeller(settings.labeller)
        self.data = {"corpus": self.corpus.content_hash, "images": images_hash(self.corpus)}

    def variant(self, settings: Settings, out: Path) -> "Run":
        """Another seed or ablation, which shares the loaded corpus, the vocabulary and the labeller."""
        other = copy.copy(self)
        other.settings, other.folder = settings, RunFolder(out)
        return other

    @cached_property
    def vocabulary(self) -> Vocabulary:
        settings = self.settings
        reports = self.corpus.training_reports()
        vocabulary = Vocabulary.build(reports, cleaner=settings.cleaner, min_count=settings.min_count)
        if not vocabulary.words:
            raise RecapError(f"No word occurs {settings.min_count} times in the training reports. Lower min_count.")
        return vocabulary

    def inputs(self, step: str) -> dict[str, Any]:
        """All that the step's result depends on."""
        settings = as_flat(self.settings).items()
        own = {
            key: value
            for key, value in settings
            if key.startswith(_SETTINGS_OF[step]) and not key.endswith(HARMLESS_SETTINGS)
        }
        if (triples := own.get("graph.triples")) is not None:
            own["graph.triples"] = digest(ProgressionGraph.load(Path(triples)).as_triples())
        for key in ("encoder.name", "stage2.extra_loss"):
            if is_extension(own.get(key) or ""):
                own[f"the file of {key}"] = source_digest(own[key])
        if own.get("encoder.views", 1) > 1:
            own["lateral images"] = images_hash(self.corpus, lateral=True)
        if own.get("history.elapsed"):
            own["study times"] = digest([study.time for study in self.corpus.studies])
        if step == "stage2" and self.settings.ablation.uses_observations:
            record = self.folder.record("stage1")
            own["Stage 1"] = record and record.results.get("weights")
        elif step == "generate":
            own["model"] = digest_file(self.folder.model / "stage2" / "network.safetensors")
        elif step == "score":
            earlier = self.folder.record("score")
            # Java's coming brings METEOR; its going is no reason to lose it.
            own["Java"] = bool(shutil.which("java") or (earlier and earlier.inputs.get("Java")))
            own["labeller version"], own["scorer version"] = self.labeller.name, SCORER_VERSION
            own["predictions"] = digest_file(self.folder.predictions)
        return own | self.data

    def _changes(self, step: str, record: StepRecord, inputs: Mapping[str, Any] | None = None) -> str:
        return differences(record.inputs, inputs or self.inputs(step), as_flat(Settings()))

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
        if step in _TRAININGS:
            stop_meteor()  # An earlier run of this command may have left Java holding its memory.
        record, started = self.folder.record(step), time.monotonic()
        if record is None or (changes := self._changes(step, record, inputs)):
            self.folder.discard_checkpoints(step)
            if title and record is not None and record.finished:
                note(f"{title} runs again: {changes}.")
        self.folder.write_record(step, StepRecord(inputs))
        on_first(lambda: self._write_manifest(training=step in _TRAININGS))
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

    def borrow_stage1(self, other: Path) -> None:
        """Take the Stage 1 of the run `other`, and with it the settings that describe it."""
        donor = RunFolder(other)
        record = donor.record("stage1")
        if record is None or not record.finished or not donor.stage1.is_dir():
            raise RecapError(f"{other} holds no finished Stage 1. Train one with `recap stage1 CORPUS --out {other}`.")
        if changes := differences(record.inputs, self.data | {"limit": self.settings.limit}, {}):
            raise RecapError(
                f"The Stage 1 of {other} was trained on other data: {changes}. Give the same corpus and limit."
            )
        # A setting that is younger than the record was at its default then.
        recorded = {key: value for key, value in as_flat(Settings()).items() if not key.endswith(HARMLESS_SETTINGS)}
        recorded |= record.inputs
        described = {key: value for key, value in recorded.items() if key.startswith(("encoder.", "stage1."))}
        if is_extension(name := described["encoder.name"]) and name != self.settings.encoder.name:
            raise RecapError(
                f"The Stage 1 of {other} runs Python code. If you trust it, add --set encoder.name={name}."
            )
        self.settings = updated(self.settings, described)
        own = self.folder.record("stage1")
        if self.folder.stage1.exists():
            if own is not None and own.finished and own.results["weights"] == record.results["weights"]:
                return
            if not self.redo:
                raise RecapError(f"{self.folder.path} has a Stage 1 of its own. Name another --out, or add --redo.")
        on_first(lambda: self._write_stage1(lambda scratch: shutil.copytree(donor.stage1, scratch, dirs_exist_ok=True)))
        self.folder.write_record(
            "stage1", StepRecord(self.inputs("stage1"), True, {"trained_with": record.inputs, **record.results})
        )

    def _write_stage1(self, write: Callable[[Path], object]) -> None:
        with atomic_folder(self.folder.stage1, marker="thresholds.json") as scratch:
            write(scratch)

    def stage1(self) -> None:
        def work() -> dict[str, Any]:
            from stage1.training import train_stage1

            checkpoints = self.folder.checkpoints("stage1")
            predictor, state = train_stage1(self.corpus, self.settings, checkpoints=checkpoints, cache=self.cache)
            on_first(lambda: self._write_stage1(predictor.save))
            files = (self.folder.stage1 / name for name in ("heads.safetensors", "thresholds.json"))
            return {"weights": digest([digest_file(path) for path in files]), **_training_results(state)}

        if not self.settings.ablation.uses_observations:
            note(f"Stage 1: not used under ablation={self.settings.ablation}.")
            return
        self._guard("stage1", self.folder.stage1)
        self.step("stage1", self.folder.stage1, work)

    def graph(self) -> ProgressionGraph | None:
        def work() -> dict[str, Any]:
            graph = build_graph(self.corpus, self.vocabulary, self.settings.graph)
            graph.save(self.folder.graph)
            return {"nodes": len(graph.nodes), "file": digest_file(self.folder.graph)}

        if not self.settings.ablation.uses_graph:
            return None
        record = self.folder.record("graph")
        if record and self.folder.graph.exists() and record.results.get("file") != digest_file(self.folder.graph):
            note(f"{self.folder.graph} was changed and is built again. To train on a graph file, set graph.triples.")
            self.folder.write_record("graph", StepRecord(record.inputs))
        self.step("graph", self.folder.graph, lambda: on_first(work))
        return ProgressionGraph.load(self.folder.graph)

    def stage2(self) -> None:
        def work() -> dict[str, Any]:
            from stage1.predictor import ObservationPredictor
            from stage2.model import RecapModel
            from stage2.training import train_stage2

            predictor = None
            if self.settings.ablation.uses_observations:
                predictor = ObservationPredictor.load(self.folder.stage1, self.settings)
            writer, state = train_stage2(
                self.corpus,
                self.settings,
                vocabulary=self.vocabulary,
                graph=self.graph(),
                predictor=predictor,
                checkpoints=self.folder.checkpoints("stage2"),
                cache=self.cache,
            )
            model = RecapModel(predictor, writer, TrainingData.of(self.corpus, self.settings.limit))
            on_first(lambda: model.save(self.folder.model))
            parameters = sum(parameter.numel() for parameter in writer.parameters())
            return {"parameters": parameters, "vocabulary": len(self.vocabulary), **_training_results(state)}

        if self.settings.ablation.uses_observations and not self.is_done("stage1", self.folder.stage1):
            self._guard("stage1", self.folder.stage1)
            raise RecapError(
                f"{self.folder.path} has no finished Stage 1 with these settings. Run `recap stage1` first, "
                "give --stage1 RUN, or use `recap run`."
            )
        self._guard("stage2", self.folder.model)
        self.step("stage2", self.folder.model, work)

    def complete(self, *, controls: bool = False) -> dict[str, Any]:
        """Every step not yet done. Returns the content of metrics.json."""
        if not self.corpus.split("test"):
            raise RecapError(f"{self.corpus_path} has no test studies to score. Use `recap stage1` and `recap stage2`.")
        self.stage1()
        self.stage2()
        self.step("generate", self.folder.predictions, self._generate)
        self.step("score", self.folder.metrics, lambda: on_first(self._score))
        if controls:
            Controls(self).complete()
        return read_json(self.folder.metrics)

    def _generate(self) -> dict[str, Any]:
        from recap.runs.generation import draft_studies, studies_of
        from stage1.predictor import score_assessments
        from stage2.model import RecapModel

        # How it decodes may have changed since training.
        on_first(lambda: write_model_settings(self.folder.model, self.settings))
        studies = studies_of(self.corpus, "test", self.settings.limit)
        drafts = draft_studies(RecapModel.load(self.folder.model, trust_code=True), self.corpus, studies, self.cache)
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


def _training_results(state: "TrainingState") -> dict[str, Any]:
    return {"steps": state.step, "best_step": state.best_step, "history": state.history}
