"""`recap graph`, which is also `python -m graph_builder`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from recap.core.console import run_command
from recap.core.errors import RecapError
from recap.core.settings.options import CorpusArgument, OverwriteOption, PresetOption, SetOption


class GraphFormat(StrEnum):
    """Our file, or the original's."""

    RECAP = "recap"
    TRIPLES = "triples"


def graph(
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
    from recap.core.studies.store import IMAGELESS_REPORTS, MANIFEST, STUDIES, load_corpus
    from recap.core.text.vocabulary import Vocabulary

    settings = load_settings(preset, overrides or ())
    loaded = load_corpus(corpus)
    if out.resolve() in [(corpus / name).resolve() for name in (MANIFEST, STUDIES, IMAGELESS_REPORTS)]:
        raise RecapError(f"{out} is part of the corpus. Name another file.")
    output = graph_output(out, corpus, overwrite)
    output.check()
    built = build_graph(loaded, Vocabulary.of(loaded, settings), settings.graph)
    with output.file() as scratch:
        (built.save_triples if file_format is GraphFormat.TRIPLES else built.save)(scratch)
    print(f"{out}: {len(built.nodes):,} nodes, {len(built.as_triples())} word lists")


def main() -> None:
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.command()(graph)
    run_command(lambda: app(prog_name="python -m graph_builder"))
