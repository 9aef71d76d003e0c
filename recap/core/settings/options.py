"""Command-line parameters that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

PRESETS = Path(__file__).parent / "presets"


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.toml"))


CorpusArgument = Annotated[Path, typer.Argument(metavar="CORPUS", help="A folder written by `recap prepare`.")]
PresetOption = Annotated[
    str, typer.Option(metavar="NAME", help=f"{', '.join(preset_names())}, a TOML file, or RUN/run.json.")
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
