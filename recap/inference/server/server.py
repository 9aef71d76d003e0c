"""Joins the API and the page, and serves them on loopback."""

import asyncio
import socket
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from importlib.resources import files

import gradio as gr
import uvicorn
from fastapi import FastAPI, Request, Response

from recap.core.errors import RecapError
from recap.inference.server.api import routes
from recap.inference.server.middleware import SecurityMiddleware, error_response
from recap.inference.server.page import Page
from recap.inference.server.service import MAX_UPLOAD_BYTES, Service
from recap.inference.server.session_store import SessionExpiredError

_SECONDS_BETWEEN_SWEEPS = 30
_SECONDS_TO_FINISH = 10


@contextmanager
def serving(service: Service, listener: socket.socket) -> Iterator[str]:
    """Serves in the background until the block ends. Yields the address."""
    page = Page(service).blocks
    config = uvicorn.Config(
        SecurityMiddleware(_application(service, page)),
        log_level="error",
        access_log=False,  # Addresses hold the keys of drafts.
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
        yield "http://{}:{}".format(*listener.getsockname())
    finally:
        page.app.stop_event.set()  # Ends the streams of open tabs.
        server.should_exit = True
        thread.join()


def _application(service: Service, page: gr.Blocks) -> FastAPI:
    async def sweep() -> None:
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_SWEEPS)
            service.uploads.evict_expired()
            service.studies.evict_expired()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        sweeping = asyncio.create_task(sweep())
        yield
        sweeping.cancel()

    app = FastAPI(routes=[*routes(service)], lifespan=lifespan, openapi_url=None)
    app.add_exception_handler(RecapError, _handle_user_error)
    gr.mount_gradio_app(
        app,
        page,
        "/",
        max_file_size=MAX_UPLOAD_BYTES,
        theme=gr.themes.Base(font=["system-ui", "sans-serif"], font_mono=["monospace"]),
        css=files("recap.inference.server").joinpath("page.css").read_text(encoding="utf-8"),
        footer_links=[],
        run_history=False,
        show_error=False,
        ssr_mode=False,
        enable_monitoring=False,
        mcp_server=False,
        pwa=False,
    )
    page.app = app.routes[-1].app  # type: ignore[attr-defined]
    return app


def _handle_user_error(_: Request, error: Exception) -> Response:
    return error_response(404 if isinstance(error, SessionExpiredError) else 400, str(error))
