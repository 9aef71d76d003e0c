"""The checks of patient, study and picture. Every request passes them, whether from a command, Python or the server.

What is certainly wrong is refused, unless recap itself chose it. What is doubtful is left out, with a warning.
"""

from collections.abc import Sequence
from dataclasses import replace

from recap.core.errors import RecapError
from recap.core.studies.study import MAX_REPORT_CHARACTERS
from recap.core.studies.timeline import days_between, is_before
from recap.core.text.readable import NOTICE
from recap.dicom.header import Header
from recap.dicom.kinds import Kind
from recap.inference.intake.heading import Heading, id_key, read_heading
from recap.inference.intake.pictures import is_same_picture, picture_fault
from recap.inference.intake.request import Request, SourceImage, SourcePrior
from recap.reports.deidentification.identifiers import Identifiers
from recap.reports.deidentification.scrubbing import scrub_report
from recap.reports.markup import plain_text
from recap.reports.sections import parse_sections, prior_text

_DAYS_TO_REPORT = 3  # The date of a text may be that of its writing.
_AMBIGUOUS_DATE = "has a date that may not be before the study's"


class _Refusal(RecapError):
    """`cause` completes "The file ...". Alone it can go into a warning, since a path may hold a name."""

    def __init__(self, source: Header, cause: str, hint: str) -> None:
        super().__init__(f"{source.path} {cause}. {hint}")
        self.cause = cause


def checked(request: Request, *, force: bool) -> Request:
    """The request without its doubtful parts, and with each prior report as the model is to read it."""
    request = replace(request, force=force)
    if fault := picture_fault(request.image):
        request = refused_unless_forced(request, *fault)
    lateral, warnings = request.lateral, list(request.warnings)
    if lateral is not None and (cause := _lateral_fault(lateral, request.image)):
        lateral = None
        warnings.append(f"The lateral image {cause}, and is left out.")
    priors: list[SourcePrior] = []
    for given in request.priors:
        try:
            prior = _checked_prior(given, request.image, priors, warnings)
        except _Refusal as refusal:
            if not given.found:
                raise
            warnings.append(f"The prior study is left out: a file of it {refusal.cause}.")
            break
        if prior.image is None and prior.report is None:
            break  # Older ones go too: "new since the prior" must not skip a study.
        priors.append(prior)
    days = [prior.days_before for prior in priors if prior.days_before is not None]
    if days != sorted(days):
        raise RecapError("The priors are out of order. Give the latest prior first.")
    return replace(request, lateral=lateral, priors=tuple(priors), warnings=tuple(dict.fromkeys(warnings)))


def refused_unless_forced(request: Request, cause: str, hint: str) -> Request:
    """`cause` completes "The image ...", of the current one."""
    if not request.force:
        raise _Refusal(
            request.image.header, cause, f"{hint} To draft it even so, pass --force (in Python, force=True)."
        )
    return replace(request, warnings=(f"Forced: the image {cause}. The draft may mean nothing.", *request.warnings))


def check_one_study(one: Header, other: Header) -> None:
    _check_patient(one, other, same_day=True)
    uids, days = {one.study_uid, other.study_uid} - {""}, {one.time[:10], other.time[:10]} - {""}
    if len(uids) > 1 or len(days) > 1:
        raise RecapError(
            f"{one.path} and {other.path} belong to different studies. Give one study's images, and an earlier "
            "one as the prior."
        )


def describes(report: Header, heading: Heading, image: Header) -> bool | None:
    """Is the report that of the image's study? None if nothing tells."""
    if _shares_a_key(report, image) or id_key(image.accession) in heading.accessions:
        return True
    day = image.time[:10]
    if day and report.time:
        return report.time[:10] == day
    if day and heading.examined:
        waits = (0 if each[:10] == day else days_between(day, each) for each in heading.examined)
        return any(wait is not None and wait <= _DAYS_TO_REPORT for wait in waits)
    return None


def _check_picture(image: SourceImage) -> None:
    if fault := picture_fault(image):
        raise _Refusal(image.header, *fault)


def _lateral_fault(lateral: SourceImage, frontal: SourceImage) -> str | None:
    if fault := picture_fault(lateral, frontal=False):
        return fault[0]
    return "is the same picture as the frontal one" if is_same_picture(lateral, frontal) else None


def _checked_prior(
    prior: SourcePrior, current: SourceImage, later: Sequence[SourcePrior], warnings: list[str]
) -> SourcePrior:
    study, headers = current.header, _headers(prior)
    others = [study, *(header for each in later for header in _headers(each))]
    for position, header in enumerate(headers):
        for other in (*others, *headers[:position]):
            _check_patient(header, other)
        _check_order(header, study)
    image, report, sections = prior.image, prior.report, {}
    if image is not None and _may_not_be_earlier(image.header, study, headers):
        warnings.append(f"The prior study {_AMBIGUOUS_DATE}, and is left out.")
        return SourcePrior()
    if image is not None and prior.found and (fault := picture_fault(image)):
        image = None
        warnings.append(f"The prior image {fault[0]}, and is left out.")
    if image is not None:
        _check_picture(image)
        if is_same_picture(image, current):
            raise _Refusal(image.header, "is the same picture as the current image", "Give an earlier study's image.")
    if report is not None:
        source, pictured = prior.report_header, prior.image.header if prior.image else None
        known = study.identifiers
        for header in headers:
            known |= header.identifiers
        sections, heading = _report_sections(report, source, known), read_heading(report)
        body = prior_text(sections)
        _check_heading(heading, source, study, [*others, *headers])
        if cause := _report_fault(report, heading, source, study, pictured):
            body = ""
            warnings.append(f"The prior report {cause}, and is left out.")
        elif pictured is not None and describes(source, heading, pictured) is False:
            image, body = None, ""
            warnings.append("The prior report and the prior image belong to different studies, and are left out.")
        elif not body:
            warnings.append("The prior report has neither findings nor an impression, and is left out.")
        report = body or None
    if image is not None or report is not None:
        warnings += [note for header in headers for note in _unconfirmed(header, study)]
    days = prior.days_before
    if days is None:
        days = days_between(next((header.time for header in headers if header.time), ""), study.time)
    lost = (image is None) != (prior.image is None) or (report is None) != (prior.report is None)
    return replace(
        prior, image=image, report=report, sections=sections, days_before=days, reduced=prior.reduced or lost
    )


