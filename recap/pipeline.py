"""One study's draft, from Python."""

import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from PIL import Image

from recap.core.console import warn
from recap.core.errors import RecapError
from recap.core.images.loading import load_image
from recap.core.labellers import load_labeller
from recap.core.settings.stored import find_model, read_model_settings
from recap.core.studies.observations import FINDINGS, observations_of
from recap.core.text.readable import NOTICE, readable

if TYPE_CHECKING:
    from stage1.predictor import Assessment
    from stage2.inputs import PriorRecord
    from stage2.model import RecapModel

ImageInput = str | os.PathLike[str] | Image.Image
Status = Literal["positive", "negative", "unmentioned"]

MAX_REPORT_CHARACTERS = 100_000


@dataclass(frozen=True)
class DraftObservation:
    name: str
    status: Status
    probability: float  # That the finding is present.


@dataclass(frozen=True, kw_only=True)
class Draft:
    report: str
    raw_report: str  # The model's own tokens, as `recap generate` writes them.
    observations: tuple[DraftObservation, ...]  # All 14; none from a model trained without Stage 1.
    progressions: tuple[str, ...]  # Of "Better", "Worse" and "No status change"; none for a first visit.
    follow_up: bool  # Was the draft written with a prior record?
    notice: str = NOTICE

    def __str__(self) -> str:
        return self.report

    def as_dict(self) -> dict[str, Any]:
        """What `recap report --format json` prints."""
        return {key: list(value) if isinstance(value, tuple) else value for key, value in asdict(self).items()}


class Pipeline:
    """Drafts reports with a trained or imported model. Make one with `from_pretrained`."""

    def __init__(self, model: "RecapModel") -> None:
        self._model = model
        self._labeller = load_labeller()

    @classmethod
    def from_pretrained(cls, model: str | os.PathLike[str]) -> "Pipeline":
        """`model` is a model folder, or the run folder that holds it."""
        folder = find_model(Path(model).expanduser())
        settings = read_model_settings(folder)  # A wrong folder is refused before torch loads.
        from stage2.model import RecapModel

        return cls(RecapModel.load(folder, settings))

    def report(
        self, image: ImageInput, *, prior_image: ImageInput | None = None, prior_report: str | None = None
    ) -> Draft:
        """Draft the report of `image`. For a follow-up give both the prior image and the prior report's text.

        Raises RecapError if an input cannot be used.
        """
        from stage2.inputs import Case

        prior = self._prior(prior_image, prior_report)
        (written,) = self._model.draft([Case(_open(image), prior)])
        assessment = written.assessment
        return Draft(
            report=readable(written.text),
            raw_report=written.text,
            observations=() if assessment is None else _observations(assessment),
            progressions=() if assessment is None else tuple(map(str, assessment.progressions)),
            follow_up=prior is not None,
        )

    def _prior(self, image: ImageInput | None, report: str | None) -> "PriorRecord | None":
        from stage2.inputs import PriorRecord

        if image is None and report is None:
            return None
        if image is None or report is None:
            raise RecapError(
                f"The prior {'image' if image is None else 'report'} is missing. The model reads a prior study's "
                "image and report together: give both, or neither."
            )
        if not isinstance(report, str):
            raise RecapError(f"prior_report must be the report's text, not a {type(report).__name__}.")
        if len(report) > MAX_REPORT_CHARACTERS:
            raise RecapError(
                f"The prior report has {len(report):,} characters; the limit is {MAX_REPORT_CHARACTERS:,}."
            )
        settings = self._model.settings
        length = len(self._model.writer.vocabulary.tokenize(report))
        if not length:
            raise RecapError("The prior report is empty. Give its text, or leave the prior study out.")
        if not settings.ablation.uses_prior:
            warn(f"This model was trained with ablation={settings.ablation} and ignores the prior study.")
            return None
        if length > settings.max_length - 2:
            warn(f"The prior report has {length} tokens; the model reads its first {settings.max_length - 2}.")
        return PriorRecord(_open(image), report, observations_of(self._labeller.label([report])[0]))


def _open(image: ImageInput) -> Image.Image:
    if not isinstance(image, str | os.PathLike | Image.Image):
        raise RecapError(f"An image must be a path or a PIL image, not a {type(image).__name__}.")
    return load_image(image if isinstance(image, Image.Image) else Path(image).expanduser())


def _observations(assessment: "Assessment") -> tuple[DraftObservation, ...]:
    statuses: dict[str, Status] = {
        found.finding: "positive" if found.positive else "negative" for found in assessment.observations
    }
    rows = zip(FINDINGS, assessment.probabilities, strict=True)
    return tuple(DraftObservation(name, statuses.get(name, "unmentioned"), chance) for name, chance in rows)
