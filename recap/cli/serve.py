"""`recap serve`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from recap.cli.models import TrustCodeOption
from recap.cli.report import PriorLabellerOption
from recap.core.errors import RecapError, missing_extra
from recap.core.settings.options import OperatingPointOption


def serve(
    model: Annotated[str, Argument(metavar="MODEL", help="A model folder, the run that holds it, or hf://OWNER/NAME.")],
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Any but loopback needs a token in the variable RECAP_TOKEN.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 takes any free port.")] = 7860,
    keep: Annotated[
        Path | None, Option(metavar="FOLDER", help="Let the page save finished reports, for `recap prepare csv`.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Go on with a table of --keep that was edited.")] = False,
    trust_code: TrustCodeOption = False,
    labeller: PriorLabellerOption = None,
    operating_point: OperatingPointOption = None,
) -> None:
    """Serve a page and an HTTP API that draft reports."""
    import threading
    from contextlib import suppress
    from importlib.util import find_spec

    if not all(map(find_spec, ("fastapi", "uvicorn", "python_multipart", "highdicom", "fhir"))):
        raise missing_extra("`recap serve`", "ui")
    if overwrite and keep is None:
        raise RecapError("--overwrite is for the table of --keep. Give --keep FOLDER, or leave it out.")

    from recap.core.console import note, warn
    from recap.inference.pipeline import Pipeline
    from recap.inference.server.access import is_loopback, listen, read_token
    from recap.inference.server.page.desk import Desk
    from recap.inference.server.page.kept_reports import KeptReports
    from recap.inference.server.server import serving
    from recap.inference.server.service import ModelIdentity, Service
    from recap.models.hub import locate_model, model_name
    from recap.phantom.examples import drawn_examples

    with listen(host, port, token := read_token()) as listener:
        kept = None if keep is None else KeptReports(keep, overwrite=overwrite)
        folder = locate_model(model)
        pipeline = Pipeline.from_pretrained(
            folder, trust_code=trust_code, labeller=labeller, operating_point=operating_point
        )
        desk = Desk(Service(pipeline, ModelIdentity.of(model_name(model), folder)), drawn_examples(), kept)
        if not is_loopback(listener.getsockname()[0]):
            warn("The token and patients' data cross the network unencrypted. Put a proxy with TLS in front.")
        with suppress(KeyboardInterrupt), serving(desk, listener, token) as address:
            print(address, flush=True)
            note("Open that address in a browser. Ctrl+C stops the server.")
            threading.Event().wait()
