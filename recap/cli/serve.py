"""`recap serve`."""

from typing import Annotated

from typer import Argument, Option

from recap.cli.models import TrustCodeOption
from recap.cli.report import PriorLabellerOption
from recap.core.errors import RecapError, missing_extra
from recap.core.settings.options import OperatingPointOption


def serve(
    model: Annotated[str, Argument(metavar="MODEL", help="A model folder, the run that holds it, or hf://OWNER/NAME.")],
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 takes any free port.")] = 7860,
    trust_code: TrustCodeOption = False,
    labeller: PriorLabellerOption = None,
    operating_point: OperatingPointOption = None,
) -> None:
    """Serve a page and an HTTP API that draft reports, on this machine only."""
    import os
    import socket
    import threading
    from contextlib import suppress
    from importlib.util import find_spec
    from tempfile import TemporaryDirectory

    from recap.core.console import note
    from recap.inference.pipeline import Pipeline
    from recap.models.hub import model_name

    if not all(map(find_spec, ("gradio", "highdicom", "fhir"))):
        raise missing_extra("`recap serve`", "ui")
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise RecapError(
            f"Port {port} cannot be used: {os.strerror(error.errno or 0)}. Choose another with --port."
        ) from None
    # Gradio's own folder is shared by all users of a machine, and is never deleted.
    with listener, TemporaryDirectory(prefix="recap-") as for_gradio:
        pipeline = Pipeline.from_pretrained(
            model, trust_code=trust_code, labeller=labeller, operating_point=operating_point
        )
        os.environ.update(GRADIO_ANALYTICS_ENABLED="False", GRADIO_TEMP_DIR=for_gradio)
        from recap.inference.server.server import serving
        from recap.inference.server.service import Service

        with suppress(KeyboardInterrupt), serving(Service(pipeline, model_name(model)), listener) as address:
            print(address, flush=True)
            note("Open that address in a browser. Ctrl+C stops the server.")
            threading.Event().wait()
