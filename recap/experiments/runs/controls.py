"""The baselines and controls of a run: for each, a step that drafts and a step that scores."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from recap.core.console import warn
from recap.core.files import digest_file
from recap.core.processes import on_first, process_count
from recap.core.settings.schema import Ablation, Settings
from recap.core.studies.study import SPLITS
from recap.experiments.runs.baselines import best_constant
from recap.experiments.runs.folder import CONTROLS, RECAP_CONTROLS, ScoreFolder, save_drafts
from recap.metrics.predictions import read_predictions
from recap.metrics.protocols import find_protocol
from recap.models.kinds import Model

if TYPE_CHECKING:
    from recap.experiments.runs.base import BaseRun


class Controls:
    """Of one run."""

    def __init__(self, run: "BaseRun[Any]") -> None:
        self.run, self.corpus, self.settings = run, run.corpus, run.settings
        self.studies = run.corpus.split("test")[: run.settings.limit]

    def applicable(self) -> list[str]:
        is_recap = isinstance(self.settings, Settings)
        if is_recap and self.settings.ablation is not Ablation.NONE:
            return []
        applies = {
            "prior": any(study.prior_id is not None for study in self.studies),
            "shuffled": len({study.patient_id for study in self.studies}) > 1,
            **dict.fromkeys(RECAP_CONTROLS, is_recap),
        }
        return [name for name in CONTROLS if applies.get(name, True)]

    def complete(self) -> None:
        """A control that fails is left out with a warning, and tried again by the next command."""
        applicable = self.applicable()
        for name in CONTROLS:
            folder = self.run.folder.control(name)
            if name not in applicable:
                on_first(partial(self._discard, name, folder))
                continue
            try:
                self._complete(name, folder)
            except Exception as error:  # Whatever it is, the model and its scores are still good.
                if process_count() > 1:  # But the other processes would wait for this one for ever.
                    raise
                self._discard(name, folder, steps=("score",))
                warn(f"The control '{name}' failed and is left out of tables: {type(error).__name__}: {error}")

    def _discard(self, name: str, folder: ScoreFolder, steps: Sequence[str] = ("draft", "score")) -> None:
        outputs = {"draft": [self.run.output(folder.predictions)], "score": self.run.score_outputs(folder)}
        for step in steps:
            self.run.adopt(f"{step}-{name}", outputs[step])
            for output in outputs[step]:
                output.discard()
            self.run.folder.record_path(f"{step}-{name}").unlink(missing_ok=True)

    def _complete(self, name: str, folder: ScoreFolder) -> None:
        run = self.run
        output = run.output(folder.predictions)

        def draft() -> dict[str, Any]:
            texts = self._drafts(name)
            on_first(lambda: save_drafts(output, self.studies, texts))
            return {}

        def score() -> dict[str, Any]:
            on_first(lambda: run.score_drafts(folder))
            return {}

        run.step(f"draft-{name}", [output], draft, inputs=self._inputs(name))
        run.step(f"score-{name}", run.score_outputs(folder), score, inputs=run.scoring_inputs(folder))

    def _inputs(self, name: str) -> dict[str, Any]:
        run, limit = self.run, self.settings.limit
        if name == "constant":  # The best report under one protocol need not be the best under another.
            return {"protocol": self.settings.protocol, "limit": limit, **run.reads(*SPLITS, pixels=False)}
        if name == "reference":
            return {"limit": limit, **run.reads("test", pixels=False)}
        if name == "prior":
            constant = digest_file(run.folder.control("constant").predictions)
            return {"constant": constant, **run.reads("test", pixels=False)}
        inputs = run.inputs("generate")
        if name == "nearest":
            return {key: inputs[key] for key in inputs if not key.startswith("generation.")} | run.reads("train")
        return inputs

    def _drafts(self, name: str) -> list[str]:
        if name == "constant":
            protocol = find_protocol(self.settings.protocol, self.corpus)
            return [best_constant(self.corpus, protocol, self.settings.limit)] * len(self.studies)
        if name == "reference":  # The ceiling: it is below 1 wherever drafts and references are read differently.
            return [study.report for study in self.studies]
        if name == "prior":
            constant = read_predictions(self.run.folder.control("constant").predictions)[0].hypothesis
            return [constant if prior is None else prior.report for prior in map(self.corpus.prior_of, self.studies)]

        from recap.experiments.runs import model_controls

        own = []
        if not isinstance(self.settings, Settings):  # A language model's drafts are dear, and nothing in them is drawn.
            own = [row.hypothesis for row in read_predictions(self.run.folder.predictions)]
        drafters: dict[str, Callable[..., list[str]]] = {
            "nearest": model_controls.nearest_reports,
            "shuffled": partial(model_controls.shuffled_drafts, own=own),
            "oracle": model_controls.oracle_drafts,
        }
        return drafters[name](self._model, self.corpus, self.studies, self.run.cache)

    @cached_property
    def _model(self) -> Model:
        return self.run.load()
