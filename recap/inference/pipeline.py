"""One study's draft, from Python."""

import os
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from recap.core.console import warn
from recap.core.errors import RecapError
from recap.core.settings.hcllm import HcllmSettings, HistoryInputs
from recap.core.settings.loading import at_operating_point
from recap.core.settings.stored import read_any_settings
from recap.core.studies.observations import FINDINGS, Observation, observations_of
from recap.core.text.readable import readable
from recap.core.text.vocabulary import Vocabulary
from recap.inference.corrections import parse_corrections
from recap.inference.draft import Draft, DraftObservation, ImageInput, Prior, Status
from recap.inference.intake.checks import refused_unless_forced
from recap.inference.intake.prior_labeller import PriorLabeller, choose_labeller
from recap.inference.intake.request import Request, SourceImage, SourcePrior
from recap.inference.intake.single import read_arguments
from recap.models.hub import locate_model
from recap.models.kinds import Model, load_model
from recap.reports.labellers import Labeller, load_labeller
from recap.reports.labellers.language import is_english
from recap.reports.labellers.rules import mentions

if TYPE_CHECKING:
    from recap.models.recap_model import GenerationOutput
    from stage2.data.cases import PriorRecord
    from stage2.decoding.corrections import Corrections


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

    def __init__(self, model: Model, labeller: Labeller | None = None) -> None:
        from recap.models.recap_model import RecapModel

        self._model = model
        self._recap = model if isinstance(model, RecapModel) else None  # It alone corrects and explains.
        self._named_labeller = labeller
        self._lock = threading.Lock()
        if isinstance(model, RecapModel):
            partial_history = model.settings.history.partial_dropout > 0
        else:
            partial_history = model.settings.inputs is not HistoryInputs.BOTH
        recap = self._recap
        self.capabilities = Capabilities(
            views=1 if recap is None else recap.views,
            priors=model.priors,
            partial_history=partial_history,
            observations=recap is not None and recap.predictor is not None,
            finding_progressions=recap is not None and recap.writer.network.change_embedding is not None,
        )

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
        explain: bool = False,
        force: bool = False,
    ) -> Draft:
        """Draft the report of the frontal `image`. Without `force`, it must be an upright frontal chest radiograph.

        The history is `prior_image` and `prior_report` (its text), or `priors`, the latest first. `observations` maps
        findings to positive, negative or unmentioned, in place of Stage 1's decisions. `progressions` lists the study's
        (better, worse, stable), or maps findings to theirs. Raises RecapError if an input is wrong; a doubtful
        one is left out, with a warning.
        """
        if not isinstance(priors, Sequence):
            raise RecapError(f"priors must be a list of recap.Prior objects, not a {type(priors).__name__}.")
        if prior_image is not None or prior_report is not None:
            if priors:
                raise RecapError("Give the history either as prior_image and prior_report, or as priors.")
            priors = [Prior(image=prior_image, report=prior_report)]
        request = read_arguments(image, lateral, priors, force=force)
        draft = self.draft(request, observations=observations, progressions=progressions, explain=explain)
        for warning in draft.warnings:
            warn(warning)
        return draft

    def as_read(self, request: Request) -> Request:
        """Internal. A checked request without what this model cannot read, which is what exports are to show."""
        if fault := self._film_fault(request.image):
            request = refused_unless_forced(request, fault, "Give a PA or AP view of the chest, as it is read.")
        able, lateral, warnings = self.capabilities, request.lateral, list(request.warnings)
        if lateral is not None and able.views < 2:
            lateral = None
            warnings.append("The model reads one view, so the draft describes the frontal image alone.")
        if request.priors and not able.priors:
            warnings.append(f"This model {self._why_no_priors()} and ignores the prior study.")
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
        explain: bool = False,
    ) -> Draft:
        """Internal. As `report`, for a checked request. It prints no warning."""
        from recap.inference.agreement import write_in_agreement
        from stage2.data.cases import Case

        request = self.as_read(request)
        corrections, warnings = parse_corrections(observations, progressions), list(request.warnings)
        self._check(corrections, follow_up=bool(request.priors))
        with self._lock:
            case = Case(request.image.pixels, lateral=request.lateral.pixels if request.lateral else None)
            case = case.with_priors([self._record(prior) for prior in request.priors])
            recap, explanation = self._recap, None
            written, notes = (
                write_in_agreement(recap, case, corrections) if recap else (self._model.draft([case])[0], [])
            )
            if explain and recap is None:
                warnings.append("HC-LLM has no observations, graph or heat maps, so the draft has no explanation.")
            elif explain and recap is not None:
                from recap.inference.explanation import explain_draft

                explanation = explain_draft(recap, written.case, written.text)
        if not (text := readable(written.text)):
            warnings.append("The draft has no text, which does not mean that the study is normal.")
        return Draft(
            report=text,
            raw_report=written.text,
            observations=self._observations(written, corrections),
            progressions=tuple(map(str, written.case.progressions)),
            follow_up=written.case.prior is not None,
            warnings=(*warnings, *notes),
            explanation=explanation,
            not_assessed=written.case.not_assessed,
        )

    def _film_fault(self, image: SourceImage) -> str | None:
        """What the model's own check says against the pixels, in words that complete "The image ..."."""
        predictor = self._recap.predictor if self._recap else None
        cause = predictor.film_check.fault(image.pixels) if predictor and predictor.film_check else None
        return cause and f"is no upright frontal chest radiograph ({cause})"

    def _check(self, corrections: "Corrections", *, follow_up: bool) -> None:
        if corrections and not self.capabilities.observations:
            raise RecapError("This model predicts no observations or progressions, so there are none to correct.")
        if (corrections.progressions or corrections.finding_progressions) and not follow_up:
            raise RecapError("A progression needs a prior study that the model reads. Give one, or leave it out.")
        if corrections.finding_progressions and not self.capabilities.finding_progressions:
            raise RecapError("This model knows only the whole study's progression. Give better, worse or stable alone.")

    def _why_no_priors(self) -> str:
        settings = self._model.settings
        if not isinstance(settings, HcllmSettings):
            if not settings.ablation.uses_prior:
                return f"was trained with ablation={settings.ablation}"
        elif settings.inputs is HistoryInputs.CURRENT:
            return f"was trained with inputs={settings.inputs}"
        elif not settings.generation.history:
            return "has generation.history=false"
        return "was trained on no follow-ups"

    @cached_property
    def _labelling(self) -> PriorLabeller:
        data = self._model.data
        return choose_labeller(data.labels if data else None, self._named_labeller)

    @property
    def _labels_priors(self) -> bool:
        """Only the graph takes a prior's observations."""
        return self._recap is not None and self._recap.settings.ablation.uses_graph

    def _readable_part(self, prior: SourcePrior, warnings: list[str]) -> SourcePrior | None:
        settings, unread = self._model.settings, None
        if isinstance(settings, HcllmSettings):
            unread = {HistoryInputs.PRIOR_REPORT: "image", HistoryInputs.PRIOR_IMAGE: "report"}.get(settings.inputs)
            if unread and getattr(prior, unread) is not None:
                warnings.append(f"This model was trained with inputs={settings.inputs} and ignores the prior {unread}.")
        if prior.image is not None and (fault := self._film_fault(prior.image)):
            warnings.append(f"The prior image {fault}, and is left out.")
            prior = replace(prior, image=None, reduced=True)
        if prior.report is not None and unread != "report" and not self._reads(prior.report, warnings):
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
        length, limit = self._prior_length(report)
        if not length:
            raise RecapError("The prior report is empty. Give its text, or leave the prior study out.")
        english = is_english(report)
        familiar = self._recap is None or _is_familiar(self._recap.writer.vocabulary, report)
        if not (familiar or (english and mentions(report))):
            warnings.append("The model knows few of the prior report's words, so the report is left out.")
            return False
        if self._labels_priors and not english:
            warnings.append("The prior report is not in English, so it cannot be labelled, and is left out.")
            return False
        if self._labels_priors:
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
        if prior.report and self._labels_priors and self._labelling.labeller:
            observations = observations_of(self._labelling.labeller.label([prior.report])[0])
        return PriorRecord(prior.image.pixels if prior.image else None, prior.report, observations, prior.days_before)

    def _prior_length(self, report: str) -> tuple[int, int]:
        """Its tokens, and how many of them the model reads."""
        from recap.models.recap_model import RecapModel

        model = self._model
        if isinstance(model, RecapModel):
            return len(model.writer.vocabulary.tokenize(report)), model.settings.max_length - 2
        return len(model.prompts.tokens(report)), model.prompts.prior_limit

    def _observations(self, written: "GenerationOutput", corrections: "Corrections") -> tuple[DraftObservation, ...]:
        if written.assessment is None or self._recap is None or self._recap.predictor is None:
            return ()
        statuses: dict[str, Status] = dict.fromkeys(written.assessment.not_assessed, "not_assessed")
        for found in written.case.observations:
            statuses[found.finding] = "positive" if found.positive else "negative"
        thresholds, changes = self._recap.predictor.thresholds, dict(written.case.finding_progressions)
        sides = {
            each.finding: each for each in written.assessment.sides if statuses.get(each.finding) != "not_assessed"
        }
        return tuple(
            DraftObservation(
                name,
                statuses.get(name, "unmentioned"),
                probability,
                threshold=threshold if thresholds.rule == "joint" else None,
                progression=str(changes[name]) if name in changes else None,
                corrected=name in corrections.observations or name in corrections.finding_progressions,
                side=sides[name].side if name in sides else None,
                side_probability=sides[name].probability if name in sides else None,
            )
            for name, probability, threshold in zip(
                FINDINGS, written.assessment.probabilities, thresholds.positive, strict=True
            )
        )


def _is_familiar(vocabulary: Vocabulary, report: str) -> bool:
    """Another language, or a file's name in place of its text, would pass for a report without findings."""
    words = [token for token in vocabulary.tokenize(report) if token != "."]
    return 2 * sum(word in vocabulary for word in words) > len(words)
