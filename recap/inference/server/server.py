"""Joins the API and the page, and serves them."""

import asyncio
import socket
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from importlib.metadata import version
from typing import Any

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from recap.core.errors import RecapError
from recap.core.text.readable import NOTICE
from recap.inference.server.api import api_routes
from recap.inference.server.middleware import MODEL_HEADER, SecurityMiddleware, error_response
from recap.inference.server.page.desk import Desk
from recap.inference.server.page.routes import page_routes
from recap.inference.server.page.session_store import SessionExpiredError

_SECONDS_BETWEEN_SWEEPS = 30
_SECONDS_TO_FINISH = 10


@contextmanager
def serving(desk: Desk, listener: socket.socket, token: str | None = None) -> Iterator[str]:
    """Serves in the background until the block ends. Yields the address."""
    config = uvicorn.Config(
        SecurityMiddleware(application(desk, needs_token=token is not None), desk.service.model, token),
        log_level="error",
        access_log=False,  # Addresses hold the keys of uploads.
        proxy_headers=False,
        ws="none",
        timeout_graceful_shutdown=_SECONDS_TO_FINISH,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        while thread.is_alive() and not server.started:
            thread.join(0.05)
        if not server.started:
            raise RecapError("The server did not start. The cause is printed above.")
        host, port, *_ = listener.getsockname()
        yield f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    finally:
        server.should_exit = True
        thread.join()


def application(desk: Desk, *, needs_token: bool) -> FastAPI:
    async def sweep() -> None:
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_SWEEPS)
            desk.evict_expired()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        sweeping = asyncio.create_task(sweep())
        yield
        sweeping.cancel()

    app = FastAPI(
        title="recap",
        version=version("recap-cxr"),
        description=f"Drafts chest X-ray reports. {NOTICE} The header {MODEL_HEADER} of an answer is NAME@CHECKSUM.",
        lifespan=lifespan,
        docs_url=None,  # FastAPI's two viewers load their scripts from other hosts.
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.include_router(api_routes(desk.service))
    app.include_router(page_routes(desk), include_in_schema=False)
    for kind in (RecapError, OSError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _refusal)
    if needs_token:
        description: dict[str, Any] = app.openapi()  # FastAPI keeps it, and serves this object.
        description["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        description["security"] = [{"token": []}]
    return app


def _refusal(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return error_response(error.status_code, f"{error.detail}. The API is POST /api/report; see /openapi.json.")
    if isinstance(error, RequestValidationError):  # Its own message would quote the call.
        return error_response(400, "The call is not as this server's page makes it. Reload the page.")
    if isinstance(error, OSError):
        return error_response(507, f"The server cannot write its files: {error.strerror}. Tell whoever runs it.")
    return error_response(410 if isinstance(error, SessionExpiredError) else 400, str(error))
