"""What the page's buttons do. They exchange keys and settings with the browser, and no patient's files."""

from collections.abc import Sequence
from html import escape
from uuid import uuid4

from recap.core.errors import RecapError
from recap.core.studies.observations import FINDINGS, NO_FINDING
from recap.inference.draft import Draft
from recap.inference.exports.wording import STATUSES, change_name, patient_line, plain
from recap.inference.server.service import Form, OpenStudy, Service, Upload

TOGGLED = [finding for finding in FINDINGS if finding != NO_FINDING]  # That one follows from the others.
_DOWNLOADS = {"text": "Text", "json": "JSON", "html": "HTML", "sr": "DICOM SR", "fhir": "FHIR"}


def open_study(service: Service, form: Form) -> str:
    """Drafts, and returns the study's key."""
    images, laterals, prior_images, reports = ([*map(service.uploads.get, keys)] for keys in form.boxes)
    if not images:
        raise RecapError("There is no image. Upload the current study's radiograph.")
    for upload in (*laterals, *prior_images, *reports):
        # The browser empties these boxes for a new image, but a slow upload may arrive after that.
        if upload.began < images[0].began:
            raise RecapError(
                f"{upload.name} was chosen before {images[0].name}, so it may be another patient's. "
                "Clear it, or upload it again."
            )
    request = service.read(images + laterals, prior_images, reports, form.text)
    draft = service.draft(request)
    sources = (request.image, request.lateral, *(prior.image for prior in request.priors))
    size = sum(source.pixels.width * source.pixels.height * len(source.pixels.mode) for source in sources if source)
    return service.studies.put(OpenStudy(form, request, draft, draft), size)


def choices_of(draft: Draft) -> list[tuple[str, str]]:
    """Each toggled finding's label and name. An empty box alone would read as absent."""
    unknown = {found.name for found in draft.observations if found.status == "not_assessed"}
    return [(f"{name} ({STATUSES['not_assessed']})" if name in unknown else name, name) for name in TOGGLED]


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


def patient_view(service: Service, form: Form) -> str:
    """Whose files the page holds."""
    roles = ("Current", "Lateral", "Prior", "Prior report")
    lines = "".join(
        f"<p><b>{role}</b> {escape(_describe(service.uploads.get(key)))}</p>"
        for role, keys in zip(roles, form.boxes, strict=True)
        for key in keys
    )
    return f'<header id="patient">{lines}</header>'


def _describe(upload: Upload) -> str:
    return " · ".join(filter(None, (patient_line(upload.identity), plain(upload.name))))


def draft_view(key: str) -> str:
    """The HTML export in a frame that may run no script. A new query makes the browser load it again."""
    address = f"drafts/{escape(key)}"
    links = "".join(f'<a href="{address}/{kind}" download>{title}</a>' for kind, title in _DOWNLOADS.items())
    frame = f'<iframe title="Draft" sandbox src="{address}/html?{uuid4().hex}"></iframe>'
    return f"<nav>Download {links}</nav>{frame}"


def message_view(message: str, role: str = "alert") -> str:
    return f'<p class="message" role="{role}">{escape(message)}</p>'
