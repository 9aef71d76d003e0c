"""The baselines and controls of a run: for each, a step that drafts and a step that scores."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from recap.core.console import warn
from recap.core.files import digest_file, remove
from recap.core.metrics.predictions import as_predictions, read_predictions, write_predictions
from recap.core.metrics.protocols import find_protocol
from recap.core.processes import on_first, process_count
from recap.core.settings.schema import Ablation, Settings
from recap.kinds import Model, load_model
from recap.runs.baselines import best_constant
from recap.runs.folder import CONTROLS, RECAP_CONTROLS, ScoreFolder

if TYPE_CHECKING:
    from recap.runs.base import BaseRun


class Controls:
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
                on_first(partial(remove, folder.path))
                continue
            try:
                self._complete(name, folder)
            except Exception as error:  # Whatever it is, the model and its scores are still good.
                if process_count() > 1:  # But the other processes would wait for this one for ever.
                    raise
                remove(folder.metrics)
                warn(f"The control '{name}' failed and is left out of tables: {type(error).__name__}: {error}")

    def _complete(self, name: str, folder: ScoreFolder) -> None:
        def draft() -> dict[str, Any]:
            rows = as_predictions(self.studies, self._drafts(name))
            on_first(lambda: write_predictions(folder.predictions, rows))
            return {}

        def score() -> dict[str, Any]:
            on_first(lambda: folder.save(self.run.score_drafts(folder.predictions)))
            return {}

        run = self.run
        run.step(f"draft-{name}", folder.predictions, draft, inputs=self._inputs(name))
        scoring = run.inputs("score") | {"predictions": digest_file(folder.predictions)}
        run.step(f"score-{name}", folder.metrics, score, inputs=scoring)

    def _inputs(self, name: str) -> dict[str, Any]:
        if name == "constant":  # The best report under one protocol need not be the best under another.
            return {"protocol": self.settings.protocol, "limit": self.settings.limit, **self.run.data}
        if name == "reference":
            return {"limit": self.settings.limit, **self.run.data}
        if name == "prior":
            return {"constant": digest_file(self.run.folder.control("constant").predictions), **self.run.data}
        inputs = self.run.inputs("generate")
        return {key: value for key, value in inputs.items() if name != "nearest" or not key.startswith("generation.")}

    def _drafts(self, name: str) -> list[str]:
        if name == "constant":
            protocol = find_protocol(self.settings.protocol, self.corpus)
            return [best_constant(self.corpus, protocol, self.settings.limit)] * len(self.studies)
        if name == "reference":  # The ceiling: it is below 1 wherever drafts and references are read differently.
            return [study.report for study in self.studies]
        if name == "prior":
            constant = read_predictions(self.run.folder.control("constant").predictions)[0].hypothesis
            return [constant if prior is None else prior.report for prior in map(self.corpus.prior_of, self.studies)]

        from recap.runs import model_controls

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
        return load_model(self.run.folder.model, trust_code=True)
