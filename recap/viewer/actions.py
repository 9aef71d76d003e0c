"""What the page's buttons do. They exchange keys and settings with the browser, and no patient's files."""

from collections.abc import Sequence
from html import escape
from uuid import uuid4

from recap.core.studies.observations import FINDINGS, NO_FINDING
from recap.draft import Draft
from recap.exports.wording import change_name
from recap.viewer.service import OpenStudy, Service

TOGGLED = [finding for finding in FINDINGS if finding != NO_FINDING]  # That one follows from the others.
_DOWNLOADS = {"text": "Text", "json": "JSON", "html": "HTML", "sr": "DICOM SR", "fhir": "FHIR"}


def open_study(service: Service, images: str, prior_images: str, report: str, text: str) -> str:
    """Takes the uploads' keys, separated by spaces, and returns the drafted study's."""
    current, earlier, reports = (
        [service.uploads.get(key) for key in keys.split()] for keys in (images, prior_images, report)
    )
    request = service.read(current, earlier, reports, text)
    draft = service.draft(request)
    sources = (request.image, request.lateral, *(prior.image for prior in request.priors))
    size = sum(source.pixels.width * source.pixels.height * len(source.pixels.mode) for source in sources if source)
    return service.studies.put(OpenStudy(request, draft, draft), size)


def controls_of(draft: Draft) -> tuple[list[str], list[str], list[str]]:
    """The findings that are present, the study's progressions, and each toggled finding's."""
    present = [found.name for found in draft.observations if found.status == "positive" and found.name in TOGGLED]
    own = {found.name: change_name(found.progression) for found in draft.observations if found.progression}
    return present, [*map(change_name, draft.progressions)], [own.get(finding, "none") for finding in TOGGLED]


def redraft(service: Service, key: str, present: Sequence[str], changes: Sequence[str], own: Sequence[str]) -> None:
    """Only what differs from the model's decisions is a correction, so toggling twice restores its draft."""
    study = service.studies.get(key)
    model_present, model_changes, model_own = controls_of(study.uncorrected)
    toggled = [finding for finding in TOGGLED if (finding in present) != (finding in model_present)]
    observations = {finding: "positive" if finding in present else "negative" for finding in toggled}
    progressions: Sequence[str] | dict[str, str] | None
    if service.pipeline.capabilities.finding_progressions:
        progressions = {name: new for name, new, old in zip(TOGGLED, own, model_own, strict=True) if new != old} or None
    else:
        progressions = None if set(changes) == set(model_changes) else changes
    corrected = observations or progressions is not None
    study.draft = service.draft(study.request, observations, progressions) if corrected else study.uncorrected


def draft_view(key: str) -> str:
    """The HTML export in a frame that may run no script. A new query makes the browser load it again."""
    address = f"drafts/{escape(key)}"
    links = "".join(f'<a href="{address}/{kind}" download>{title}</a>' for kind, title in _DOWNLOADS.items())
    frame = f'<iframe title="Draft" sandbox src="{address}/html?{uuid4().hex}"></iframe>'
    return f"<nav>Download {links}</nav>{frame}"


def message_view(message: str, role: str = "alert") -> str:
    return f'<p class="message" role="{role}">{escape(message)}</p>'
