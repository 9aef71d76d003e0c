"""`recap report`: drafts for a user's own files."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from recap.cli.models import ModelArgument
from recap.core.errors import RecapError


class ReportFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


def report(
    model: ModelArgument,
    images: Annotated[list[Path], Argument(metavar="IMAGE...", help="One study's images, the frontal view first.")],
    prior_image: Annotated[Path | None, Option(metavar="FILE", help="The prior study's frontal view.")] = None,
    prior_report: Annotated[Path | None, Option(metavar="FILE", help="A text file with the prior report.")] = None,
    output_format: Annotated[ReportFormat, Option("--format", case_sensitive=False)] = ReportFormat.TEXT,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write here, not to stdout.")] = None,
) -> None:
    """Draft the report of one study."""
    from recap.core.console import warn
    from recap.core.files import read_text, write_text
    from recap.core.images.loading import load_image
    from recap.pipeline import MAX_REPORT_CHARACTERS, Pipeline

    current, *others = map(load_image, images)
    prior = None if prior_image is None else load_image(prior_image)
    prior_text = None if prior_report is None else read_text(prior_report, max_bytes=4 * MAX_REPORT_CHARACTERS)
    if prior_text is not None and "\0" in prior_text:
        raise RecapError(f"{prior_report} is not a text file. Save the prior report as plain text.")
    if others:
        warn(f"The model reads one view, so the draft describes {images[0]} alone.")
    draft = Pipeline.from_pretrained(model).report(current, prior_image=prior, prior_report=prior_text)
    text = json.dumps(draft.as_dict(), indent=1) if output_format is ReportFormat.JSON else f"{draft}\n\n{draft.notice}"
    if out is None:
        print(text)
    else:
        write_text(out, text + "\n")
