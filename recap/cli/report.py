"""`recap report`: drafts for a user's own files."""

import os
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from recap.cli.models import TrustCodeOption
from recap.core.console import warn
from recap.core.errors import RecapError
from recap.core.settings.options import OperatingPointOption, OverwriteOption


class ReportFormat(StrEnum):
    """The values of --format."""

    TEXT = "text"
    JSON = "json"
    HTML = "html"
    SR = "sr"
    FHIR = "fhir"


_KINDS_BY_SUFFIX = {".html": "html", ".htm": "html", ".dcm": "sr"}

PriorLabellerOption = Annotated[
    str | None,
    Option("--labeller", metavar="NAME", help="Reads prior reports. By default, the one the model was trained with."),
]


def report(
    model: Annotated[str, Argument(metavar="MODEL", help="A model folder, the run that holds it, or hf://OWNER/NAME.")],
    paths: Annotated[
        list[Path], Argument(metavar="PATH...", help="One study's images, the frontal first; or folders of studies.")
    ],
    prior_image: Annotated[Path | None, Option(metavar="FILE", help="The prior study's frontal view.")] = None,
    prior_report: Annotated[Path | None, Option(metavar="FILE", help="The prior report: text or DICOM SR.")] = None,
    output_format: Annotated[
        ReportFormat | None,
        Option("--format", case_sensitive=False, help="By default text, or for many studies a JSON line each."),
    ] = None,
    out: Annotated[str | None, Option(metavar="FILE|FOLDER", help="Write here, not to stdout.")] = None,
    observations: Annotated[
        list[str] | None,
        Option("--observation", metavar="FINDING=STATUS", help="Set a finding to positive, negative or unmentioned."),
    ] = None,
    progressions: Annotated[
        list[str] | None,
        Option("--progression", metavar="[FINDING=]CHANGE", help="Set a change to better, worse or stable."),
    ] = None,
    sides: Annotated[
        list[str] | None, Option("--side", metavar="FINDING=SIDE", help="Set a side to left, right, both or none.")
    ] = None,
    sizes: Annotated[
        list[str] | None,
        Option("--size", metavar="FINDING=SIZE", help="Set a size to mild, moderate, severe or none."),
    ] = None,
    indication: Annotated[str | None, Option(metavar="TEXT", help="The reason for the examination.")] = None,
    explain: Annotated[bool, Option("--explain", help="Add each word's sources and heat maps to the JSON.")] = False,
    trust_code: TrustCodeOption = False,
    labeller: PriorLabellerOption = None,
    operating_point: OperatingPointOption = None,
    force: Annotated[bool, Option("--force", help="Draft a picture that is no upright frontal chest film.")] = False,
    overwrite: OverwriteOption = False,
) -> None:
    """Draft the report of a study, or of each study in a folder."""
    from recap.inference.corrections import split_details, split_observations, split_progressions
    from recap.inference.exports import check_kind
    from recap.inference.reporting.command import run
    from recap.inference.reporting.request import ReportRequest

    check_kind(output_format or "text")
    if output_format is ReportFormat.SR and out is None and sys.stdout.isatty():
        raise RecapError("A DICOM SR is binary. Give --out FILE.dcm, or redirect the output.")
    if explain and output_format in (ReportFormat.TEXT, ReportFormat.SR, ReportFormat.FHIR):
        raise RecapError(f"The {output_format} format has no room for --explain. Give --format html or json.")
    if prior_report is not None and len(prior_report.name.split()) > 2 and not os.path.lexists(prior_report):
        # It may be the report itself, which an error must not repeat.
        raise RecapError("--prior-report names no file that exists. Check the path, or save the text in a file.")
    kind = output_format and output_format.value
    promised = _KINDS_BY_SUFFIX.get(Path(out or "").suffix.lower())
    if promised and kind is None:
        warn(f"The name given to --out does not choose the format. For that, add --format {promised}.")
    run(
        ReportRequest(
            model=model,
            trust_code=trust_code,
            labeller=labeller,
            operating_point=operating_point,
            force=force,
            overwrite=overwrite,
            paths=paths,
            prior_image=prior_image,
            prior_report=prior_report,
            kind=kind,
            out=None if out is None else Path(out),
            out_is_folder=out is not None and (out.endswith(("/", os.sep)) or Path(out).is_dir()),
            observations=split_observations(observations or ()),
            progressions=split_progressions(progressions or ()),
            sides=split_details(sides or (), "left"),
            sizes=split_details(sizes or (), "mild"),
            indication=indication,
            explain=explain or output_format is ReportFormat.HTML,
        )
    )
