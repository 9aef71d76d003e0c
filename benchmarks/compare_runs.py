"""Keeps a comparison of finished runs in benchmarks/results, and writes docs/results.md again.

python -m benchmarks.compare_runs NAME "LABEL=RUN[,RUN...]"... [--system FOLDER]

A label's runs differ only in seed. The other rows are tested against the first, which alone brings its controls.
"""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.export_results import main as export
from recap.core.console import run_command
from recap.core.errors import RecapError
from recap.core.files import read_json
from recap.core.settings.loading import flatten
from recap.experiments.tables.comparing import compare


def main(name: str, groups: list[str], system: Annotated[list[Path] | None, typer.Option()] = None) -> None:
    runs = {label: list(map(Path, paths.split(","))) for label, _, paths in (each.partition("=") for each in groups)}
    first = next(iter(runs.values()))[0]
    results = compare([*(path for paths in runs.values() for path in paths), *(system or ())])
    models = [row for row in results.rows if row.role == "model"]
    if [row.seeds for row in models] != [len(paths) for paths in runs.values()]:
        raise RecapError(
            f"The runs form the rows {[row.name for row in models]}. Give each label runs that differ only in seed."
        )
    own_settings, *other_settings = (row.name.removeprefix("RECAP") for row in models)
    results.rows = [
        row for row in results.rows if row.role != "control" or not row.name.endswith(tuple(other_settings))
    ]
    for row in results.rows:
        row.name = row.name.removesuffix(own_settings)
    for row, label in zip(models, runs, strict=True):
        row.name = label
    manifest = read_json(first / "run.json")
    results.against, results.settings = models[0].name, flatten(manifest["settings"])
    results.versions, results.hardware = manifest["versions"], manifest["hardware"]
    with tempfile.TemporaryDirectory() as folder:
        results.save(Path(folder) / "results.json")
        export(Path(folder), name)


if __name__ == "__main__":
    run_command(lambda: typer.run(main))
