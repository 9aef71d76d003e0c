"""ASGI middleware that refuses cross-origin requests, large uploads, and the routes of Gradio that we do not use."""

import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from recap.inference.server.service import MAX_UPLOAD_BYTES, MAX_UPLOAD_MEGABYTES

_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
# Gradio's other routes serve files, fetch URLs, or save a session to disk.
_PATHS = re.compile(
    r"/(|config|theme\.css|favicon\.ico|manifest\.json|api/report|(assets|static|svelte|drafts)/.*"
    r"|gradio_api/(info|app_id|upload|queue/join|queue/data|heartbeat/\w+))"
)
_HEADERS = {
    # Gradio needs inline scripts and eval. A draft's own page has a stricter policy as well.
    "Content-Security-Policy": "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; frame-ancestors 'self'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


def error_response(status: int, message: str) -> JSONResponse:
    return JSONResponse({"error": message}, status)


class SecurityMiddleware:
    """The application, behind those error_responses and with headers that keep a browser to this server."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refused = _check(scope["path"], Headers(scope=scope)) if scope["type"] == "http" else None
        await (refused or self._app)(scope, receive, send_with_headers)


def _check(path: str, headers: Headers) -> JSONResponse | None:
    # A website can make a visitor's browser call loopback, but not hide its own name in these headers.
    host = headers.get("host", "")
    if not _LOOPBACK.fullmatch(host) or headers.get("origin", f"http://{host}") != f"http://{host}":
        return error_response(403, "This server answers only its own page and programs on this machine, as 127.0.0.1.")
    if not _PATHS.fullmatch(path):
        return error_response(404, "There is no such address. The API is POST /api/report.")
    if "transfer-encoding" in headers:
        return error_response(411, "Send the upload with a Content-Length.")
    if int(headers.get("content-length", 0)) > MAX_UPLOAD_BYTES:
        return error_response(
            413, f"The upload is larger than the limit, {MAX_UPLOAD_MEGABYTES} MB. Send one study's files."
        )
    return None
