"""The request for a study that a survey found, with the priors that its dates give."""

from dataclasses import replace
from pathlib import Path

from recap.core.dicom.studies import DicomStudy, group_studies
from recap.core.dicom.times import days_between
from recap.core.errors import RecapError
from recap.intake.request import Request, SourcePrior
from recap.intake.single import read_views, with_named_prior
from recap.intake.sources import image_warnings, radiograph_header, read_image, read_report
from recap.intake.survey import Survey


def read_found(survey: Survey, study: DicomStudy, *, priors: int) -> Request:
    """Raises RecapError if the study's own frontal view cannot be read. A faulty prior only gets a warning."""
    request, history = read_views(study.images), survey.histories[study]
    warnings = list(request.warnings)
    if history.doubt:
        warnings.append(f"The study's prior may be missing: {history.doubt}.")
    found = tuple(_read_prior(prior, study, warnings) for prior in history.priors[:priors])
    usable = next((position for position, prior in enumerate(found) if not (prior.image or prior.report)), len(found))
    return replace(request, priors=found[:usable], warnings=tuple(warnings))


def read_completed(survey: Survey, study: DicomStudy, prior_image: Path | None, prior_report: Path | None) -> Request:
    """The user names the prior, or half of it. The other half comes from the survey, if it is there."""
    earlier = survey.histories[study].priors
    images = [] if prior_image is None else [radiograph_header(prior_image)]
    if prior_report is None:
        joined = group_studies([*images, *(report for each in earlier for report in each.reports)])
        prior_report = next((Path(each.reports[0].path) for each in joined if each.images and each.reports), None)
    elif not images:
        _, report = read_report(prior_report)
        imaged = [each for each in earlier if each.images]
        views = [image for each in imaged for image in each.images]
        own = [each for each in group_studies([report, *views]) if each.images and each.reports]
        own = own or [each for each in imaged if each.header.time[:10] == report.time[:10]]
        images = next((each.images for each in own or imaged), [])
    return with_named_prior(read_views(study.images), study.header, images, prior_report)


def _read_prior(prior: DicomStudy, study: DicomStudy, warnings: list[str]) -> SourcePrior:
    image = report = path = None
    if prior.images:
        try:
            image = read_image(prior.header)
            warnings += image_warnings(image, prior.header, "prior image")
        except RecapError:
            warnings.append("The prior image cannot be read.")
    for header in prior.reports:
        try:
            (report, _), path = read_report(Path(header.path), prior.header.identifiers), Path(header.path)
            break
        except RecapError:
            warnings.append("A structured report of the prior study is damaged, or has no findings as text.")
    days = days_between(prior.header.time, study.header.time)
    return SourcePrior(image=image, report=report, days_before=days, report_path=path, found=True)
