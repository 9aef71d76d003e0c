"""One study, and its prior, from the files that a user names."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path

from recap.core.dicom.header import Header
from recap.core.dicom.kinds import Kind
from recap.core.dicom.studies import frontal_first
from recap.core.dicom.times import days_between, is_before
from recap.core.errors import RecapError
from recap.core.images.loading import check_image
from recap.core.studies.study import View
from recap.intake.request import Request, SourcePrior
from recap.intake.sources import image_warnings, radiograph_header, read_image, read_report, report_body


def read_request(
    images: Sequence[Path],
    *,
    prior_images: Sequence[Path] = (),
    prior_report: Path | None = None,
    prior_text: str | None = None,
) -> Request:
    """Where headers do not state the views, the first image is the frontal and the second the lateral.

    `prior_report` is a text file or a DICOM SR; `prior_text` is the alternative. Raises RecapError for bad input.
    """
    if not images:
        raise RecapError("There is no image. Give the current study's radiograph.")
    views = _one_study(images)
    request = read_views(views, views_named=True)
    return with_named_prior(request, views[0], _one_study(prior_images), prior_report, prior_text)


def read_views(views: Sequence[Header], *, views_named: bool = False) -> Request:
    """A request without history. `views` has the frontal first; `views_named` says that a user put them in order."""
    frontal, *others = views
    image, lateral = read_image(frontal), None
    warnings = image_warnings(image, frontal, "image")
    laterals = [view for view in others if view.view is View.LATERAL]
    if views_named:
        laterals += [view for view in others if view.view is View.UNKNOWN]
    if laterals and frontal.view is not View.LATERAL:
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


def with_named_prior(
    request: Request, current: Header, images: Sequence[Header], report: Path | None, text: str | None = None
) -> Request:
    """Adds the prior that a user chose, and refuses it if the headers contradict that choice."""
    text = report_body(text, "The prior report", current.identifiers) if text and text.strip() else None
    if report is not None and text is not None:
        raise RecapError("The prior report is given twice, as a file and as text. Give one of them.")
    headers, warnings, image = list(images[:1]), [], None
    if report is not None:
        text, header = read_report(report, current.identifiers)
        headers.append(header)
        warnings += _check_report(header, current, images)
    if not headers and text is None:
        return request
    for header in headers:
        warnings += _check_prior(header, current)
    if images:
        image = read_image(images[0])
        warnings += image_warnings(image, images[0], "prior image")
        if image.pixels.tobytes() == request.image.pixels.tobytes():
            warnings.append("The prior image is the same as the current one.")
    days = days_between(next((header.time for header in headers if header.time), ""), current.time)
    prior = SourcePrior(image=image, report=text, days_before=days, report_path=report)
    return replace(request, priors=(prior,), warnings=(*request.warnings, *dict.fromkeys(warnings)))


def _one_study(paths: Sequence[Path]) -> list[Header]:
    headers = [radiograph_header(path) for path in dict.fromkeys(paths)]
    for header in headers:
        check_image(header.path)
    for one, other in combinations([header for header in headers if header.is_dicom], 2):
        _check_patient(one, other)
        if one.study_uid and other.study_uid and one.study_uid != other.study_uid:
            raise RecapError(
                f"{one.path} and {other.path} belong to different studies. Give one study's images, and an earlier "
                "one as the prior."
            )
    return frontal_first(headers)


def _check_patient(one: Header, other: Header) -> None:
    if attribute := one.patient.difference(other.patient):
        raise RecapError(
            f"{one.path} belongs to another patient than {other.path}: their {attribute} differs. Give one patient's "
            "files."
        )


def _check_prior(prior: Header, current: Header) -> list[str]:
    _check_patient(prior, current)
    if is_before(current.time, prior.time):
        raise RecapError(
            f"The prior {prior.path} is later than the study {current.path}. Swap them, or give an earlier study."
        )
    if not (prior.is_dicom and current.is_dicom):
        return []  # With a PNG or a text file, the user does not expect a check.
    doubts = {
        "Without a PatientID in both, nothing shows that the prior is the same patient's.": not (
            prior.patient.has_id and current.patient.has_id
        ),
        "Dates and times do not show that the prior is the earlier study.": not is_before(prior.time, current.time),
    }
    return [doubt for doubt, present in doubts.items() if present]


def _check_report(report: Header, current: Header, prior_images: Sequence[Header]) -> list[str]:
    if report.study_uid and report.study_uid == current.study_uid and not is_before(report.time, current.time):
        raise RecapError(f"{report.path} is the current study's own report. Give the report of an earlier study.")
    warnings = []
    if prior_images:
        image = prior_images[0]
        _check_patient(report, image)
        if report.time and image.time and report.time[:10] != image.time[:10] and report.study_uid != image.study_uid:
            warnings.append("The prior report and the prior image belong to different studies.")
    if report.kind is Kind.OWN_DRAFT:
        warnings.append("The prior report is an unverified draft that recap wrote.")
    elif report.evidence:
        warnings.append(f"The prior report may describe another kind of examination ({report.evidence}).")
    return warnings
