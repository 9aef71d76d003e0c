"""One study's draft, from Python."""

import os
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image

from recap.core.console import warn
from recap.core.errors import RecapError
from recap.core.images.loading import load_image
from recap.core.labellers import load_labeller
from recap.core.settings.hcllm import HcllmSettings, Inputs
from recap.core.studies.observations import FINDINGS, Observation, observations_of
from recap.core.text.readable import readable
from recap.core.text.vocabulary import Vocabulary
from recap.corrections import parse_corrections
from recap.draft import Draft, DraftObservation, ImageInput, Prior, Status
from recap.hub import locate_model
from recap.kinds import Model, load_model

if TYPE_CHECKING:
    from stage2.cases import PriorRecord
    from stage2.corrections import Corrections
    from stage2.model import Written

MAX_REPORT_CHARACTERS = 100_000


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    """What a model reads and predicts."""

    views: int  # 2 if it reads the lateral view too.
    priors: int
    partial_history: bool  # Does it take a prior's image without its report, and the reverse?
    observations: bool
    finding_progressions: bool


class Pipeline:
    """Drafts reports with a trained or imported model. Make one with `from_pretrained`. Threads may share it."""

    def __init__(self, model: Model) -> None:
        from stage2.model import RecapModel

        self._model = model
        self._recap = model if isinstance(model, RecapModel) else None  # It alone corrects and explains.
        self._labeller = load_labeller()
        self._lock = threading.Lock()
        if isinstance(model, RecapModel):
            partial_history = model.settings.history.partial_dropout > 0
        else:
            partial_history = model.settings.inputs is not Inputs.BOTH
        recap = self._recap
        self.capabilities = Capabilities(
            views=1 if recap is None else recap.views,
            priors=model.priors,
            partial_history=partial_history,
            observations=recap is not None and recap.predictor is not None,
            finding_progressions=recap is not None and recap.writer.network.change_embedding is not None,
        )

    @classmethod
    def from_pretrained(cls, model: str | os.PathLike[str], *, trust_code: bool = False) -> "Pipeline":
        """`model` is a model folder, the run folder that holds it, or a hub id.

        A model that was trained with an encoder from its author's own file imports that only with `trust_code`.
        """
        return cls(load_model(locate_model(model), trust_code=trust_code))

    def report(
        self,
        image: ImageInput,
        *,
        prior_image: ImageInput | None = None,
        prior_report: str | None = None,
        lateral: ImageInput | None = None,
        priors: Sequence[Prior] = (),
        observations: Mapping[str, str] | None = None,
        progressions: Sequence[str] | Mapping[str, str] | None = None,
        explain: bool = False,
    ) -> Draft:
        """Draft the report of the frontal `image`.

        The history is `prior_image` and `prior_report` (its text), or `priors`, the latest first. `observations` maps
        findings to positive, negative or unmentioned, in place of Stage 1's decisions. `progressions` lists the study's
        (better, worse, stable), or maps findings to theirs. Raises RecapError if an input cannot be used.
        """
        from stage2.cases import Case

        if not isinstance(priors, Sequence):
            raise RecapError(f"priors must be a list of recap.Prior objects, not a {type(priors).__name__}.")
        if prior_image is not None or prior_report is not None:
            if priors:
                raise RecapError("Give the history either as prior_image and prior_report, or as priors.")
            priors = [Prior(image=prior_image, report=prior_report)]
        warnings: list[str] = []
        history = self._history(priors, warnings)
        if lateral is not None and self.capabilities.views == 1:
            warnings.append("The model reads one view, and ignores the lateral one.")
        corrections = parse_corrections(observations, progressions)
        self._check(corrections, follow_up=bool(history))
        case = Case(_open(image), lateral=None if lateral is None else _open(lateral)).with_priors(history)
        with self._lock:
            recap, explanation = self._recap, None
            written = recap.redraft(case, corrections) if recap and corrections else self._model.draft([case])[0]
            if explain and recap is None:
                warnings.append("HC-LLM has no observations, graph or heat maps, so the draft has no explanation.")
            elif explain and recap is not None:
                from recap.explanation import explain_draft

                explanation = explain_draft(recap, written.case, written.text)
        if unmet := corrections.unmet(written.text):
            warnings.append(f"The draft does not seem to follow the correction of: {', '.join(unmet)}.")
        for warning in warnings:
            warn(warning)
        return Draft(
            report=readable(written.text),
            raw_report=written.text,
            observations=self._observations(written, corrections),
            progressions=tuple(map(str, written.case.progressions)),
            follow_up=written.case.prior is not None,
            warnings=tuple(warnings),
            explanation=explanation,
        )

    def _check(self, corrections: "Corrections", *, follow_up: bool) -> None:
        if corrections and not self.capabilities.observations:
            raise RecapError("This model predicts no observations or progressions, so there are none to correct.")
        if (corrections.progressions or corrections.finding_progressions) and not follow_up:
            raise RecapError("A progression needs a prior study that the model reads. Give one, or leave it out.")
        if corrections.finding_progressions and not self.capabilities.finding_progressions:
            raise RecapError("This model knows only the whole study's progression. Give better, worse or stable alone.")

    def _history(self, priors: Sequence[Prior], warnings: list[str]) -> list["PriorRecord"]:
        most = self.capabilities.priors
        records = [self._record(prior, warnings if rank < most else []) for rank, prior in enumerate(priors)]
        days = [record.days_before for record in records if record.days_before is not None]
        if days != sorted(days):
            raise RecapError("The priors' days_before are out of order. Give the latest prior first.")
        if records and not most:
            warnings.append(f"This model {self._why_no_priors()} and ignores the prior study.")
        elif len(records) > most:
            warnings.append(f"The model reads only the latest {most} of the {len(records)} priors.")
        return records[:most]

    def _why_no_priors(self) -> str:
        settings = self._model.settings
        if not isinstance(settings, HcllmSettings):
            if not settings.ablation.uses_prior:
                return f"was trained with ablation={settings.ablation}"
        elif settings.inputs is Inputs.CURRENT:
            return f"was trained with inputs={settings.inputs}"
        elif not settings.generation.history:
            return "has generation.history=false"
        return "was trained on no follow-ups"

    def _record(self, prior: Prior, warnings: list[str]) -> "PriorRecord":
        from stage2.cases import PriorRecord

        if not isinstance(prior, Prior):
            raise RecapError(f"priors must hold recap.Prior objects, not a {type(prior).__name__}.")
        image, report, days = prior.image, prior.report, prior.days_before
        if image is None and report is None:
            raise RecapError("A prior has neither an image nor a report. Give one, or leave it out.")
        if (image is None or report is None) and self.capabilities.priors and not self.capabilities.partial_history:
            raise RecapError(
                f"The prior {'image' if image is None else 'report'} is missing. This model reads a prior study's "
                "image and report together: give both, or neither."
            )
        if not isinstance(days, Real | None):
            raise RecapError(f"A prior's days_before must be a number, not a {type(days).__name__}.")
        if days is not None and not days >= 0:
            raise RecapError(f"A prior's days_before is {days}. A prior cannot be later than the study.")
        settings, unread = self._model.settings, None
        if isinstance(settings, HcllmSettings) and self.capabilities.priors:
            unread = {Inputs.PRIOR_REPORT: "image", Inputs.PRIOR_IMAGE: "report"}.get(settings.inputs)
            if unread and getattr(prior, unread) is not None:
                warnings.append(f"This model was trained with inputs={settings.inputs} and ignores the prior {unread}.")
        observations = () if report is None else self._read(report, [] if unread == "report" else warnings)
        return PriorRecord(None if image is None else _open(image), report, observations, days)

    def _read(self, report: str, warnings: list[str]) -> tuple[Observation, ...]:
        if not isinstance(report, str):
            raise RecapError(f"prior_report must be the report's text, not a {type(report).__name__}.")
        if len(report) > MAX_REPORT_CHARACTERS:
            raise RecapError(
                f"The prior report has {len(report):,} characters; the limit is {MAX_REPORT_CHARACTERS:,}."
            )
        length, limit = self._prior_length(report)
        if not length:
            raise RecapError("The prior report is empty. Give its text, or leave the prior study out.")
        if length > limit:
            warnings.append(f"The prior report has {length} tokens; the model reads its first {limit}.")
        if self._recap is not None and not _is_familiar(self._recap.writer.vocabulary, report):
            warnings.append("The model knows few of the prior report's words. Is it a report, in the model's language?")
        return observations_of(self._labeller.label([report])[0])

    def _prior_length(self, report: str) -> tuple[int, int]:
        """Its tokens, and how many of them the model reads."""
        from stage2.model import RecapModel

        model = self._model
        if isinstance(model, RecapModel):
            return len(model.writer.vocabulary.tokenize(report)), model.settings.max_length - 2
        return len(model.prompts.tokens(report)), model.prompts.prior_limit

    def _observations(self, written: "Written", corrections: "Corrections") -> tuple[DraftObservation, ...]:
        if written.assessment is None or self._recap is None or self._recap.predictor is None:
            return ()
        statuses: dict[str, Status] = {
            found.finding: "positive" if found.positive else "negative" for found in written.case.observations
        }
        thresholds, changes = self._recap.predictor.thresholds, dict(written.case.finding_progressions)
        return tuple(
            DraftObservation(
                name,
                statuses.get(name, "unmentioned"),
                probability,
                threshold=threshold if thresholds.rule == "joint" else None,
                progression=str(changes[name]) if name in changes else None,
                corrected=name in corrections.observations or name in corrections.finding_progressions,
            )
            for name, probability, threshold in zip(
                FINDINGS, written.assessment.probabilities, thresholds.positive, strict=True
            )
        )


def _is_familiar(vocabulary: Vocabulary, report: str) -> bool:
    """Another language, or a file's name in place of its text, would pass for a report without findings."""
    words = [token for token in vocabulary.tokenize(report) if token != "."]
    return 2 * sum(word in vocabulary for word in words) > len(words)


def _open(image: ImageInput) -> Image.Image:
    if not isinstance(image, str | os.PathLike | Image.Image):
        raise RecapError(f"An image must be a path or a PIL image, not a {type(image).__name__}.")
    return load_image(image if isinstance(image, Image.Image) else Path(image).expanduser())
