"""Keeps the scores and settings of a `recap tables` folder as benchmarks/results/NAME.json.

python benchmarks/export_results.py RUN/tables NAME
"""

import re
from pathlib import Path

import typer

from recap.core.console import run_command
from recap.core.errors import RecapError
from recap.core.settings.stored import without_folders
from recap.experiments.tables.results import Results

RESULTS = Path(__file__).resolve().parent / "results"


def export(results: Results, name: str, folder: Path = RESULTS) -> None:
    if not re.fullmatch(r"[a-z0-9-]+", name):
        raise RecapError("Give the result a name of lower-case letters, digits and hyphens.")
    if results.trial:
        raise RecapError("These results are of a trial. Run `recap tables` without --limit.")
    results.settings = {key: without_folders(key, value) for key, value in results.settings.items()}
    results.save(folder / f"{name}.json")


def main(tables: Path, name: str) -> None:
    export(Results.load(tables / "results.json"), name)


if __name__ == "__main__":
    run_command(lambda: typer.run(main))
