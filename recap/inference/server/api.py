"""The HTTP API, and its OpenAPI description."""

from dataclasses import dataclass, field
from typing import Any, Literal

from fastapi import APIRouter, Request, Response

from recap.core.errors import RecapError, unknown_name
from recap.inference.corrections import split_details, split_observations, split_progressions
from recap.inference.draft import Draft
from recap.inference.exports import KINDS, check_kind
from recap.inference.server.downloads import MEDIA_TYPES, download
from recap.inference.server.service import ModelIdentity, Service
from recap.inference.server.uploads import MAX_UPLOAD_MEGABYTES, Files, Texts, read_form

_TEXT, _FLAG, _FILE = {"type": "string"}, {"type": "boolean"}, {"type": "string", "format": "binary"}
_TEXTS, _FILES = ({"type": "array", "items": each} for each in (_TEXT, _FILE))
# Each field's JSON schema, and its description.
_FIELDS: dict[str, tuple[dict[str, Any], str]] = {
    "image": (_FILES, "The frontal view, and any lateral: PNG, JPEG or DICOM."),
    "prior_image": (_FILE, "The prior study's frontal view."),
    "prior_report": (_FILE, "Its report, as text or DICOM SR."),
    "prior_text": (_TEXT, "Its report's text, in place of prior_report."),
    "observation": (_TEXTS, "FINDING=positive, negative or unmentioned."),
    "progression": (_TEXTS, "better, worse or stable; or FINDING= one of these or none."),
    "side": (_TEXTS, "FINDING=left, right, both or none."),
    "size": (_TEXTS, "FINDING=mild, moderate, severe or none."),
    "indication": (_TEXT, "The reason for the examination."),
    "format": ({**_TEXT, "enum": KINDS, "default": "json"}, "An SR with Secondary Captures comes as a zip."),
    "explain": (_FLAG, "Add the explanation to the JSON."),
    "force": (_FLAG, "Draft a picture that is refused as no frontal chest film."),
}
_REFUSALS = {
    400: "Bad input.",
    401: "The server has a token, and the call lacks it.",
    403: "The call is for another host, or from another website.",
    411: "There is no Content-Length.",
    413: f"The call is larger than {MAX_UPLOAD_MEGABYTES} MB.",
}


@dataclass(frozen=True, kw_only=True)
class ServedDraft(Draft):
    """A study's unverified report, and the model that wrote it."""

    findings: str = field()  # Properties of `Draft`, which its JSON has too.
    impression: str | None = field()
    model: ModelIdentity


@dataclass(frozen=True)
class Health:
    """The server is up, with this model loaded."""

    status: Literal["ok"]
    model: ModelIdentity


@dataclass(frozen=True)
class Refusal:
    """The cause, and its cure."""

    error: str


def api_routes(service: Service) -> APIRouter:
    router = APIRouter(prefix="/api")
    properties = {name: schema | {"description": text} for name, (schema, text) in _FIELDS.items()}
    form = {"type": "object", "properties": properties, "required": ["image"], "additionalProperties": False}
    other_formats: dict[str, Any] = {media: {} for suffix, media in MEDIA_TYPES.items() if suffix != ".json"}

    @router.post(
        "/report",
        operation_id="report",
        openapi_extra={"requestBody": {"required": True, "content": {"multipart/form-data": {"schema": form}}}},
        responses={
            200: {"model": ServedDraft, "description": "The draft.", "content": other_formats},
            **{status: {"model": Refusal, "description": cause} for status, cause in _REFUSALS.items()},
        },
    )
    async def report(call: Request) -> Response:
        """Draft one study's report."""
        return await service.run(_report, service, *await read_form(call))

    @router.get("/health", operation_id="health")
    async def health() -> Health:
        """Answers even while a study is being drafted."""
        return Health("ok", service.model)

    return router


def _report(service: Service, files: Files, texts: Texts) -> Response:
    _check_fields(files, texts)
    check_kind(kind := _single(texts, "format").strip().lower() or "json")
    options = {
        "observations": split_observations(texts["observation"]),
        "progressions": split_progressions(texts["progression"]),
        "sides": split_details(texts["side"], "left"),
        "sizes": split_details(texts["size"], "mild"),
        "indication": _single(texts, "indication"),
        "explain": _flag(texts, "explain") or kind == "html",
    }
    history = files["prior_image"], files["prior_report"], _single(texts, "prior_text")
    _, request = service.read(files["image"], *history, force=_flag(texts, "force"))
    return download(kind, service.draft(request, **options), request, service.model)


def _check_fields(files: Files, texts: Texts) -> None:
    for name in (*files, *texts):
        if name not in _FIELDS:
            raise unknown_name("field", name, _FIELDS)
        takes_files = _FIELDS[name][0] in (_FILE, _FILES)
        if takes_files and name in texts:
            raise RecapError(f"The field {name} takes a file, not text. With curl: -F {name}=@FILE")
        if not takes_files and name in files:
            raise RecapError(f"The field {name} takes text, not a file.")


def _flag(texts: Texts, name: str) -> bool:
    if (value := _single(texts, name).strip().lower()) not in ("", "true", "false"):
        raise RecapError(f"The field {name} is true or false.")
    return value == "true"


def _single(texts: Texts, name: str) -> str:
    if len(texts[name]) > 1:
        raise RecapError(f"The field {name} is given more than once. Keep one.")
    return "".join(texts[name])
