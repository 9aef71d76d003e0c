"""The routes through which the page loads, uploads, drafts, downloads and saves. They are no public API."""

from importlib.resources import files
from typing import get_args

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from recap.core.errors import RecapError
from recap.core.studies.observations import FINDINGS, NO_FINDING, SUPPORT_DEVICES
from recap.core.text.readable import NOTICE
from recap.inference.server.downloads import download
from recap.inference.server.page.desk import Description, Desk
from recap.inference.server.page.view import View, view_of
from recap.inference.server.page.work import FinishedWork, Role, Work
from recap.inference.server.uploads import MAX_UPLOAD_MEGABYTES, read_form
from recap.reports.details import SIZES
from recap.reports.laterality import NO_LATERALITY, SIDES

_PACKAGE = "recap.inference.server.page"
_ASSET_TYPES = {"css": "text/css", "js": "text/javascript"}


def page_routes(desk: Desk) -> APIRouter:
    router, service = APIRouter(), desk.service
    html, assets = _render(desk), _assets()
    drawn = {upload.key: upload for example in desk.examples for upload in example.files.values()}

    @router.get("/")
    async def page() -> Response:
        return HTMLResponse(html)

    @router.get("/page/static/{name}")
    async def asset(name: str) -> Response:
        if name not in assets:
            raise HTTPException(404)
        return Response(assets[name], media_type=_ASSET_TYPES[name.rpartition(".")[2]])

    @router.post("/page/files")
    async def upload(call: Request) -> Description:
        sent = [(role, each) for role, uploads in (await read_form(call))[0].items() for each in uploads]
        if len(sent) != 1 or sent[0][0] not in get_args(Role):
            raise RecapError(f"Send one file, as one of: {', '.join(get_args(Role))}.")
        return await service.run(desk.hold, *sent[0])

    @router.get("/page/files/{key}")
    async def content(key: str) -> Response:
        """A page that was reloaded takes its files back, so that it can outlast the server's restart."""
        return Response((drawn.get(key) or desk.files.get(key).upload).content, media_type="application/octet-stream")

    @router.get("/page/files/{key}/picture")
    async def picture(key: str) -> Response:
        return Response(desk.files.get(key).picture, media_type="image/png")

    @router.post("/page/forget")
    async def forget(keys: list[str]) -> None:
        await service.run(desk.forget, keys)  # After a draft that is under way.

    @router.post("/page/draft")
    async def draft(work: Work) -> View:
        return await service.run(lambda: view_of(desk.progress(work), str(service.model)))

    @router.post("/page/download/{kind}")
    async def finished(kind: str, work: FinishedWork) -> Response:
        progress = await service.run(desk.finish, work)
        return await service.run(download, kind, progress.finished, progress.study.as_read, service.model)

    @router.post("/page/save")
    async def save(work: FinishedWork) -> int:
        return await service.run(desk.save, work)

    return router


def _render(desk: Desk) -> str:
    environment = Environment(
        loader=PackageLoader(_PACKAGE, ""), autoescape=True, undefined=StrictUndefined, lstrip_blocks=True
    )
    examples = [
        {
            "title": example.title,
            "files": {role: {"key": upload.key, "name": upload.name} for role, upload in example.files.items()},
            "priorText": example.prior_text,
        }
        for example in desk.examples
    ]
    return environment.get_template("page.html").render(
        model=desk.service.model,
        able=desk.service.pipeline.capabilities,
        findings=[finding for finding in FINDINGS if finding != NO_FINDING],  # That one follows from the others.
        sides={finding: SIDES for finding in FINDINGS if finding not in NO_LATERALITY},
        sizes={finding: SIZES for finding in FINDINGS if finding != SUPPORT_DEVICES},
        examples=examples,
        keeps=desk.kept is not None,
        megabytes=MAX_UPLOAD_MEGABYTES,
        notice=NOTICE,
        trained_on_drawings=desk.service.pipeline.trained_on_drawings,
    )


def _assets() -> dict[str, bytes]:
    """The page's own, and the styles and the viewer that it shares with the exports and the review pages."""
    folders = (files("recap.inference.exports.page"), files(_PACKAGE) / "static")
    found = (path for folder in folders for path in folder.iterdir())
    return {path.name: path.read_bytes() for path in found if path.name.rpartition(".")[2] in _ASSET_TYPES}
