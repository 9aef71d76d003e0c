"""The steps that train RECAP: the graph and the two stages."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from graph_builder.building import build_graph, graph_output
from graph_builder.graph import ProgressionGraph
from recap.core.checksums import CHECKSUMS_FILE, copy_saved, trained_files, write_checksums
from recap.core.console import note
from recap.core.errors import RecapError
from recap.core.extensions import is_extension
from recap.core.files import digest, digest_file
from recap.core.outputs import Output
from recap.core.processes import on_main_process
from recap.core.settings.loading import as_flat, updated
from recap.core.settings.schema import Ablation, Settings
from recap.core.settings.stored import EARLIER_BEHAVIOUR, write_model_settings
from recap.core.text.vocabulary import Vocabulary
from recap.experiments.runs.base import BaseRun, training_results
from recap.experiments.runs.finetuning import InitialModel
from recap.experiments.runs.folder import CONTROLS, RunFolder, StepRecord, differences
from recap.experiments.runs.leakage import read_fingerprints
from recap.models.training_data import TrainingData

_SHARED = ("seed", "compatibility", "precision", "limit", "encoder.")
_TEXT = ("cleaner", "min_count", "graph.")
_SETTINGS_OF = {
    "graph": ("compatibility", "stage2.reads_indication", "stage2.writes_impression", *_TEXT),
    "stage1": (*_SHARED, "stage1."),
    "stage2": (*_SHARED, *_TEXT, "max_length", "ablation", "stage2.", "history."),
}


class RecapRun(BaseRun[Settings]):
    """A run of RECAP."""

    settings_of = _SETTINGS_OF
    without_test_split = "Use `recap stage1` and `recap stage2`"
    init: InitialModel | None = None

    @contextmanager
    def opened(
        self, *, stage1: Path | None = None, init: Path | None = None, explicit: Collection[str] = ()
    ) -> Iterator[Self]:
        if stage1 and init:
            raise RecapError("Stage 1 comes from --stage1 or starts from --init. Give one, not both.")
        if init:
            self.init = InitialModel(init)
            if self.init.folder.resolve() in (self.folder.model.resolve(), self.folder.stage1.resolve()):
                raise RecapError(f"{self.folder.path} holds the model that --init names. Name another --out.")
            self.settings = self.init.adapt(self.settings, explicit)
            self.init.require_unseen(self.corpus, self.settings.limit, self.cache)
        with self.folder.locked():
            if stage1:
                self.borrow_stage1(stage1)
            yield self

    @property
    def controls(self) -> tuple[str, ...]:
        return CONTROLS if self.settings.ablation is Ablation.NONE else ()

    @property
    def reads_indication(self) -> bool:
        return self.settings.stage2.reads_indication

    @property
    def writes_impression(self) -> bool:
        return self.settings.stage2.writes_impression

    @property
    def priors(self) -> int:
        return self.settings.history.priors

    @cached_property
    def vocabulary(self) -> Vocabulary:
        settings = self.settings
        vocabulary = Vocabulary.of(self.corpus, settings)
        if not vocabulary.words:
            raise RecapError(f"No word of the training reports reaches min_count={settings.min_count}. Lower it.")
        return self.init.extend_vocabulary(vocabulary) if self.init else vocabulary

    def read_by(self, step: str, settings: Mapping[str, Any]) -> dict[str, Any]:
        found = super().read_by(step, settings)
        if self.settings.graph.triples is not None and "graph.triples" in settings:
            found["graph.triples"] = digest(ProgressionGraph.load(Path(self.settings.graph.triples)).as_triples())
        splits = {"generate": ("test",), "stage2": ("train", "val")}.get(step, ())
        if splits and (self.settings.stage2.reads_indication or self.settings.stage2.writes_impression):
            found["the indications and impressions"] = digest(list(map(self.digests.other_sections, splits)))
        if splits and self.settings.history.elapsed:
            found["the studies' times"] = digest([self.digests.times(split, self.priors) for split in splits])
        if step in _SETTINGS_OF:
            found["--init"] = self.init and self.init.hash
        if step == "stage2" and self.settings.ablation.uses_observations:
            record = self.folder.record("stage1")
            found["Stage 1"] = record and record.results.get("weights")
        return found

    def verify(self, output: Path, record: StepRecord) -> None:
        """Stage 2 knows Stage 1 by its record, so the folder must be the one that was recorded."""
        super().verify(output, record)
        recorded = record.results["weights"] if output == self.folder.stage1 else None
        if recorded and (output / CHECKSUMS_FILE).is_file() and recorded != self._stage1_files(self.folder):
            raise RecapError(f"{output} is not the Stage 1 that was trained here. Take another with --stage1 RUN.")

    def _stage1_files(self, folder: RunFolder) -> str:
        return self.digests.files(trained_files(folder.stage1))

    def borrow_stage1(self, other: Path) -> None:
        """Take the Stage 1 of the run `other`, and with it the settings that describe it."""
        donor = RunFolder(other)
        record = donor.record("stage1")
        if record is None or not record.finished or not donor.stage1.is_dir():
            raise RecapError(f"{other} holds no finished Stage 1. Train one with `recap stage1 CORPUS --out {other}`.")
        recorded = EARLIER_BEHAVIOUR["recap"] | dict(record.inputs)
        keys = (key for key in as_flat(self.settings) if key.startswith(("encoder.", "stage1.")))
        described = {key: recorded[key] for key in keys if key in recorded}
        if is_extension(name := described["encoder.name"]) and name != self.settings.encoder.name:
            raise RecapError(
                f"The Stage 1 of {other} runs Python code. If you trust it, add --set encoder.name={name}."
            )
        self.settings = updated(self.settings, described)
        record = self.record_of("stage1", donor) or record
        if changes := differences(record.inputs, {"limit": self.settings.limit} | self.reads("train", "val", priors=1)):
            raise RecapError(
                f"The Stage 1 of {other} was trained on other data: {changes}. Give the same corpus and limit."
            )
        own = self.folder.record("stage1")
        if own is None:
            self.guard("stage1", self.folder.stage1)
        elif self.folder.stage1.exists():
            if own.finished and self._stage1_files(self.folder) == self._stage1_files(donor):
                return
            if not self.redo:
                raise RecapError(f"{self.folder.path} has a Stage 1 of its own. Name another --out, or add --redo.")
        on_main_process(lambda: self._write_stage1(lambda scratch: copy_saved(donor.stage1, scratch)))
        results = {"trained_with": record.inputs, **record.results, "weights": self._stage1_files(self.folder)}
        self.folder.write_record("stage1", StepRecord(self.inputs("stage1"), True, results))

    def _write_stage1(self, write: Callable[[Path], object]) -> None:
        with self.trained_output(self.folder.stage1).folder() as scratch:
            write(scratch)
            write_checksums(scratch)

    def _training_data(self) -> TrainingData:
        data = TrainingData.of(self.corpus, self.settings.limit)
        return self.init.inherit(data) if self.init else data

    def _inherited_fingerprints(self) -> set[str]:
        return read_fingerprints(self.init.folder) if self.init else set()

    def stage1(self) -> None:
        def work() -> dict[str, Any]:
            from stage1.pretraining import pretrain_stage1
            from stage1.training import train_stage1

            def write(folder: Path) -> None:
                """With what `--init` and `recap evaluate` need of a Stage 1 alone."""
                trained.predictor.save(folder)
                write_model_settings(folder, self.settings)
                self._training_data().save(folder)
                self.save_fingerprints(folder, 1, self._inherited_fingerprints())

            train = train_stage1 if self.corpus.provenance.has_reports else pretrain_stage1
            start = self.init.load_stage1(self.settings, self.corpus, self.cache) if self.init else None
            trained = train(
                self.corpus, self.settings, checkpoints=self.folder.checkpoints("stage1"), cache=self.cache, start=start
            )
            on_main_process(lambda: self._write_stage1(write))
            auroc = "not available" if trained.auroc is None else f"{trained.auroc:.3f}"
            not_assessed = ", ".join(trained.predictor.not_assessed) or "none"
            note(f"Stage 1: macro AUROC {auroc} on held-out studies. Not assessed: {not_assessed}.")
            results = {"weights": self._stage1_files(self.folder), "held_out_auroc": trained.auroc}
            return results | training_results(trained.state)

        if not self.settings.ablation.uses_observations:
            note(f"Stage 1: not used under ablation={self.settings.ablation}.")
            return
        self.guard("stage1", self.folder.stage1)
        self.step("stage1", [self.trained_output(self.folder.stage1)], work)

    def _graph_output(self) -> Output:
        record, path = self.folder.record("graph"), self.folder.graph
        own = record is not None and path.is_file() and record.results.get("file") == digest_file(path)
        return graph_output(path, self.corpus_path, self.overwrite or own)

    def graph(self) -> ProgressionGraph | None:
        def work() -> dict[str, Any]:
            graph = build_graph(self.corpus, self.vocabulary, self.settings.graph)
            graph = self.init.extend_graph(graph) if self.init else graph
            with output.file() as scratch:
                graph.save(scratch)
            return {"nodes": len(graph.nodes), "file": digest_file(self.folder.graph)}

        if not self.settings.ablation.uses_graph:
            return None
        record, output = self.folder.record("graph"), self._graph_output()
        if record and self.folder.graph.exists() and record.results.get("file") != digest_file(self.folder.graph):
            try:
                output.check()
            except RecapError as error:
                raise RecapError(f"{error} To train on a graph file, move it and set graph.triples.") from None
            self.folder.write_record("graph", StepRecord(record.inputs))
        self.step("graph", [output], lambda: on_main_process(work))
        return ProgressionGraph.load(self.folder.graph)

    def stage2(self) -> None:
        def work() -> dict[str, Any]:
            from recap.models.recap_model import RecapModel
            from stage1.predictor import ObservationPredictor
            from stage2.training import train_stage2

            predictor = None
            if self.settings.ablation.uses_observations:
                predictor = ObservationPredictor.load(self.folder.stage1, self.settings)
            generator, state = train_stage2(
                self.corpus,
                self.settings,
                vocabulary=self.vocabulary,
                graph=self.graph(),
                predictor=predictor,
                checkpoints=self.folder.checkpoints("stage2"),
                cache=self.cache,
                start=self.init.load_writer(self.settings) if self.init else None,
            )
            seen = self._inherited_fingerprints() | read_fingerprints(self.folder.stage1)  # It may be another run's.
            self.save(RecapModel(predictor, generator, self._training_data()), seen)
            parameters = sum(parameter.numel() for parameter in generator.parameters())
            return {"parameters": parameters, "vocabulary": len(self.vocabulary), **training_results(state)}

        self.corpus.require_reports()
        if self.settings.ablation.uses_observations:
            self.guard("stage1", self.folder.stage1)
            if not self.is_done("stage1", self.folder.stage1):
                raise RecapError(
                    f"{self.folder.path} has no finished Stage 1 with these settings. Run `recap stage1` first, "
                    "give --stage1 RUN, or use `recap run`."
                )
        self.guard("stage2", self.folder.model)
        self.step("stage2", [self.trained_output(self.folder.model)], work)

    def train(self) -> None:
        if self.folder.record("stage2") is None:  # What is in the way should not wait for the end of Stage 1.
            self.guard("stage2", self.folder.model)
            if self.settings.ablation.uses_graph:
                self._graph_output().check()
        self.stage1()
        self.stage2()
