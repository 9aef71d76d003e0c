"""What all runs share. Each step declares what it reads, by content, and is done again exactly when that changes.

Trained weights are never replaced unasked: the command stops and names the difference. The cheap steps name it and run
again.
"""

import copy
import os
import shutil
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Self

from recap.core.checksums import saved_files, trained_files, verify
from recap.core.console import note, warn
from recap.core.errors import RecapError
from recap.core.extensions import is_extension, source_digest
from recap.core.files import (
    content_digests,
    damage_reported,
    digest_file,
    files_under,
    read_json,
    read_versioned,
    write_versioned,
)
from recap.core.images.cache import prune_caches
from recap.core.outputs import Output
from recap.core.processes import on_first
from recap.core.settings.loading import KindSettings, as_flat
from recap.core.settings.stored import EARLIER_BEHAVIOUR, read_any_settings, weights_file
from recap.core.studies.store import cache_folder, load_corpus
from recap.experiments.runs import environment, first_release
from recap.experiments.runs.contents import Contents
from recap.experiments.runs.controls import Controls
from recap.experiments.runs.folder import (
    FORMAT_VERSION,
    HARMLESS_SETTINGS,
    TRAININGS,
    RunFolder,
    ScoreFolder,
    StepRecord,
    differences,
    save_drafts,
)
from recap.experiments.runs.overlap import fingerprints_of, seen_in_training, write_fingerprints
from recap.metrics.bootstrap import RESAMPLES
from recap.metrics.meteor import stop_meteor
from recap.metrics.predictions import read_predictions
from recap.metrics.protocols import find_protocol
from recap.metrics.scoring import SCORER_VERSION, score
from recap.models.card import write_card
from recap.models.kinds import Model, load_model, save_model
from recap.reports.labellers import load_labeller

if TYPE_CHECKING:
    from recap.core.training.checkpoints import TrainingState

