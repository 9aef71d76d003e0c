"""`recap graph`, which is also `python -m graph_builder`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from recap.core.console import run_command
from recap.core.errors import RecapError
from recap.core.settings.options import CorpusArgument, OverwriteOption, PresetOption, SetOption


class GraphFormat(StrEnum):
    """Our file, or the original's."""

    RECAP = "recap"
    TRIPLES = "triples"


class _BuildsByDefault(TyperGroup):
    """`recap graph CORPUS` needs no subcommand."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        named = bool(args) and args[0] in (*self.commands, "--help")
        return super().parse_args(ctx, args if named else ["build", *args])


app = typer.Typer(
    cls=_BuildsByDefault,
    help="Build the disease progression graph, as in `graph CORPUS --out FILE.json`, or show one.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command()
def build(
    corpus: CorpusArgument,
    out: Annotated[Path, typer.Option(metavar="FILE.json", help="The graph file to write.")],
    preset: PresetOption = "cpu",
    overrides: SetOption = None,
    file_format: Annotated[
        GraphFormat, typer.Option("--format", help="triples writes the original's triples.json.")
    ] = GraphFormat.RECAP,
    overwrite: OverwriteOption = False,
) -> None:
    """Build the disease progression graph from the training reports."""
    from graph_builder.building import build_graph, graph_output
    from recap.core.settings.loading import load_settings
    from recap.core.settings.stored import preset_or_run
    from recap.core.studies.store import IMAGELESS_REPORTS, MANIFEST, STUDIES, load_corpus
    from recap.core.text.vocabulary import Vocabulary

    settings = load_settings(preset_or_run(preset), overrides or ())
    loaded = load_corpus(corpus)
    if out.resolve() in [(corpus / name).resolve() for name in (MANIFEST, STUDIES, IMAGELESS_REPORTS)]:
        raise RecapError(f"{out} is part of the corpus. Name another file.")
    output = graph_output(out, corpus, overwrite)
    output.check()
    built = build_graph(loaded, Vocabulary.of(loaded, settings), settings.graph)
    with output.file() as scratch:
        (built.save_triples if file_format is GraphFormat.TRIPLES else built.save)(scratch)
    print(f"{out}: {len(built.nodes):,} nodes, {len(built.as_triples())} word lists")


@app.command()
def show(
    graph: Annotated[Path, typer.Argument(metavar="GRAPH", help="A graph file, or the run or model that holds one.")],
    observation: Annotated[
        str | None, typer.Option(metavar="NAME", help="A finding, or FINDING:Negative. By default, all.")
    ] = None,
    progression: Annotated[str | None, typer.Option(metavar="NAME", help="better, worse or stable.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw it as .svg, or export it as .graphml.")] = None,
    overwrite: OverwriteOption = False,
) -> None:
    """List the words of an observation, with their PMI and counts."""
    from graph_builder.graph import ProgressionGraph
    from graph_builder.viewing import as_graphml, as_svg, as_text, selected
    from recap.core.outputs import Output

    path = graph / "graph.json" if graph.is_dir() else graph
    writers = {".svg": as_svg, ".graphml": as_graphml}
    if out is not None and out.suffix.lower() not in writers:
        raise RecapError(f"{out} names no format. End it with .svg or .graphml.")
    if out is not None and out.suffix.lower() == ".svg" and observation is None:
        raise RecapError("A drawing shows one observation. Give --observation, or export all as .graphml.")
    part = selected(ProgressionGraph.load(path), observation, progression)
    if out is not None:
        output = Output(out, f"view of {path.resolve()}: {observation}, {progression}", overwrite)
        output.write_bytes(writers[out.suffix.lower()](part))
    print(as_text(part))


def main() -> None:
    run_command(lambda: app(prog_name="python -m graph_builder"))
