"""The HTTP API, and the routes through which the page uploads, shows and downloads."""

import time
from collections import defaultdict
from pathlib import PurePath

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from recap.core.errors import RecapError, unknown_name
from recap.inference.corrections import split_observations, split_progressions
from recap.inference.exports import check_kind
from recap.inference.server.service import MAX_FILES, Service, Upload

_FILE_FIELDS = ("image", "prior_image", "prior_report")
_TEXT_FIELDS = ("prior_text", "observation", "progression", "format", "explain", "force")
_MEDIA_TYPES = {
    ".txt": "text/plain",
    ".json": "application/json",
    ".html": "text/html",
    ".dcm": "application/dicom",
    ".fhir.json": "application/fhir+json",
    ".zip": "application/zip",
}

Files = defaultdict[str, list[Upload]]
Texts = defaultdict[str, list[str]]


def routes(service: Service) -> list[Route]:
    async def report(call: Request) -> Response:
        return await service.run(_report, service, *await _read_form(call))

    async def upload(call: Request) -> Response:
        """In place of Gradio's, whose cache on disk is shared among clients and outlives them."""
        files, _ = await _read_form(call)
        return JSONResponse([service.uploads.put(file, len(file.content)) for file in files["files"]])

    async def download(call: Request) -> Response:
        study = service.studies.get(call.path_params["key"])
        return _file(*await service.run(service.pack, call.path_params["kind"], study.draft, study.request))

    return [
        Route("/api/report", report, methods=["POST"]),
        Route("/gradio_api/upload", upload, methods=["POST"]),
        Route("/drafts/{key}/{kind}", download),
    ]


def _report(service: Service, files: Files, texts: Texts) -> Response:
    _check_fields(files, texts)
    check_kind(kind := _single(texts, "format").strip().lower() or "json")
    explain, force = _flag(texts, "explain"), _flag(texts, "force")
    observations, progressions = split_observations(texts["observation"]), split_progressions(texts["progression"])
    request = service.read(
        files["image"], files["prior_image"], files["prior_report"], _single(texts, "prior_text"), force=force
    )
    draft = service.draft(request, observations, progressions, explain=explain or kind == "html")
    return _file(*service.pack(kind, draft, request))


def _check_fields(files: Files, texts: Texts) -> None:
    for name in (*files, *texts):
        if name not in (*_FILE_FIELDS, *_TEXT_FIELDS):
            raise unknown_name("field", name, (*_FILE_FIELDS, *_TEXT_FIELDS))
        if name in _FILE_FIELDS and name in texts:
            raise RecapError(f"The field {name} takes a file, not text. With curl: -F {name}=@FILE")
        if name in _TEXT_FIELDS and name in files:
            raise RecapError(f"The field {name} takes text, not a file.")


def _flag(texts: Texts, name: str) -> bool:
    if (value := _single(texts, name).strip().lower()) not in ("", "true", "false"):
        raise RecapError(f"The field {name} is true or false.")
    return value == "true"


def _single(texts: Texts, name: str) -> str:
    if len(texts[name]) > 1:
        raise RecapError(f"The field {name} is given more than once. Keep one.")
    return "".join(texts[name])


async def _read_form(call: Request) -> tuple[Files, Texts]:
    if not call.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise RecapError("Send the files as multipart/form-data. With curl: -F image=@FILE")
    files: Files = defaultdict(list)
    texts: Texts = defaultdict(list)
    began = time.monotonic()
    try:
        # Without its closing boundary, the parser would drop the last part in silence.
        if not (await call.body())[-16:].rstrip().endswith(b"--"):
            raise ClientDisconnect
        async with call.form(max_files=MAX_FILES) as form:
            for name, value in form.multi_items():
                if isinstance(value, str):
                    texts[name].append(value)
                else:
                    files[name].append(Upload(value.filename or "", await value.read(), began))
    except ClientDisconnect:
        raise RecapError("The upload is cut short. Send it again.") from None
    except (HTTPException, ValueError) as error:
        raise RecapError(f"The form cannot be read. {getattr(error, 'detail', 'Send it again.')}") from None
    return files, texts


def _file(name: str, content: bytes) -> Response:
    suffix = "".join(PurePath(name).suffixes)
    disposition = "inline" if suffix == ".html" else "attachment"  # The page shows that one in a frame.
    headers = {"Content-Disposition": f'{disposition}; filename="{name}"', "Cache-Control": "no-store"}
    return Response(content, media_type=_MEDIA_TYPES[suffix], headers=headers)