_SETTINGS_OF = {"generate": ("generation.",), "score": ("protocol", "labeller")}
_DRAFTED_FROM = ("the model's files", "the test images' content")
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

    def __init__(
        self, corpus_path: Path, settings: KindSettings, out: Path, *, redo: bool = False, overwrite: bool = False
    ) -> None:
        self.corpus, self.corpus_path = load_corpus(corpus_path), corpus_path
        self.settings: KindSettings = settings
        self.folder, self.redo, self.overwrite = RunFolder(out), redo, overwrite
        self.cache = cache_folder(corpus_path) or out / "cache"
        for split in ("train", "val"):
            if not self.corpus.split(split):
                raise RecapError(f"{corpus_path} has no {split} studies. Training needs both train and val.")
        self._require_own_kind()
        find_protocol(settings.protocol, self.corpus)  # A misspelling should not wait for the end of training.
        self.labeller = load_labeller(settings.labeller)
        self.contents = Contents(self.corpus, self.cache)

    def _require_own_kind(self) -> None:
        """The two kinds have different steps, so the records of one would not protect its model from the other."""
        if (stored := self._manifest()) is not None:
            with damage_reported(self.folder.manifest):
                kind = stored["settings"]["kind"]
            if kind != self.settings.kind:
                raise RecapError(
                    f"{self.folder.path} is a run of the kind {kind}, not {self.settings.kind}. "
                    "Give its own --preset, or name another --out."
                )

    def _manifest(self) -> dict[str, Any] | None:
        if not self.folder.manifest.exists():
            return None
        try:
            return read_versioned(self.folder.manifest, version=FORMAT_VERSION)
        except RecapError as error:
            if self.overwrite:
                return None
            raise RecapError(f"{error} To replace it, pass --overwrite.") from None

    def variant(self, settings: KindSettings, out: Path) -> Self:
        """Another seed or ablation, which shares the loaded corpus, the vocabulary and the labeller."""
        other = copy.copy(self)
        other.settings, other.folder = settings, RunFolder(out)
        return other

    @abstractmethod
    def train(self) -> None:
        """Every step that leads to RUN/model."""

    @property
    def priors(self) -> int:
        """How many earlier studies the model may read."""
        return 1

    def reads(self, *splits: str, pixels: bool = True, priors: int | None = None) -> dict[str, str]:
        """The inputs of a step that reads these splits, with `priors` earlier studies each, by default the model's."""
        settings, priors, found = self.settings, priors or self.priors, {}
        for split in splits:
            found[f"the corpus's {split} split"] = self.contents.text(split, priors)
            if pixels:
                found[f"the {split} images' content"] = self.contents.pixels(
                    split, settings.limit, priors, laterals=settings.encoder.views > 1
                )
        return found

    def inputs(self, step: str) -> dict[str, Any]:
        """All that the step's result depends on."""
        prefixes = {**self.settings_of, **_SETTINGS_OF}[step]
        own = {
            key: value
            for key, value in as_flat(self.settings).items()
            if key.startswith(prefixes) and not key.endswith(HARMLESS_SETTINGS)
        }
        return own | self.read_by(step, own)

    def read_by(self, step: str, settings: Mapping[str, Any]) -> dict[str, Any]:
        """The files and data that a step with these `settings` reads."""
        found: dict[str, Any] = {}
        for key in ("encoder.name", "language_model.name", "stage2.extra_loss"):
            if is_extension(name := settings.get(key) or ""):
                found[f"the file of {key}"] = source_digest(name)
            elif name and (Path(name).expanduser() / "config.json").is_file():
                files = files_under(Path(name).expanduser()).items()
                found[f"the files of {key}"] = self.contents.files({n: path for n, path in files if n[0] != "."})
        if step == "generate":
            found["model"] = content_digests([weights_file(self.folder.model, self.settings)], self.cache / "models")[0]
            found["the model's files"] = self.contents.files(trained_files(self.folder.model))
            return found | self.reads("test")
        if step == "score":
            # Stage 1's scores come from drafting, and can change although no draft does.
            drafting = self.folder.record("generate")
            drafted = {key: drafting and drafting.inputs.get(key) for key in _DRAFTED_FROM}
            return found | drafted | self._scoring(self.folder.scores)
        if step == "graph":
            return found | self.reads("train", pixels=False)
        return found | self.reads("train", "val", priors=1 if step == "stage1" else None)

    def _scoring(self, folder: ScoreFolder) -> dict[str, Any]:
        earlier = self.folder.record("score")
        return {
            # Java's coming brings METEOR; its going is no reason to lose it.
            "Java": bool(shutil.which("java") or (earlier and earlier.inputs.get("Java"))),
            "labeller version": self.labeller.name,
            "scorer version": SCORER_VERSION,
            "predictions": digest_file(folder.predictions),
            "corpus": self.corpus.content_hash,
            "the corpus's provenance": self.contents.provenance(),
        }

    def scoring_inputs(self, control: ScoreFolder) -> dict[str, Any]:
        return {"protocol": self.settings.protocol, "labeller": self.settings.labeller} | self._scoring(control)

    def record_of(self, step: str, folder: RunFolder | None = None) -> StepRecord | None:
        """The step's record, here or in the run `folder`, as this release would have written it."""
        folder = folder or self.folder
        if (record := folder.record(step)) is None:
            return None
        if step in TRAININGS and first_release.is_old(record) and not (self.redo and self._in_doubt(step, folder)):
            record = first_release.migrated(record, self.corpus, self.read_by(step, record.inputs)) or record
        prefixes = self.settings_of.get(step, ("",))
        earlier = {key: old for key, old in EARLIER_BEHAVIOUR[self.settings.kind].items() if key.startswith(prefixes)}
        return replace(record, inputs=earlier | dict(record.inputs))

    def _in_doubt(self, step: str, folder: RunFolder) -> bool:
        return first_release.has_newer_images(self.corpus, folder.record_path(step))

    def is_done(self, step: str, output: Path, inputs: Mapping[str, Any] | None = None) -> bool:
        record = self.record_of(step)
        if record is None or not record.finished or not output.exists():
            return False
        return not differences(record.inputs, inputs or self.inputs(step))

    def output(self, path: Path) -> Output:
        """One of the run's results."""
        return Output(path, "a run's result", self.overwrite)

    def trained_output(self, path: Path) -> Output:
        """`_guard` has settled whether it may be replaced."""
        return Output(path, "a run's training", overwrite=True)

    def _guard(self, step: str, output: Path) -> None:
        """Refuse to discard training that was done with other settings or inputs, or that is not this run's."""
        record, checkpoints = self.record_of(step), self.folder.checkpoints(step)
        if record is None:
            for path in (output, checkpoints):
                if not self.overwrite and path.exists() and (path.is_file() or any(path.iterdir())):
                    raise RecapError(
                        f"{path} exists but was not trained here. Name another --out, or pass --overwrite."
                    )
            return
        finished = record.finished and output.exists()
        if (changes := differences(record.inputs, self.inputs(step))) and (finished or checkpoints.exists()):
            if self.redo:
                return
            raise RecapError(
                f"{_TITLES[step]} in {self.folder.path} was trained otherwise: {changes}. "
                "Give the same settings, name another --out, or add --redo to train it again."
            )
        if not finished:
            return
        try:
            self.verify(output, record)
        except RecapError as error:
            if not self.redo:
                raise RecapError(f"{error} Or add --redo to train it again.") from None
            self.folder.write_record(step, StepRecord(record.inputs))

    def verify(self, output: Path, record: StepRecord) -> None:
        """That a finished training's `output` is still what it wrote."""
        verify(output)

    def step(
        self,
        step: str,
        outputs: Sequence[Output],
        work: Callable[[], Mapping[str, Any]],
        inputs: Mapping[str, Any] | None = None,
    ) -> None:
        """A control's steps bring their own `inputs`, and have no title to be announced by."""
        title, inputs = _TITLES.get(step), inputs or self.inputs(step)
        if all(self.is_done(step, output.path, inputs) for output in outputs):
            if title:
                note(f"{title}: already done.")
            if step in TRAININGS:
                self._take_over(step, outputs)
            return
        on_first(lambda: self.adopt(step, outputs))
        for output in outputs:
            output.check()
        if step in TRAININGS:
            stop_meteor()  # An earlier run of this command may have left Java holding its memory.
            if self.settings.limit is None:  # Otherwise a trial would have to read every image.
                images = [image.path for study in self.corpus.studies for image in study.images]
                on_first(lambda: prune_caches(self.cache, images))
        record, started = self.record_of(step), time.monotonic()
        if record is None or (changes := differences(record.inputs, inputs)):
            self.folder.discard_checkpoints(step)
            if title and record is not None and record.finished:
                note(f"{title} runs again: {changes}.")
        self.folder.write_record(step, StepRecord(inputs))
        on_first(lambda: self._write_manifest(training=step in TRAININGS))
        results = {**work(), "seconds": round(time.monotonic() - started, 1)}
        self.folder.write_record(step, StepRecord(inputs, True, results))
        self.folder.discard_checkpoints(step)

    def _take_over(self, step: str, outputs: Sequence[Output]) -> None:
        """From now on, a training of the first release is held to the content that its images have today."""
        if not first_release.is_old(self.folder.record(step)) or (record := self.record_of(step)) is None:
            return
        if self._in_doubt(step, self.folder):
            warn(f"The images are newer than {_TITLES[step]}. If they were changed, and not just copied, add --redo.")
        else:
            on_first(lambda: self.adopt(step, outputs))
            self.folder.write_record(step, record)

    def adopt(self, step: str, outputs: Sequence[Output]) -> None:
        """The first release kept no ledger, but its record of a step shows who wrote the outputs."""
        if first_release.is_old(self.folder.record(step)):
            for output in outputs:
                output.adopt(saved_files(output.path) if output.path.is_dir() else ())

    def _write_manifest(self, *, training: bool) -> None:
        """Versions and hardware stay those of the last training, wherever the run is drafted or scored later."""
        if training or (earlier := self._manifest()) is None:
            made_with = {"versions": environment.versions(), "hardware": environment.hardware()}
        else:
            made_with = {key: earlier[key] for key in ("versions", "hardware")}
        provenance = self.corpus.provenance
        corpus = {"hash": self.corpus.content_hash, "format": provenance.format, "synthetic": provenance.synthetic}
        manifest = {
            "settings": self.settings.model_dump(mode="json"),
            "corpus": {"path": os.path.relpath(self.corpus_path.resolve(), self.folder.path.resolve()), **corpus},
            **made_with,
        }
        write_versioned(self.folder.manifest, manifest, version=FORMAT_VERSION)

    def save(self, model: Model, inherited: Collection[str] = ()) -> None:
        """As RUN/model, with the fingerprints of its training studies and of those that it `inherited`."""
        studies = self.contents.studies("train", self.settings.limit, self.priors)

        def write(folder: Path) -> None:
            model.save(folder)
            write_fingerprints(folder, {*fingerprints_of(studies, self.cache), *inherited})

        on_first(lambda: save_model(write, self.trained_output(self.folder.model)))

    def load(self) -> Model:
        """RUN/model, decoding as this command's settings say. Those that it was saved with stay as they are."""
        return load_model(self.folder.model, self.settings, trust_code=True)

    def complete(self, *, controls: bool = False) -> dict[str, Any]:
        """Every step not yet done. Returns the content of metrics.json."""
        self.corpus.require_reports()
        if not self.corpus.split("test"):
            cure = "Use `recap stage1` and `recap stage2`" if self.settings.kind == "recap" else "Give it a test split"
            raise RecapError(f"{self.corpus_path} has no test studies to score. {cure}.")
        outputs = {"generate": [self.output(self.folder.predictions)], "score": self.score_outputs(self.folder.scores)}
        # Neither a missing image nor a file in the way should wait for the end of training.
        self.reads("test")
        for step in outputs:
            for output in outputs[step] if self.folder.record(step) is None else ():
                output.check()
        self.train()
        self.step("generate", outputs["generate"], self._generate)
        self.step("score", outputs["score"], lambda: on_first(self._score))
        metrics: dict[str, Any] = read_json(self.folder.metrics)
        if read_any_settings(self.folder.model).generation == self.settings.generation:  # Or they are not its scores.
            on_first(lambda: write_card(self.folder.model, self.settings.description, metrics))
        if controls:
            Controls(self).complete()
        return metrics

    def _generate(self) -> dict[str, Any]:
        from recap.experiments.runs.generation import draft_studies, studies_of
        from stage1.predictor import score_assessments

        studies = studies_of(self.corpus, "test", self.settings.limit)
        drafts = draft_studies(self.load(), self.corpus, studies, self.cache)
        on_first(lambda: save_drafts(self.output(self.folder.predictions), studies, [draft.text for draft in drafts]))
        assessments = [draft.assessment for draft in drafts if draft.assessment is not None]
        return {
            "stage1": score_assessments(assessments, studies, self.corpus) if assessments else None,
            "seen_in_training": len(seen_in_training(self.folder.model, self.corpus, studies, self.cache)),
        }

    def score_outputs(self, folder: ScoreFolder) -> list[Output]:
        return [self.output(folder.metrics), self.output(folder.statistics)]

    def score_drafts(self, folder: ScoreFolder, resamples: int = 0, **extras: object) -> None:
        scores = score(
            read_predictions(folder.predictions),
            corpus=self.corpus,
            protocol=self.settings.protocol,
            labeller=self.labeller,
            resamples=resamples,
            partial=self.settings.limit is not None,
        )
        with self.output(folder.metrics).file() as metrics, self.output(folder.statistics).file() as statistics:
            scores.statistics.save(statistics)
            write_versioned(metrics, scores.as_dict() | extras, version=FORMAT_VERSION)

    def _score(self) -> dict[str, Any]:
        drafting = self.folder.record("generate")
        assert drafting is not None
        found = {key: drafting.results[key] for key in ("stage1", "seen_in_training")}
        self.score_drafts(self.folder.scores, RESAMPLES, trial=self.settings.limit is not None, **found)
        return {}


def training_results(state: "TrainingState") -> dict[str, Any]:
    return {"steps": state.step, "best_step": state.best_step, "history": state.history}
