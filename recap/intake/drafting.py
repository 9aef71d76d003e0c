"""Hands a request to a pipeline."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from PIL import Image

from recap.draft import Draft, Prior
from recap.intake.request import Request, SourceImage
from recap.pipeline import Pipeline


def as_read_by(pipeline: Pipeline, request: Request) -> Request:
    """The request without what the model cannot read, and with a warning for each loss. Exports should get this one."""
    able = pipeline.capabilities
    lateral, priors, warnings = request.lateral, request.priors[: able.priors], list(request.warnings)
    if lateral is not None and able.views < 2:
        lateral = None
        warnings.append("The model reads one view, so the draft describes the frontal image alone.")
    if request.priors and not able.priors:
        warnings.append("This model ignores the prior study.")
    for position, prior in enumerate(priors):
        if prior.found and not able.partial_history and (prior.image is None or prior.report is None):
            # Older ones go too: "new since the prior" must not skip a study.
            priors = priors[:position]
            missing = "image (--prior-image)" if prior.image is None else "report (--prior-report)"
            warnings.append(
                f"A prior study was found, but not its {missing}. The model reads both together, so the draft is "
                "written without that study."
            )
            break
    return replace(request, lateral=lateral, priors=priors, warnings=tuple(warnings))


def draft_request(
    pipeline: Pipeline,
    request: Request,
    *,
    observations: Mapping[str, str] | None = None,
    progressions: Sequence[str] | Mapping[str, str] | None = None,
    explain: bool = False,
) -> Draft:
    """The draft's warnings begin with the request's, which are not printed here."""
    request = as_read_by(pipeline, request)
    draft = pipeline.report(
        request.image.pixels,
        lateral=_pixels(request.lateral),
        priors=[
            Prior(image=_pixels(prior.image), report=prior.report, days_before=prior.days_before)
            for prior in request.priors
        ],
        observations=observations,
        progressions=progressions,
        explain=explain,
    )
    return replace(draft, warnings=(*request.warnings, *draft.warnings))


def _pixels(image: SourceImage | None) -> Image.Image | None:
    return None if image is None else image.pixels
