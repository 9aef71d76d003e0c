"""The request for a study that was found in a folder, with the priors that its dates give."""

from dataclasses import replace
from pathlib import Path

from recap.core.errors import RecapError
from recap.dicom.studies import DicomStudy, group_studies
from recap.inference.intake.checks import checked, describes
from recap.inference.intake.heading import read_heading
from recap.inference.intake.request import Request, SourcePrior
from recap.inference.intake.single import named_priors, read_views
from recap.inference.intake.sources import radiograph_header, read_image, read_report
from recap.inference.intake.study_index import StudyIndex


def read_found(index: StudyIndex, study: DicomStudy, *, priors: int, force: bool = False) -> Request:
    """Raises RecapError if the study's own frontal view cannot be used. A faulty prior is left out."""
    request = read_views(study.images)
    earlier, warning = index.priors_of(study, priors)
    warnings = [*request.warnings, *filter(None, [warning])]
    found = tuple(_read_prior(prior, warnings) for prior in earlier)
    return checked(replace(request, priors=found, warnings=tuple(warnings)), force=force)


def read_completed(
    index: StudyIndex, study: DicomStudy, prior_image: Path | None, prior_report: Path | None, *, force: bool = False
) -> Request:
    """The user names the prior, or half of it. The other half comes from the folder, if it is there."""
    request, earlier = read_views(study.images), index.histories[study].priors
    images = [] if prior_image is None else [radiograph_header(prior_image)]
    warning = None
    if prior_report is None:
        joined = group_studies([*images, *(report for each in earlier for report in each.reports)])
        prior_report = next((Path(each.reports[0].path) for each in joined if each.images and each.reports), None)
    elif not images:
        text, report = read_report(prior_report)
        heading = read_heading(text)
        matches = {each: describes(report, heading, each.header) for each in earlier if each.images}
        own = [each for each, match in matches.items() if match]
        # Of several on one day, the UID or the accession tells which.
        own.sort(key=lambda each: len(group_studies([report, *each.images])))
        own.sort(key=lambda each: not report.accession or report.accession != each.header.accession)
        if not own:  # An undated report is that of the latest earlier study.
            latest, warning = index.priors_of(study, 1)
            own = [each for each in latest if matches.get(each) is None]
        images = own[0].images if own else []
    priors = tuple(replace(prior, reduced=bool(warning)) for prior in named_priors(images, prior_report))
    return checked(replace(request, priors=priors, warnings=(*request.warnings, *filter(None, [warning]))), force=force)


def _read_prior(study: DicomStudy, warnings: list[str]) -> SourcePrior:
    prior = SourcePrior(found=True)
    if study.images:
        try:
            prior = replace(prior, image=read_image(study.header))
        except RecapError:
            warnings.append("The prior image cannot be read, and is left out.")
    for header in study.reports:
        try:
            text, _ = read_report(Path(header.path))
            prior = replace(prior, report=text, report_path=Path(header.path), report_header=header)
            break
        except RecapError:
            warnings.append("A structured report of the prior study is damaged or has no findings, and is left out.")
    return prior
