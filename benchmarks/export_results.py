"""Keeps the figures of a `recap tables` folder in benchmarks/results, and writes docs/results.md from those files.

python benchmarks/export_results.py RUN/tables NAME
python benchmarks/export_results.py                   # the page alone, as after editing benchmarks/results/NAME.md
"""

import re
from pathlib import Path
from typing import Annotated

import typer

from recap.core.console import run_command
from recap.core.errors import RecapError
from recap.core.files import read_text, write_text
from recap.experiments.tables.formats import markdown, markdown_code, markdown_text
from recap.experiments.tables.layouts import all_tables
from recap.experiments.tables.results import Results
from recap.experiments.tables.table import ResultsTable

RESULTS = Path(__file__).resolve().parent / "results"
PAGE = RESULTS.parents[1] / "docs" / "results.md"

_SHOWN = ("table1", "paired", "unmeasured", "table9", "table10")
_WITH_ABLATIONS = ("table6", "unmeasured-by-visit", "paired-by-visit")
_CHOICE = re.compile(r"<!-- tables: (.+) -->")  # In a note, in place of those.
_INTRODUCTION = """# Results

<!-- Generated from benchmarks/results by benchmarks/export_results.py. Edit the notes there, not this page. -->

[Tables](tables.md) explains the rows and how to make them again, and [Scoring](scoring.md) defines the figures.
These tables are of version 0.1.0, which counts words by occurrence and chooses thresholds on validation alone.
[Stage 1](stage1.md#results) has IU X-Ray under today's `cpu`.
"""


def export(tables: Path, target: Path) -> None:
    results = Results.load(tables / "results.json")
    if results.trial:
        raise RecapError(f"{tables} holds a trial. Run `recap tables` without --limit.")
    # These three settings may name files of the machine that trained.
    settings = results.settings
    settings["labeller"] = settings["labeller"].partition(":")[0]
    if settings["graph.triples"] is not None:
        settings["graph.triples"] = "a local file"
    encoder = settings["encoder.name"]
    if Path(encoder).exists() or not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", encoder):
        settings["encoder.name"] = "a local folder"
    results.save(target)


def _section(path: Path) -> list[str]:
    results, note = Results.load(path), path.with_suffix(".md")
    text = read_text(note).strip() if note.is_file() else ""
    chosen, text = _CHOICE.search(text), _CHOICE.sub("", text).strip()
    parts = [text if text.startswith("## ") else f"## {markdown_text(path.stem)}\n\n{text}".strip()]
    hardware, versions = results.hardware, results.versions
    device = f"{hardware['processor']} (threads: {hardware['threads']})"
    device = device if hardware["device"] == "cpu" else hardware["device"]
    parts.append(
        markdown_text(f"Trained on {device} with torch {versions['torch']}. ")
        + f" Settings and every figure: [{path.name}](../benchmarks/results/{path.name}). "
        + f"Signature: {markdown_code(results.signature)}"
    )
    tables = {table.name: table for table in all_tables(results) if isinstance(table, ResultsTable)}
    names = (*_SHOWN, *_WITH_ABLATIONS) if "table4" in tables else _SHOWN
    names = chosen[1].split() if chosen else names
    return parts + [markdown(tables[name], level=3, signed=False).strip() for name in names if name in tables]


def page(folder: Path) -> str:
    parts = [part for path in sorted(folder.glob("*.json"), key=lambda path: path.stem) for part in _section(path)]
    return "\n\n".join([_INTRODUCTION.strip(), *(parts or ["No results have been exported."])]) + "\n"


def main(
    tables: Annotated[Path | None, typer.Argument(help="RUN/tables.")] = None,
    name: Annotated[str, typer.Argument(help="Lower-case letters, digits and hyphens.")] = "",
) -> None:
    if tables is not None:
        if not re.fullmatch(r"[a-z0-9-]+", name):
            raise RecapError("Give the result a name of lower-case letters, digits and hyphens, after the folder.")
        export(tables, RESULTS / f"{name}.json")
    write_text(PAGE, page(RESULTS))


if __name__ == "__main__":
    run_command(lambda: typer.run(main))
