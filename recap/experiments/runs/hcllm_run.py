"""The one step that trains HC-LLM."""

from pathlib import Path
from typing import Any

from recap.core.checksums import copy_saved
from recap.core.processes import on_main_process
from recap.core.settings.hcllm import HcllmSettings
from recap.core.settings.stored import write_model_settings
from recap.experiments.runs.base import BaseRun, training_results
from recap.experiments.runs.folder import CONTROLS, RECAP_CONTROLS, RunFolder
from recap.models.registry import save_model, train_hcllm

STEP = "hcllm"
_SECTIONS = ("encoder.", "lora.", "projection.", "language_model.", "constraints.", "training.")
_SETTINGS_OF = {STEP: ("seed", "cleaner", "max_length", "inputs", "precision", "limit", *_SECTIONS)}


class HcllmRun(BaseRun[HcllmSettings]):
    """A run of the baseline."""

    settings_of = _SETTINGS_OF

    @property
    def controls(self) -> list[str]:
        return [name for name in CONTROLS if name not in RECAP_CONTROLS]

    def train(self) -> None:
        def work() -> dict[str, Any]:
            checkpoints = self.folder.checkpoints(STEP)
            model, state = train_hcllm(self.corpus, self.settings, checkpoints=checkpoints, cache=self.cache)
            self.save(model)
            sizes = {"parameters": model.parameter_count(), "language_model_parameters": model.language.parameter_count}
            return sizes | training_results(state)

        self.guard(STEP, self.folder.model)
        self.step(STEP, [self.trained_output(self.folder.model)], work)

    def borrow_model(self, donor: RunFolder) -> None:
        """Take the finished model of a run whose settings differ only in how it drafts."""

        def copy(folder: Path) -> None:
            copy_saved(donor.model, folder)
            write_model_settings(folder, self.settings)

        record = donor.record(STEP)
        assert record is not None and record.finished
        if self.folder.record(STEP) is None:
            self.guard(STEP, self.folder.model)
        if self.folder.record(STEP) != record or not self.folder.model.is_dir():
            on_main_process(lambda: save_model(copy, self.trained_output(self.folder.model)))
            self.folder.write_record(STEP, record)
