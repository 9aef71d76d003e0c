"""The steps that train RECAP: the graph and the two stages."""

import shutil
from collections.abc import Callable, Collection
from functools import cached_property
from pathlib import Path
from typing import Any

from graph_builder.building import build_graph
from graph_builder.graph import ProgressionGraph
from recap.core.cards import TrainingData
from recap.core.console import note
from recap.core.errors import RecapError
from recap.core.extensions import is_extension
from recap.core.files import atomic_folder, digest, digest_file
from recap.core.processes import on_first
from recap.core.settings.loading import as_flat, updated
from recap.core.settings.schema import Settings
from recap.core.text.vocabulary import Vocabulary
from recap.runs.base import BaseRun, training_results
from recap.runs.folder import HARMLESS_SETTINGS, RunFolder, StepRecord, differences, images_hash
from recap.runs.start import StartingModel

_SHARED = ("seed", "compatibility", "precision", "limit", "encoder.")
_TEXT = ("cleaner", "min_count", "graph.")
_SETTINGS_OF = {
    "graph": _TEXT,
    "stage1": (*_SHARED, "stage1."),
    "stage2": (*_SHARED, *_TEXT, "max_length", "ablation", "stage2.", "history."),
}


class Run(BaseRun[Settings]):
    settings_of = _SETTINGS_OF
    start: StartingModel | None = None

    def start_from(self, model: Path, explicit: Collection[str] = ()) -> None:
        """Fine-tune `model`, and take its architecture. `explicit` are the settings that the user gave."""
        self.start = StartingModel(model)
        if self.start.folder.resolve() == self.folder.model.resolve():
            raise RecapError(f"{self.folder.path} holds the model that --init names. Name another --out.")
        self.settings = self.start.adapt(self.settings, explicit)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        settings = self.settings
        reports = self.corpus.training_reports()
        vocabulary = Vocabulary.build(reports, cleaner=settings.cleaner, min_count=settings.min_count)
        if not vocabulary.words:
            raise RecapError(f"No word occurs {settings.min_count} times in the training reports. Lower min_count.")
        return self.start.widen_vocabulary(vocabulary) if self.start else vocabulary

    def inputs(self, step: str) -> dict[str, Any]:
        own = super().inputs(step)
        if (triples := own.get("graph.triples")) is not None:
            own["graph.triples"] = digest(ProgressionGraph.load(Path(triples)).as_triples())
        if own.get("encoder.views", 1) > 1:
            own["lateral images"] = images_hash(self.corpus, lateral=True)
        if own.get("history.elapsed"):
            own["study times"] = digest([study.time for study in self.corpus.studies])
        if step in _SETTINGS_OF:
            own["--init"] = self.start and self.start.hash
        if step == "stage2" and self.settings.ablation.uses_observations:
            record = self.folder.record("stage1")
            own["Stage 1"] = record and record.results.get("weights")
        return own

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
            start = self.start.load(self.settings).predictor if self.start else None
            predictor, state = train_stage1(
                self.corpus, self.settings, checkpoints=checkpoints, cache=self.cache, start=start
            )
            on_first(lambda: self._write_stage1(predictor.save))
            files = (self.folder.stage1 / name for name in ("heads.safetensors", "thresholds.json"))
            return {"weights": digest([digest_file(path) for path in files]), **training_results(state)}

        if not self.settings.ablation.uses_observations:
            note(f"Stage 1: not used under ablation={self.settings.ablation}.")
            return
        self._guard("stage1", self.folder.stage1)
        self.step("stage1", self.folder.stage1, work)

    def graph(self) -> ProgressionGraph | None:
        def work() -> dict[str, Any]:
            graph = build_graph(self.corpus, self.vocabulary, self.settings.graph)
            graph = self.start.widen_graph(graph) if self.start else graph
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
                start=self.start.load(self.settings).writer if self.start else None,
            )
            data = TrainingData.of(self.corpus, self.settings.limit)
            model = RecapModel(predictor, writer, self.start.inherit(data) if self.start else data)
            on_first(lambda: model.save(self.folder.model))
            parameters = sum(parameter.numel() for parameter in writer.parameters())
            return {"parameters": parameters, "vocabulary": len(self.vocabulary), **training_results(state)}

        if self.settings.ablation.uses_observations and not self.is_done("stage1", self.folder.stage1):
            self._guard("stage1", self.folder.stage1)
            raise RecapError(
                f"{self.folder.path} has no finished Stage 1 with these settings. Run `recap stage1` first, "
                "give --stage1 RUN, or use `recap run`."
            )
        self._guard("stage2", self.folder.model)
        self.step("stage2", self.folder.model, work)

    def train(self) -> None:
        self.stage1()
        self.stage2()
