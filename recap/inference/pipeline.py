"""`Pipeline`: one study's draft, from Python."""

import os
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from recap.core.console import warn
from recap.core.errors import RecapError
from recap.core.settings.loading import at_operating_point
from recap.core.settings.stored import read_any_settings
from recap.core.studies.observations import Observation, observations_of
from recap.core.text.readable import readable
from recap.inference.corrections import parse_corrections
from recap.inference.draft import IMPRESSION_HEADING, Draft, ImageInput, Prior
from recap.inference.explanation import explanation_of
from recap.inference.intake.checks import refused_unless_forced
from recap.inference.intake.prior_labeller import PriorLabeller, choose_labeller
from recap.inference.intake.request import Request, SourceImage, SourcePrior
from recap.inference.intake.single import read_arguments
from recap.inference.observations import observations_shown
from recap.models.hub import locate_model
from recap.models.registry import load_model
from recap.models.report_model import GenerationOutput, ReportModel
from recap.reports.labellers import Labeller, load_labeller
from recap.reports.labellers.language import is_english
from recap.reports.labellers.rules import mentions
from recap.reports.sections import INDICATION_TOKENS, prior_text

if TYPE_CHECKING:
    from stage2.data.cases import Case, PriorRecord
    from stage2.decoding.corrections import Corrections

_LONGEST_INDICATION = 2000
_LARGEST_BATCH = 16


