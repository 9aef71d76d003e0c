"""Command-line parameters that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

CorpusArgument = Annotated[Path, typer.Argument(metavar="CORPUS", help="A folder written by `recap prepare`.")]
PresetOption = Annotated[
    str,
    typer.Option(
        metavar="NAME", help="demo, cpu, cpu-pretrain, best, paper-mimic-cxr, paper-mimic-abn, or a TOML file."
    ),
]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a setting; repeat for more. See `recap settings`."),
]
OverwriteOption = Annotated[
    bool, typer.Option("--overwrite", help="Replace a file that recap did not write for this, or that was edited.")
]
OperatingPointOption = Annotated[
    str | None,
    typer.Option(
        metavar="POINT", help="f1 (the default), or for each finding precision=P or recall=R, as in recall=0.8."
    ),
]
