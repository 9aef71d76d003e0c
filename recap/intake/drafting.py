"""The server's way to a pipeline."""

from typing import Any

from recap.draft import Draft
from recap.intake.request import Request


def as_read_by(pipeline: Any, request: Request) -> Request:
    read: Request = pipeline.as_read(request)
    return read


def draft_request(pipeline: Any, request: Request, **options: Any) -> Draft:
    draft: Draft = pipeline.draft(request, **options)
    return draft
