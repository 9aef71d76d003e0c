"""ASGI middleware that refuses calls without the token, cross-origin calls and large uploads."""

import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from recap.inference.server.access import holds_token, is_loopback
from recap.inference.server.service import ModelIdentity
from recap.inference.server.uploads import MAX_UPLOAD_BYTES, MAX_UPLOAD_MEGABYTES

MODEL_HEADER = "Recap-Model"
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def error_response(status: int, message: str, headers: dict[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"error": message}, status, headers)


class SecurityMiddleware:
    """The application behind those refusals. Answers name the model, and keep a browser to this server."""

    def __init__(self, app: ASGIApp, model: ModelIdentity, token: str | None) -> None:
        self._app, self._model, self._token = app, model, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        stranger = self._refuse_stranger(headers)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS | ({} if stranger else {MODEL_HEADER: str(self._model)}))
            await send(message)

        return await (stranger or _refuse_size(headers) or self._app)(scope, receive, send_with_headers)

    def _refuse_stranger(self, headers: Headers) -> JSONResponse | None:
        if self._token is not None and not holds_token(headers.get("authorization", ""), self._token):
            cure = "Send it as `Authorization: Bearer TOKEN`, or in a browser as the password, with any user name."
            return error_response(
                401, f"This server needs its token. {cure}", {"WWW-Authenticate": 'Basic realm="recap"'}
            )
        # A website can make a visitor's browser call us, but not hide its own name in these headers.
        host = headers.get("host", "")
        if self._token is None and not is_loopback(re.sub(r":\d+$", "", host).strip("[]")):
            return error_response(403, "Without a token, this server answers only on this machine, as 127.0.0.1.")
        if headers.get("origin") not in (None, f"http://{host}", f"https://{host}"):
            return error_response(403, "This server answers its own page, and no other website.")
        return None


def _refuse_size(headers: Headers) -> JSONResponse | None:
    if "transfer-encoding" in headers:
        return error_response(411, "Send the upload with a Content-Length.")
    if int(headers.get("content-length", 0)) > MAX_UPLOAD_BYTES:
        return error_response(
            413, f"The upload is larger than the limit, {MAX_UPLOAD_MEGABYTES} MB. Send one study's files."
        )
    return None
