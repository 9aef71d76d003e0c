"""`recap table` and `recap tables`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from recap.cli.score import MetricOption
from recap.cli.train import DEMO_PATIENTS, InitOption, LimitOption, OutOption, RedoOption, any_settings, open_any_run
from recap.core.settings.options import OverwriteOption, SetOption


class Format(StrEnum):
    """How a table is written."""

    MD = "md"
    LATEX = "latex"
    CSV = "csv"


def table(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="Run folders, or folders from `recap score --out`.")],
    form: Annotated[Format, Option("--format", case_sensitive=False)] = Format.MD,
    against: Annotated[
        str | None, Option(metavar="ROW", help="The row to test the others against. Default: the first.")
    ] = None,
    metric: MetricOption = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write to this file.")] = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Compare finished runs and other systems, with intervals and paired tests. Needs no corpus and no model."""
    from recap.core.outputs import Output
    from recap.experiments.tables.comparing import compare
    from recap.experiments.tables.formats import render
    from recap.experiments.tables.layouts import details_table, main_table, paired_table
    from recap.experiments.tables.table import ResultsTable
    from recap.metrics.added import find_metrics

    subject = f"table of {sorted({str(run.resolve()) for run in runs})}"
    output = None if out is None else Output(out, subject, overwrite)
    if output is not None:
        output.check()
    results = compare(runs, against=against, metrics=find_metrics(metric or ()))
    shown = (main_table(results, ablations=True), details_table(results), paired_table(results))
    text = render([each for each in shown if isinstance(each, ResultsTable)], form.value)
    if output is None:
        print(text, end="")
    else:
        output.write_text(text)


def tables(
    out: OutOption,
    corpus: Annotated[
        Path | None, Argument(help="A corpus folder. Default: RUN/corpus, where the phantom is drawn if it is absent.")
    ] = None,
    preset: Annotated[
        str | None, Option(metavar="NAME", help="A preset or a TOML file. Default: demo on the phantom, otherwise cpu.")
    ] = None,
    overrides: SetOption = None,
    seeds: Annotated[
        int | None, Option(metavar="N", min=1, max=100, help="Default: 3 for RECAP on the phantom, otherwise 1.")
    ] = None,
    ablations: Annotated[
        bool | None,
        Option("--ablations/--no-ablations", help="Train all. Default: RECAP's on the phantom, HC-LLM's always."),
    ] = None,
    system: Annotated[
        list[Path] | None, Option(metavar="FOLDER", help="Another system's row, from `recap score --out`. Repeatable.")
    ] = None,
    metric: MetricOption = None,
    limit: LimitOption = None,
    redo: RedoOption = False,
    init: InitOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Train what is missing, and write the papers' tables and plots to RUN/tables."""
    from recap.core.console import note
    from recap.core.outputs import Output
    from recap.core.studies.store import MANIFEST, load_corpus
    from recap.experiments.tables.benchmark import make_tables
    from recap.experiments.tables.formats import markdown
    from recap.experiments.tables.layouts import main_table
    from recap.metrics.added import find_metrics
    from recap.phantom.demo import ensure_phantom

    output = Output(out / "tables", "tables of the run that holds them", overwrite)
    output.check()
    metrics = find_metrics(metric or ())
    if corpus is None:
        corpus = out / "corpus"
        if not (corpus / MANIFEST).exists():
            any_settings(preset or "demo", overrides, limit)  # A misspelling should not wait for the drawing.
            ensure_phantom(out, patients=DEMO_PATIENTS, overwrite=overwrite)
    preset = preset or ("demo" if load_corpus(corpus).provenance.synthetic else "cpu")
    with open_any_run(
        corpus, any_settings(preset, overrides, limit), out, redo, None, init, overrides, overwrite=overwrite
    ) as base:
        results = make_tables(base, output, seeds=seeds, ablations=ablations, systems=system or (), metrics=metrics)
    print(markdown(main_table(results, ablations=True)), end="")
    note(f"Every table is in {output.path / 'tables.md'}.")
