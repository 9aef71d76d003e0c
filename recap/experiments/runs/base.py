"""What a run of any model does: train, draft the test split, score it, and do the same for the controls."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from recap.core.console import warn
from recap.core.errors import RecapError
from recap.core.files import read_json, write_versioned
from recap.core.outputs import Output
from recap.core.processes import on_main_process, process_count
from recap.core.settings.loading import KindSettings
from recap.core.settings.stored import read_any_settings
from recap.core.studies.corpus import Corpus
from recap.experiments.runs.controls import Controls
from recap.experiments.runs.folder import CONTROLS, FORMAT_VERSION, RunFolder, ScoreFolder, save_drafts
from recap.experiments.runs.impressions import impression_corpus, save_impressions
from recap.experiments.runs.leakage import fingerprints_of, seen_in_training, write_fingerprints
from recap.experiments.runs.tracking import StepTracker
from recap.metrics.bootstrap import RESAMPLES
from recap.metrics.predictions import read_predictions
from recap.metrics.scoring import score
from recap.models.card import write_card
from recap.models.registry import load_model, save_model
from recap.models.report_model import ReportModel

if TYPE_CHECKING:
    from recap.core.training.checkpoints import TrainingState


class BaseRun(StepTracker[KindSettings], ABC):
    """One model, from a corpus to its scores. Each kind of model adds its training."""

    without_test_split = "Give it a test split"  # The advice for a corpus that has none.

    @property
    def reads_indication(self) -> bool:
        return False

    @property
    def writes_impression(self) -> bool:
        return False

    @abstractmethod
    def train(self) -> None:
        """Every step that leads to RUN/model."""

    @property
    @abstractmethod
    def controls(self) -> Sequence[str]:
        """Those that this model has."""

    @contextmanager
    def opened(
        self, *, stage1: Path | None = None, init: Path | None = None, explicit: Collection[str] = ()
    ) -> Iterator[Self]:
        """Locked, after `--stage1` or `--init` has been applied. `explicit` are the settings that the user gave."""
        if stage1 or init:
            raise RecapError(f"This model has none of RECAP's stages. Leave {'--stage1' if stage1 else '--init'} out.")
        with self.folder.locked():
            yield self

    def variant(self, settings: KindSettings, out: Path) -> Self:
        """Another seed or ablation, which shares the loaded corpus, the vocabulary and the labeller."""
        other = copy.copy(self)
        other.settings, other.folder = settings, RunFolder(out)
        return other

    def save(self, model: ReportModel, inherited: Collection[str] = ()) -> None:
        """As RUN/model, with the fingerprints of its training studies and of those that it `inherited`."""

        def write(folder: Path) -> None:
            model.save(folder)
            self.save_fingerprints(folder, self.priors, inherited)

        on_main_process(lambda: save_model(write, self.trained_output(self.folder.model)))

    def save_fingerprints(self, folder: Path, priors: int, inherited: Collection[str]) -> None:
        studies = self.digests.studies("train", self.settings.limit, priors)
        write_fingerprints(folder, {*fingerprints_of(studies, self.cache), *inherited})

    def load(self) -> ReportModel:
        """RUN/model, decoding as this command's settings say. Those that it was saved with stay as they are."""
        return load_model(self.folder.model, self.settings, trust_code=True)

    def complete(self, *, controls: bool = False) -> dict[str, Any]:
        """Every step not yet done. Returns the content of metrics.json."""
        self.corpus.require_reports()
        if not self.corpus.split("test"):
            raise RecapError(f"{self.corpus_path} has no test studies to score. {self.without_test_split}.")
        folders = [self.folder.scores, *[self.folder.impressions] * self._scores_impressions]
        outputs = {
            "generate": [self.output(folder.predictions) for folder in folders],
            "score": [output for folder in folders for output in self._score_outputs(folder)],
        }
        # Neither a missing image nor a file in the way should wait for the end of training.
        self.reads("test")
        for step in outputs:
            for output in outputs[step] if self.folder.record(step) is None else ():
                output.check()
        self.train()
        self.step("generate", outputs["generate"], self._generate)
        self.step("score", outputs["score"], lambda: on_main_process(self._score))
        metrics: dict[str, Any] = read_json(self.folder.metrics)
        if read_any_settings(self.folder.model).generation == self.settings.generation:  # Or they are not its scores.
            on_main_process(lambda: write_card(self.folder.model, self.settings.description, metrics))
        if self._scores_impressions:
            metrics["impression"] = read_json(self.folder.impressions.metrics)
        if controls:
            self._complete_controls()
        return metrics

    @property
    def _scores_impressions(self) -> bool:
        return self.writes_impression and any(
            each.impression for each in self.corpus.split("test")[: self.settings.limit]
        )

    def _generate(self) -> dict[str, Any]:
        from recap.experiments.runs.generation import draft_studies, studies_of
        from stage1.predictor import score_assessments

        studies = studies_of(self.corpus, "test", self.settings.limit)
        drafts = draft_studies(self.load(), self.corpus, studies, self.cache)
        on_main_process(
            lambda: save_drafts(self.output(self.folder.predictions), studies, [draft.text for draft in drafts])
        )
        if self._scores_impressions:
            output = self.output(self.folder.impressions.predictions)
            on_main_process(lambda: save_impressions(output, studies, [draft.impression or "" for draft in drafts]))
        assessments = [draft.assessment for draft in drafts if draft.assessment is not None]
        return {
            "stage1": score_assessments(assessments, studies, self.corpus) if assessments else None,
            "seen_in_training": len(seen_in_training(self.folder.model, self.corpus, studies, self.cache)),
        }

    def _score_outputs(self, folder: ScoreFolder) -> list[Output]:
        return [self.output(folder.metrics), self.output(folder.statistics)]

    def _score_drafts(
        self, folder: ScoreFolder, resamples: int = 0, corpus: Corpus | None = None, **extras: object
    ) -> dict[str, Any]:
        scores = score(
            read_predictions(folder.predictions),
            corpus=corpus or self.corpus,
            protocol=self.settings.protocol,
            labeller=self.labeller,
            resamples=resamples,
            partial=self.settings.limit is not None,
            indication=self.reads_indication,
        )
        with self.output(folder.metrics).file() as metrics, self.output(folder.statistics).file() as statistics:
            scores.statistics.save(statistics)
            write_versioned(metrics, scores.as_dict() | extras, version=FORMAT_VERSION)
        return {}

    def _score(self) -> dict[str, Any]:
        drafting = self.folder.record("generate")
        assert drafting is not None
        found = {key: drafting.results[key] for key in ("stage1", "seen_in_training")}
        trial = self.settings.limit is not None
        if self._scores_impressions:
            impressions = impression_corpus(self.corpus, self.labeller)
            self._score_drafts(self.folder.impressions, RESAMPLES, impressions, trial=trial)
        return self._score_drafts(self.folder.scores, RESAMPLES, trial=trial, **found)

    def _complete_controls(self) -> None:
        """A control that fails is left out with a warning, and tried again by the next command."""
        controls = Controls(self, self.load)
        for name in CONTROLS:
            if name not in self.controls or not controls.applies(name):
                on_main_process(partial(self._discard_control, name, "draft", "score"))
                continue
            try:
                self._complete_control(name, controls)
            except Exception as error:  # Whatever it is, the model and its scores are still good.
                if process_count() > 1:  # But the other processes would wait for this one for ever.
                    raise
                self._discard_control(name, "score")
                warn(f"The control '{name}' failed and is left out of tables: {type(error).__name__}: {error}")

    def _complete_control(self, name: str, controls: Controls) -> None:
        folder = self.folder.control(name)
        output = self.output(folder.predictions)

        def draft() -> dict[str, Any]:
            texts = controls.drafts(name)
            on_main_process(lambda: save_drafts(output, controls.studies, texts))
            return {}

        self.step(f"draft-{name}", [output], draft, controls.inputs(name))
        outputs, inputs = self._score_outputs(folder), self.scoring_inputs(folder)
        self.step(f"score-{name}", outputs, lambda: on_main_process(lambda: self._score_drafts(folder)), inputs)

    def _discard_control(self, name: str, *steps: str) -> None:
        folder = self.folder.control(name)
        outputs = {"draft": [self.output(folder.predictions)], "score": self._score_outputs(folder)}
        for step in steps:
            self.adopt(f"{step}-{name}", outputs[step])
            for output in outputs[step]:
                output.discard()
            self.folder.record_path(f"{step}-{name}").unlink(missing_ok=True)


def training_results(state: "TrainingState") -> dict[str, Any]:
    return {"steps": state.step, "best_step": state.best_step, "history": state.history}
