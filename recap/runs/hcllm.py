"""The one step that trains HC-LLM."""

import shutil
from typing import Any

from recap.core.files import atomic_folder
from recap.core.processes import on_first
from recap.core.settings.hcllm import HcllmSettings
from recap.core.settings.stored import SETTINGS_FILE
from recap.kinds import train_hcllm
from recap.runs.base import BaseRun, training_results
from recap.runs.folder import RunFolder

STEP = "hcllm"
_SECTIONS = ("encoder.", "lora.", "projection.", "language_model.", "constraints.", "training.")
_SETTINGS_OF = {STEP: ("seed", "cleaner", "max_length", "inputs", "precision", "limit", *_SECTIONS)}


class HcllmRun(BaseRun[HcllmSettings]):
    settings_of = _SETTINGS_OF

    def train(self) -> None:
        def work() -> dict[str, Any]:
            checkpoints = self.folder.checkpoints(STEP)
            model, state = train_hcllm(self.corpus, self.settings, checkpoints=checkpoints, cache=self.cache)
            on_first(lambda: model.save(self.folder.model))
            return {**model.parameter_counts(), **training_results(state)}

        self._guard(STEP, self.folder.model)
        self.step(STEP, self.folder.model, work)

    def borrow_model(self, donor: RunFolder) -> None:
        """Take the finished model of a run whose settings differ only in how it drafts."""

        def copy() -> None:
            with atomic_folder(self.folder.model, marker=SETTINGS_FILE) as scratch:
                shutil.copytree(donor.model, scratch, dirs_exist_ok=True)

        record = donor.record(STEP)
        assert record is not None and record.finished
        if self.folder.record(STEP) != record or not self.folder.model.is_dir():
            on_first(copy)
            self.folder.write_record(STEP, record)
