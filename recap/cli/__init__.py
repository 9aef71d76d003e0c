"""The `recap` command. Each command imports what it needs when it runs, so that `--help` stays quick."""

import typer

from recap.cli.prepare import prepare
from recap.cli.score import score
from recap.core.console import run_command

app = typer.Typer(
    help="Draft chest X-ray reports from the current radiograph and the prior study. For research only.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(prepare)
app.command()(score)


def main() -> None:
    run_command(lambda: app(prog_name="recap"))