class Pipeline:
    """Drafts reports with a trained or imported model. Make one with `from_pretrained`. Threads may share it."""

    def __init__(self, model: ReportModel, labeller: Labeller | None = None) -> None:
        self._model, self._named_labeller = model, labeller
        self._lock = threading.Lock()
        self.capabilities = model.capabilities

    @classmethod
    def from_pretrained(
        cls,
        model: str | os.PathLike[str],
        *,
        trust_code: bool = False,
        labeller: str | None = None,
        operating_point: str | None = None,
    ) -> "Pipeline":
        """`model` is a model folder, the run folder that holds it, or hf://OWNER/NAME.

        A model that was trained with an encoder from its author's own file imports that only with `trust_code`.
        `labeller` reads prior reports, in place of the one that the model was trained with. `operating_point` is
        "f1", or for each finding a precision or recall, as in "precision=0.5".
        """
        named = None if labeller is None else load_labeller(labeller)
        folder = locate_model(model)
        settings = at_operating_point(read_any_settings(folder), operating_point)
        return cls(load_model(folder, settings, trust_code=trust_code), named)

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
        sides: Mapping[str, str] | None = None,
        sizes: Mapping[str, str] | None = None,
        indication: str | None = None,
        explain: bool = False,
        force: bool = False,
    ) -> Draft:
        """Draft the report of the frontal `image`. Without `force`, it must be an upright frontal chest radiograph.

        The history is `prior_image` and `prior_report` (its text), or `priors`, the latest first. `observations` maps
        findings to positive, negative or unmentioned, in place of Stage 1's decisions. `progressions` lists the study's
        (better, worse, stable), or maps findings to theirs. `sides` maps findings to left, right, both or none, and
        `sizes` to mild, moderate, severe or none. `indication` is the reason for the examination. Raises RecapError if
        an input is wrong; a doubtful one is left out, with a warning.
        """
        if not isinstance(priors, Sequence):
            raise RecapError(f"priors must be a list of recap.Prior objects, not a {type(priors).__name__}.")
        if prior_image is not None or prior_report is not None:
            if priors:
                raise RecapError("Give the history either as prior_image and prior_report, or as priors.")
            priors = [Prior(image=prior_image, report=prior_report)]
        request = read_arguments(image, lateral, priors, force=force)
        draft = self.draft(
            request,
            observations=observations,
            progressions=progressions,
            sides=sides,
            sizes=sizes,
            indication=indication,
            explain=explain,
        )
        for warning in draft.warnings:
            warn(warning)
        return draft

    def as_read(self, request: Request) -> Request:
        """Internal. A checked request without what this model cannot read, which is what exports are to show."""
        if fault := self.film_fault(request.image):
            request = refused_unless_forced(request, fault, "Give a PA or AP view of the chest, as it is read.")
        able, lateral, warnings = self.capabilities, request.lateral, list(request.warnings)
        if lateral is not None and able.views < 2:
            lateral = None
            warnings.append("The model reads one view, so the draft describes the frontal image alone.")
        if request.priors and not able.priors:
            warnings.append(f"This model {self._model.why_ignored('study')} and ignores the prior study.")
        elif len(request.priors) > able.priors:
            warnings.append(f"The model reads only the latest {able.priors} of the {len(request.priors)} priors.")
        priors = []
        for given in request.priors[: able.priors]:
            if (prior := self._readable_part(given, warnings)) is None:
                break  # Older ones go too: "new since the prior" must not skip a study.
            priors.append(prior)
        return replace(request, lateral=lateral, priors=tuple(priors), warnings=tuple(dict.fromkeys(warnings)))

    def draft(
        self,
        request: Request,
        *,
        observations: Mapping[str, str] | None = None,
        progressions: Sequence[str] | Mapping[str, str] | None = None,
        sides: Mapping[str, str] | None = None,
        sizes: Mapping[str, str] | None = None,
        indication: str | None = None,
        explain: bool = False,
    ) -> Draft:
        """Internal. As `report`, for a checked request. It prints no warning."""
        request = self.as_read(request)
        corrections, warnings = parse_corrections(observations, progressions, sides, sizes), list(request.warnings)
        self._check(corrections, follow_up=bool(request.priors))
        reason = self._readable_indication(indication, warnings)
        with self._lock:
            output, notes = self._model.draft_consistent(self._case(request, reason), corrections)
            return self._as_draft(output, corrections, warnings, notes, explain=explain)

    @property
    def trained_on_drawings(self) -> bool:
        """Internal."""
        return self._model.data is not None and self._model.data.synthetic

    @property
    def batch_size(self) -> int:
        """Internal. For `draft_batch`, whose images are all in memory at their full size."""
        return min(self._model.settings.generation.batch_size, _LARGEST_BATCH)

    def draft_batch(self, requests: Sequence[Request], *, explain: bool = False) -> list[Draft]:
        """Internal. As `draft` without corrections, of requests that come from `as_read`."""
        from stage2.decoding.corrections import Corrections

        with self._lock:
            written = self._model.draft_many([self._case(request) for request in requests])
            return [
                self._as_draft(output, Corrections(), list(request.warnings), notes, explain=explain)
                for request, (output, notes) in zip(requests, written, strict=True)
            ]

    def _case(self, request: Request, indication: str = "") -> "Case":
        from stage2.data.cases import Case

        case = Case(
            request.image.pixels, lateral=request.lateral.pixels if request.lateral else None, indication=indication
        )
        return case.with_priors([self._record(prior) for prior in request.priors])

    def _as_draft(
        self,
        output: GenerationOutput,
        corrections: "Corrections",
        warnings: list[str],
        notes: list[str],
        *,
        explain: bool,
    ) -> Draft:
        attribution = self._model.explain(output) if explain else None
        if explain and attribution is None:
            warnings.append("This model has no observations, graph or heat maps, so the draft has no explanation.")
        if not (text := readable(output.text)):
            warnings.append("The draft has no text, which does not mean that the study is normal.")
        impression = readable(output.impression or "")
        return Draft(
            report=f"{text}\n{IMPRESSION_HEADING} {impression}" if impression else text,
            raw_report=output.text,
            observations=observations_shown(output, self._model.predictor, corrections),
            progressions=tuple(map(str, output.case.progressions)),
            follow_up=output.case.prior is not None,
            warnings=(*warnings, *notes),
            explanation=explanation_of(attribution, output) if attribution else None,
            not_assessed=output.case.not_assessed,
        )

    def film_fault(self, image: SourceImage) -> str | None:
        """Internal. What the model's own check says against the pixels, in words that complete "The image ..."."""
        predictor = self._model.predictor
        cause = predictor.film_check.fault(image.pixels) if predictor and predictor.film_check else None
        return cause and f"is no upright frontal chest radiograph ({cause})"

    def _check(self, corrections: "Corrections", *, follow_up: bool) -> None:
        if corrections and not self.capabilities.observations:
            raise RecapError("This model predicts no observations or progressions, so there are none to correct.")
        if (corrections.progressions or corrections.finding_progressions) and not follow_up:
            raise RecapError("A progression needs a prior study that the model reads. Give one, or leave it out.")
        if corrections.finding_progressions and not self.capabilities.finding_progressions:
            raise RecapError("This model knows only the whole study's progression. Give better, worse or stable alone.")
        if corrections.details and not self.capabilities.details:
            raise RecapError("This model takes no side or size. That needs one trained with stage2.grounded=true.")

    def _readable_indication(self, indication: str | None, warnings: list[str]) -> str:
        if not isinstance(indication, str | None):
            raise RecapError(f"indication must be text, not a {type(indication).__name__}.")
        if indication is None or not indication.strip():
            return ""
        if len(indication) > _LONGEST_INDICATION:
            raise RecapError(f"The indication has over {_LONGEST_INDICATION:,} characters. Give only the reason.")
        if not self.capabilities.indication:
            warnings.append("This model was trained without stage2.reads_indication, and ignores the indication.")
            return ""
        if (length := self._model.prior_report_length(indication)[0]) > INDICATION_TOKENS:
            warnings.append(f"The indication has {length} tokens; the model reads its first {INDICATION_TOKENS}.")
        return indication

    @cached_property
    def _labelling(self) -> PriorLabeller:
        data = self._model.data
        return choose_labeller(data.labels if data else None, self._named_labeller)

    def _readable_part(self, prior: SourcePrior, warnings: list[str]) -> SourcePrior | None:
        for part in ("image", "report"):
            if getattr(prior, part) is not None and (reason := self._model.why_ignored(part)):
                warnings.append(f"This model {reason} and ignores the prior {part}.")
        reads_report = not self._model.why_ignored("report")
        if prior.report is not None and prior.sections and self._model.data:  # The sections that it learned from.
            prior = replace(prior, report=prior_text(prior.sections, self._model.data.sections.split("+")))
        if prior.image is not None and (fault := self.film_fault(prior.image)):
            warnings.append(f"The prior image {fault}, and is left out.")
            prior = replace(prior, image=None, reduced=True)
        if prior.report is not None and reads_report and not self._reads(prior.report, warnings):
            prior = replace(prior, report=None, reduced=True)
        if prior.image is None and prior.report is None:
            return None
        if self.capabilities.partial_history or (prior.image is not None and prior.report is not None):
            return prior
        missing = "image" if prior.image is None else "report"
        if not (prior.found or prior.reduced):
            raise RecapError(
                f"The prior {missing} is missing. This model reads a prior study's image and report together: give "
                "both, or neither."
            )
        warnings.append(
            f"A prior study is here, but not its {missing} (--prior-{missing}). The model reads both together, so the "
            "draft is written without that study."
        )
        return None

    def _reads(self, report: str, warnings: list[str]) -> bool:
        """Can the model make use of this prior report?"""
        length, limit = self._model.prior_report_length(report)
        if not length:
            raise RecapError("The prior report is empty. Give its text, or leave the prior study out.")
        english = is_english(report)
        familiar = self._model.knows_words_of(report)
        if not (familiar or (english and mentions(report))):
            warnings.append("The model knows few of the prior report's words, so the report is left out.")
            return False
        if self._model.needs_prior_labels and not english:
            warnings.append("The prior report is not in English, so it cannot be labelled, and is left out.")
            return False
        if self._model.needs_prior_labels:
            warnings += filter(None, [self._labelling.warning])
            if self._labelling.labeller is None:
                return False
        if length > limit:
            warnings.append(f"The prior report has {length} tokens; the model reads its first {limit}.")
        if not familiar:
            warnings.append("The model knows few of the prior report's words, and has little more than its labels.")
        return True

    def _record(self, prior: SourcePrior) -> "PriorRecord":
        from stage2.data.cases import PriorRecord

        observations: tuple[Observation, ...] = ()
        if prior.report and self._model.needs_prior_labels and self._labelling.labeller:
            observations = observations_of(self._labelling.labeller.label([prior.report])[0])
        return PriorRecord(prior.image.pixels if prior.image else None, prior.report, observations, prior.days_before)
