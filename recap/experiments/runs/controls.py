"""The baselines and controls of a run: constant, retrieved, copied, shuffled and oracle drafts."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from recap.core.files import digest_file
from recap.core.studies.study import SPLITS
from recap.experiments.runs.baselines import best_constant
from recap.experiments.runs.tracking import StepTracker
from recap.metrics.predictions import read_predictions
from recap.metrics.protocols import find_protocol
from recap.models.report_model import ReportModel


class Controls:
    """The drafts of one run's controls, and the inputs on which each depends."""

    def __init__(self, run: StepTracker[Any], load_model: Callable[[], ReportModel]) -> None:
        self.run, self.corpus, self.settings, self._model = run, run.corpus, run.settings, cache(load_model)
        self.studies = run.corpus.split("test")[: run.settings.limit]

    def applies(self, name: str) -> bool:
        """Has the test split what the control needs?"""
        if name == "prior":
            return any(study.prior_id is not None for study in self.studies)
        return name != "shuffled" or len({study.patient_id for study in self.studies}) > 1

    def inputs(self, name: str) -> dict[str, Any]:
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

    def drafts(self, name: str) -> list[str]:
        if name == "constant":
            protocol = find_protocol(self.settings.protocol, self.corpus)
            return [best_constant(self.corpus, protocol, self.settings.limit)] * len(self.studies)
        if name == "reference":  # The ceiling: it is below 1 wherever drafts and references are read differently.
            return [study.report for study in self.studies]
        if name == "prior":
            constant = read_predictions(self.run.folder.control("constant").predictions)[0].hypothesis
            return [constant if prior is None else prior.report for prior in map(self.corpus.prior_of, self.studies)]

        from recap.experiments.runs import model_controls

        model, own = self._model(), []
        if model.is_deterministic:  # Its drafts of unchanged cases need not be generated again.
            own = [row.hypothesis for row in read_predictions(self.run.folder.predictions)]
        drafters: dict[str, Callable[..., list[str]]] = {
            "nearest": model_controls.nearest_reports,
            "shuffled": partial(model_controls.shuffled_drafts, own=own),
            "oracle": model_controls.oracle_drafts,
        }
        return drafters[name](model, self.corpus, self.studies, self.run.cache)