def _headers(prior: SourcePrior) -> list[Header]:
    return [*([prior.image.header] if prior.image else []), *([] if prior.report is None else [prior.report_header])]


def _shares_a_key(one: Header, other: Header) -> bool:
    return one.study_uid == other.study_uid != "" or one.accession == other.accession != ""


def _check_patient(one: Header, other: Header, *, same_day: bool = False) -> None:
    if attribute := one.patient.difference(other.patient, same_day=same_day):
        cause = f"belongs to another patient, by its {attribute}"
        raise _Refusal(one, cause, f"Give only files of the patient of {other.path}.")


def _check_order(prior: Header, study: Header) -> None:
    if is_before(study.time, prior.time):
        raise _Refusal(prior, "is later than the study", f"Swap it with {study.path}, or give an earlier study.")
    # An anonymiser may give all studies one UID, and leave their dates.
    if _shares_a_key(prior, study) and not is_before(prior.time, study.time):
        part = "image" if prior.kind is Kind.RADIOGRAPH else "report"
        raise _Refusal(prior, f"is the current study's own {part}", f"Give the {part} of an earlier study.")


def _check_heading(heading: Heading, source: Header, study: Header, others: Sequence[Header]) -> None:
    hint = "Give an earlier report of this patient. If the heading is wrong, remove it."
    if attribute := next(filter(None, map(heading.difference, others)), None):
        raise _Refusal(source, f"names another patient in its heading, by the {attribute}", hint)
    if heading.examined and all(is_before(study.time, moment) for moment in heading.examined):
        raise _Refusal(source, "is later than the study, by its heading", hint)
    if heading.accessions == {id_key(study.accession)}:
        raise _Refusal(source, "is the current study's own report, by its accession number", hint)


def _report_fault(report: str, heading: Heading, source: Header, study: Header, image: Header | None) -> str | None:
    if source.kind is Kind.OWN_DRAFT or NOTICE in report:
        return "is an unverified draft that recap wrote"
    if source.evidence:
        return f"may describe another kind of examination ({source.evidence})"
    if any(all(is_before(study.time, moment) for moment in readings) for readings in heading.other_dates):
        return "bears a date after the study's"
    # The prior image's date settles a day that can be read in two ways, or that is also the study's.
    settled = image is not None and any(moment[:10] == image.time[:10] for moment in heading.examined)
    if study.time and not settled and not all(is_before(moment, study.time) for moment in heading.examined):
        return _AMBIGUOUS_DATE
    return _AMBIGUOUS_DATE if _may_not_be_earlier(source, study, [image] if image else []) else None


def _may_not_be_earlier(prior: Header, study: Header, others: Sequence[Header]) -> bool:
    """Both are dated, and neither its own time nor that of another file of its study puts it first."""
    own = [prior, *(other for other in others if _shares_a_key(prior, other))]
    return bool(prior.time and study.time) and not any(is_before(each.time, study.time) for each in own)


def _unconfirmed(prior: Header, study: Header) -> list[str]:
    """Where headers are silent, the user's choice stands. With a PNG or a text, nobody expects more."""
    if not (prior.is_dicom and study.is_dicom):
        return []
    notes = {
        "Without a PatientID in both, nothing shows that the prior is the same patient's.": not (
            prior.patient.has_id and study.patient.has_id
        ),
        "Without a date in both, nothing shows that the prior is the earlier study.": not (prior.time and study.time),
    }
    return [note for note, applies in notes.items() if applies]


def _report_sections(text: str, source: Header, known: Identifiers) -> dict[str, str]:
    """Scrubbed as the reports of a hospital's corpus are, so that the model reads what it was trained on."""
    if len(text) > MAX_REPORT_CHARACTERS:
        cause = f"has {len(text):,} characters; the limit is {MAX_REPORT_CHARACTERS:,}"
        raise _Refusal(source, cause, "Give one report.")
    if not text.strip():
        raise _Refusal(source, "is empty", "Give the prior report's text, or leave the prior study out.")
    try:
        text = scrub_report(plain_text([text]), known)
    except ValueError as error:
        raise _Refusal(source, f"cannot be read: {error}", "Give it as plain text.") from None
    if not text:
        raise _Refusal(source, "holds only names, dates or a signature", "Give the prior report's findings.")
    return parse_sections(text)
