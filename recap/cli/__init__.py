"""The `recap` command. Each command imports what it needs when it runs, so that `--help` stays quick."""

import os
from typing import Annotated

import typer

from graph_builder.cli import app as graph
from recap.cli.evaluate import evaluate
from recap.cli.inspect import inspect
from recap.cli.label import label
from recap.cli.models import generate, import_checkpoints
from recap.cli.phantom_archive import phantom_archive
from recap.cli.prepare import prepare
from recap.cli.report import report
from recap.cli.reproduce import reproduce
from recap.cli.review import review
from recap.cli.score import score
from recap.cli.serve import serve
from recap.cli.table import table, tables
from recap.cli.train import demo, run, settings, stage1, stage2
from recap.core.console import run_command
from recap.core.errors import RecapError
from recap.core.memory import keep_freed_memory
from recap.core.processes import process_count

app = typer.Typer(
    help="Draft chest X-ray reports from the current radiograph and the prior study. For research only.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_SHARED_AMONG_PROCESSES = ("stage1", "stage2", "run", "reproduce", "generate")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"recap {version('recap-cxr')}")
        raise typer.Exit


@app.callback()
def _check_processes(
    context: typer.Context,
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    if process_count() > 1 and context.invoked_subcommand not in _SHARED_AMONG_PROCESSES:
        raise RecapError(
            f"`recap {context.invoked_subcommand}` runs in one process: start it without a launcher. "
            f"Several can share {', '.join(_SHARED_AMONG_PROCESSES)}."
        )


app.command()(demo)
app.command()(prepare)
app.command()(phantom_archive)
app.command()(inspect)
app.command()(label)
app.add_typer(graph, name="graph")
app.command()(stage1)
app.command()(stage2)
app.command()(run)
app.command()(reproduce)
app.command()(generate)
app.command()(score)
app.command()(evaluate)
app.command()(review)
app.command()(table)
app.command()(tables)
app.command()(report)
app.command()(serve)
app.command("import")(import_checkpoints)
app.command()(settings)


def main() -> None:
    keep_freed_memory()
    mask = os.umask(0o077)  # Also what libraries write for us, such as locks and plots, is for its owner alone.
    try:
        run_command(lambda: app(prog_name="recap"))
    finally:
        os.umask(mask)
