"""A draft as a file: text, JSON, an HTML page, DICOM SR or FHIR."""

import json
from importlib.util import find_spec
from typing import TYPE_CHECKING, Literal, get_args

from recap.core.errors import missing_extra, unknown_name
from recap.inference.exports.wording import as_text

if TYPE_CHECKING:
    from recap.inference.draft import Draft
    from recap.inference.intake.request import Request

Kind = Literal["text", "json", "html", "sr", "fhir"]
KINDS: tuple[Kind, ...] = get_args(Kind)

_NEEDS = {"sr": "highdicom", "fhir": "fhir"}


def check_kind(kind: str) -> None:
    """Refuses a format that cannot be written here, so that a caller can ask before it drafts."""
    if kind not in KINDS:
        raise unknown_name("format", kind, KINDS)
    if kind in _NEEDS and find_spec(_NEEDS[kind]) is None:
        raise missing_extra(f"The {kind} format", "clinical")


def export(kind: str, draft: "Draft", request: "Request", *, model_name: str) -> dict[str, bytes]:
    """Contents by file suffix. The first is the document; any others are images that it refers to."""
    check_kind(kind)
    if kind == "text":
        return {".txt": f"{as_text(draft)}\n".encode()}
    if kind == "json":
        return {".json": f"{json.dumps(draft.as_dict(), indent=1)}\n".encode()}
    if kind == "html":
        from recap.inference.exports.page.rendering import render_page

        return {".html": render_page(draft, request, model_name).encode(errors="replace")}
    if kind == "sr":
        from recap.inference.exports.sr import structured_report

        return structured_report(draft, request, model_name)
    from recap.inference.exports.fhir import diagnostic_report

    return {".fhir.json": diagnostic_report(draft, request, model_name)}
