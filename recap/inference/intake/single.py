"""One study, and its priors, from the files and images that a user names."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from numbers import Real
from pathlib import Path

from recap.core.errors import RecapError
from recap.core.studies.study import View
from recap.dicom.header import Header
from recap.dicom.studies import frontal_first
from recap.inference.draft import ImageInput, Prior
from recap.inference.intake.checks import check_one_study, checked
from recap.inference.intake.request import Request, SourcePrior
from recap.inference.intake.sources import radiograph_header, read_image, read_report


def read_request(
    images: Sequence[Path],
    *,
    prior_images: Sequence[Path] = (),
    prior_report: Path | None = None,
    prior_text: str | None = None,
    force: bool = False,
) -> Request:
    """Where nothing states the views, the first image is the frontal and the second the lateral.

    `prior_report` is a text file or a DICOM SR; `prior_text` is the alternative. Raises RecapError for bad input.
    """
    if not images:
        raise RecapError("There is no image. Give the current study's radiograph.")
    text = prior_text if prior_text and prior_text.strip() else None
    if prior_report is not None and text is not None:
        raise RecapError("The prior report is given twice, as a file and as text. Give one of them.")
    request = read_views(_one_study(images), views_named=True)
    return checked(replace(request, priors=named_priors(_one_study(prior_images), prior_report, text)), force=force)


def read_arguments(image: ImageInput, lateral: ImageInput | None, priors: Sequence[Prior], *, force: bool) -> Request:
    """As `read_request`, for the arguments of `Pipeline.report`."""
    views = [radiograph_header(image)]
    if lateral is not None:
        views.append(radiograph_header(lateral, "The lateral image"))
    for one, other in combinations(views, 2):
        check_one_study(one, other)
    request = read_views(frontal_first(views), views_named=True)
    return checked(replace(request, priors=tuple(map(_given_prior, priors))), force=force)


def read_views(views: Sequence[Header], *, views_named: bool = False) -> Request:
    """Unchecked, and without history. `views` has the frontal first; `views_named` says that a user ordered them."""
    frontal, *others = views
    image, lateral, warnings = read_image(frontal), None, []
    laterals = [view for view in others if view.view is View.LATERAL]
    if views_named:
        laterals += [view for view in others if view.view is View.UNKNOWN]
    if laterals:
        others.remove(laterals[0])
        try:
            lateral = read_image(laterals[0])
        except RecapError:
            if views_named:
                raise
            warnings.append("The lateral view cannot be read, and is left out.")
    if others:
        chosen = "the first, since no view is stated" if frontal.view is View.UNKNOWN else f"the {frontal.view} view"
        warnings.append(f"The model reads one view of a kind. Of the study's {len(views)} images it takes {chosen}.")
    return Request(image=image, lateral=lateral, warnings=tuple(warnings))


def named_priors(images: Sequence[Header], report: Path | None, text: str | None = None) -> tuple[SourcePrior, ...]:
    """The one prior that a user chose, unchecked; or none."""
    prior = SourcePrior(image=read_image(images[0]) if images else None, report=text)
    if report is not None:
        text, header = read_report(report)
        prior = replace(prior, report=text, report_path=report, report_header=header)
    return (prior,) if images or text is not None else ()


def _one_study(paths: Sequence[Path]) -> list[Header]:
    headers = [radiograph_header(path) for path in dict.fromkeys(paths)]
    for one, other in combinations(headers, 2):
        check_one_study(one, other)
    return frontal_first(headers)


def _given_prior(prior: Prior) -> SourcePrior:
    if not isinstance(prior, Prior):
        raise RecapError(f"priors must hold recap.Prior objects, not a {type(prior).__name__}.")
    report, days = prior.report, prior.days_before
    if prior.image is None and report is None:
        raise RecapError("A prior has neither an image nor a report. Give one, or leave it out.")
    if not isinstance(report, str | None):
        raise RecapError(f"prior_report must be the report's text, not a {type(report).__name__}.")
    if not isinstance(days, Real | None):
        raise RecapError(f"A prior's days_before must be a number, not a {type(days).__name__}.")
    if days is not None and not days >= 0:
        raise RecapError(f"A prior's days_before is {days}. A prior cannot be later than the study.")
    image = None if prior.image is None else read_image(radiograph_header(prior.image, "The prior image"))
    return SourcePrior(image=image, report=report, days_before=days)
