"""`recap tables`: trains the runs that the tables need, and writes RUN/tables."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from recap.core.console import note
from recap.core.files import write_text
from recap.core.outputs import Output
from recap.core.settings.loading import AnySettings
from recap.core.studies.corpus import Corpus
from recap.core.studies.observations import OBSERVATIONS, PROGRESSIONS, Progression, observations_of
from recap.core.studies.study import SPLITS
from recap.experiments.runs.base import BaseRun
from recap.experiments.runs.folder import RunFolder
from recap.experiments.tables.comparing import compare_folders, record_settings
from recap.experiments.tables.formats import latex_document, markdown_document, render
from recap.experiments.tables.layouts import all_tables
from recap.experiments.tables.plans import plan_of
from recap.experiments.tables.plans.base import ABLATION_NAMES
from recap.experiments.tables.results import Results
from recap.experiments.tables.systems import as_systems, read_folders, read_scored
from recap.experiments.tables.table import ResultsTable
from recap.metrics.added import AddedMetric

RESULTS_FILE = "results.json"
_SUFFIXES = {"md": "md", "latex": "tex", "csv": "csv"}


def make_tables(
    base: BaseRun[Any],
    output: Output,
    *,
    seeds: int | None,
    ablations: bool | None,
    systems: Sequence[Path] = (),
    metrics: Sequence[AddedMetric] = (),
) -> Results:
    """Hold the lock of `base`. `systems` are folders from `recap score --out`."""
    plan = plan_of(base.settings).runs(base.corpus, seeds=seeds, ablations=ablations)
    for system in systems:  # A wrong path should not wait for the end of training.
        read_scored(system)
    note(f"The tables need {len(plan)} runs, of which {sum(each.trains for each in plan)} train.")
    base.complete(controls=True)
    as_systems(read_folders([base.folder.path, *systems]))  # Nor should a signature that differs.
    done: dict[AnySettings, RunFolder] = {base.settings: base.folder}
    for number, each in enumerate(plan[1:], 2):
        run: Any = base.variant(
            each.settings, base.folder.path / "variants" / f"{each.folder}-seed{each.settings.seed}"
        )
        note(f"Run {number} of {len(plan)}: {run.folder.path.name}")
        with run.folder.locked():
            if each.donor is not None and each.trains:
                run.borrow_stage1(done[each.donor].path)
            elif each.donor is not None:
                run.borrow_model(done[each.donor])
            run.complete(controls=not each.tables)
        done[each.settings] = run.folder

    folders = read_folders([*(folder.path for folder in done.values()), *systems], metrics)
    results = compare_folders(folders)
    record_settings(results, folders[0])
    results.observations, results.progressions = _distributions(base.corpus, base.settings.limit)
    curves = {}
    for settings, folder in done.items():
        if settings.seed == base.settings.seed and folder.record("stage2"):
            own = plan_of(settings)
            curves[own.row_name + ABLATION_NAMES[own.ablation]] = folder
    _write(output, results, curves)
    return results


def _distributions(corpus: Corpus, limit: int | None) -> tuple[dict[str, list[int]], dict[str, list[int]]]:
    """The counts of Tables 5 and 7."""
    splits = [corpus.split(name)[:limit] for name in SPLITS]
    seen = [Counter(each for study in split for each in observations_of(study.labels)) for split in splits]
    observations = {
        f"{each.finding}, {'positive' if each.positive else 'negative'}": [counts[each] for counts in seen]
        for each in OBSERVATIONS
        if each.finding in corpus.provenance.findings
    }
    follow_ups = [[study for study in split if study.prior_id is not None] for split in splits]
    if not any(follow_ups):
        return observations, {}
    progressions = {
        "Stable" if kind is Progression.STABLE else kind.value: [
            sum(kind in study.progressions for study in split) for split in follow_ups
        ]
        for kind in PROGRESSIONS
    }
    return observations, progressions | {"Follow-ups": [*map(len, follow_ups)], "All studies": [*map(len, splits)]}


def _write(output: Output, results: Results, curves: Mapping[str, RunFolder]) -> None:
    from recap.experiments.tables.plots import write_plots

    tables = all_tables(results)
    with output.folder() as scratch:
        results.save(scratch / RESULTS_FILE)
        for table in tables:
            if isinstance(table, ResultsTable):
                for form, suffix in _SUFFIXES.items():
                    write_text(scratch / f"{table.name}.{suffix}", render([table], form))
            else:
                note(str(table))
        plots = write_plots(scratch, results, curves) if curves else []
        write_text(scratch / "tables.md", markdown_document(tables, plots))
        write_text(scratch / "tables.tex", latex_document(tables))
