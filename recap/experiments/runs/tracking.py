"""Content-addressed steps, as in make or DVC: each records what it read, and runs again exactly when that changes.

Trained weights are never replaced unasked: the command stops and names the difference. The cheap steps name it and run
again.
"""

import os
import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Generic

from recap.core.checksums import saved_files, trained_files, verify
from recap.core.console import note, warn
from recap.core.errors import RecapError
from recap.core.extensions import is_extension, source_digest
from recap.core.files import (
    content_digests,
    damage_reported,
    digest,
    digest_file,
    files_under,
    read_versioned,
    write_versioned,
)
from recap.core.images.cache import prune_caches
from recap.core.outputs import Output
from recap.core.processes import on_main_process
from recap.core.settings.loading import KindSettings, as_flat
from recap.core.settings.stored import EARLIER_BEHAVIOUR, weights_file
from recap.core.studies.store import cache_folder, load_corpus
from recap.core.training.curves import CurveDestination, require_tracker, sending_curves
from recap.experiments.runs import environment, migration
from recap.experiments.runs.digests import CorpusDigests
from recap.experiments.runs.folder import (
    FORMAT_VERSION,
    HARMLESS_SETTINGS,
    TRAININGS,
    RunFolder,
    ScoreFolder,
    StepRecord,
    differences,
)
from recap.metrics.nlg.meteor import stop_meteor
from recap.metrics.protocols import find_protocol
from recap.metrics.registry import displays
from recap.metrics.scoring import SCORER_VERSION
from recap.reports.labellers import load_labeller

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


class StepTracker(Generic[KindSettings]):
    """Knows which steps of a run are up to date, and runs the others. Hold `folder.locked()` meanwhile."""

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
        if settings.log_with:
            require_tracker(settings.log_with)
        self.labeller = load_labeller(settings.labeller)
        self.digests = CorpusDigests(self.corpus, self.cache)

    def _require_own_kind(self) -> None:
        """Kinds of model have different steps, so the records of one would not protect its model from the other."""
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

    @property
    def priors(self) -> int:
        """How many earlier studies the model may read."""
        return 1

    def reads(self, *splits: str, pixels: bool = True, priors: int | None = None) -> dict[str, str]:
        """The inputs of a step that reads these splits, with `priors` earlier studies each, by default the model's."""
        settings, priors, found = self.settings, priors or self.priors, {}
        for split in splits:
            found[f"the corpus's {split} split"] = self.digests.text(split, priors)
            if pixels:
                found[f"the {split} images' content"] = self.digests.pixels(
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
                found[f"the files of {key}"] = self.digests.files({n: path for n, path in files if n[0] != "."})
        if step == "generate":
            found["model"] = content_digests([weights_file(self.folder.model, self.settings)], self.cache / "models")[0]
            found["the model's files"] = self.digests.files(trained_files(self.folder.model))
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
            "the list of metrics": digest(list(displays())),
            "predictions": digest_file(folder.predictions),
            "corpus": self.corpus.content_hash,
            "the corpus's provenance": self.digests.provenance(),
        }

    def scoring_inputs(self, control: ScoreFolder) -> dict[str, Any]:
        return {"protocol": self.settings.protocol, "labeller": self.settings.labeller} | self._scoring(control)

    def record_of(self, step: str, folder: RunFolder | None = None) -> StepRecord | None:
        """The step's record, here or in the run `folder`, as this release would have written it."""
        folder = folder or self.folder
        if (record := folder.record(step)) is None:
            return None
        if (
            step in TRAININGS
            and migration.is_legacy(record)
            and not (self.redo and self._has_newer_images(step, folder))
        ):
            record = migration.migrated(record, self.corpus, self.read_by(step, record.inputs)) or record
        prefixes = self.settings_of.get(step, ("",))
        earlier = {key: old for key, old in EARLIER_BEHAVIOUR[self.settings.kind].items() if key.startswith(prefixes)}
        return replace(record, inputs=earlier | dict(record.inputs))

    def _has_newer_images(self, step: str, folder: RunFolder) -> bool:
        return migration.has_newer_images(self.corpus, folder.record_path(step))

    def is_done(self, step: str, output: Path, inputs: Mapping[str, Any] | None = None) -> bool:
        record = self.record_of(step)
        if record is None or not record.finished or not output.exists():
            return False
        return not differences(record.inputs, inputs or self.inputs(step))

    def output(self, path: Path) -> Output:
        """One of the run's results."""
        return Output(path, "a run's result", self.overwrite)

    def trained_output(self, path: Path) -> Output:
        """`guard` has settled whether it may be replaced."""
        return Output(path, "a run's training", overwrite=True)

    def guard(self, step: str, output: Path) -> None:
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
                f"Give the same settings (--preset {self.folder.manifest}), name another --out, or add --redo to train "
                "it again."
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
                self._migrate_record(step, outputs)
            return
        on_main_process(lambda: self.adopt(step, outputs))
        for output in outputs:
            output.check()
        if step in TRAININGS:
            stop_meteor()  # An earlier run of this command may have left Java holding its memory.
            if self.settings.limit is None:  # Otherwise a trial would have to read every image.
                images = [image.path for study in self.corpus.studies for image in study.images]
                on_main_process(lambda: prune_caches(self.cache, images))
        record, started = self.record_of(step), time.monotonic()
        if record is None or (changes := differences(record.inputs, inputs)):
            self.folder.discard_checkpoints(step)
            if title and record is not None and record.finished:
                note(f"{title} runs again: {changes}.")
        self.folder.write_record(step, StepRecord(inputs))
        on_main_process(lambda: self._write_manifest(training=step in TRAININGS))
        tracker, checkpoints = self.settings.log_with, self.folder.checkpoints(step).parent
        with sending_curves(CurveDestination(tracker, self.folder.curves, checkpoints) if tracker else None):
            results = {**work(), "seconds": round(time.monotonic() - started, 1)}
        self.folder.write_record(step, StepRecord(inputs, True, results))
        self.folder.discard_checkpoints(step)

    def _migrate_record(self, step: str, outputs: Sequence[Output]) -> None:
        """From now on, a training of the first release is held to the content that its images have today."""
        if not migration.is_legacy(self.folder.record(step)) or (record := self.record_of(step)) is None:
            return
        if self._has_newer_images(step, self.folder):
            warn(f"The images are newer than {_TITLES[step]}. If they were changed, and not just copied, add --redo.")
        else:
            on_main_process(lambda: self.adopt(step, outputs))
            self.folder.write_record(step, record)

    def adopt(self, step: str, outputs: Sequence[Output]) -> None:
        """The first release kept no ledger, but its record of a step shows who wrote the outputs."""
        if migration.is_legacy(self.folder.record(step)):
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
