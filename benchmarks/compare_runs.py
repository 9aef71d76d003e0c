"""Keeps a comparison of finished runs as benchmarks/results/NAME.json.

python -m benchmarks.compare_runs NAME "LABEL=RUN[,RUN...]"... [--system FOLDER]

A label's runs differ only in seed. The other rows are tested against the first, which alone brings its controls.
"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.export_results import export
from recap.core.console import run_command
from recap.core.errors import RecapError
from recap.experiments.tables.comparing import compare_folders, record_settings
from recap.experiments.tables.systems import read_folders


def main(name: str, groups: list[str], system: Annotated[list[Path] | None, typer.Option()] = None) -> None:
    labels = {Path(path): label for label, _, paths in (g.partition("=") for g in groups) for path in paths.split(",")}
    folders = [replace(each, label=labels.get(each.path, "")) for each in read_folders([*labels, *(system or ())])]
    results = compare_folders(
        [each if each.label == folders[0].label else replace(each, controls={}) for each in folders]
    )
    if (rows := [row.name for row in results.rows if row.role == "model"]) != list(dict.fromkeys(labels.values())):
        raise RecapError(f"The runs form the rows {rows}. Give each label runs that differ only in seed.")
    record_settings(results, folders[0])
    export(results, name)


if __name__ == "__main__":
    run_command(lambda: typer.run(main))
