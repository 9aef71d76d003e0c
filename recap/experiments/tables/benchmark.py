"""`recap tables`: trains the runs that the tables need, and writes RUN/tables."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from recap.core.console import note
from recap.core.errors import RecapError
from recap.core.files import read_json, write_text
from recap.core.outputs import Output
from recap.core.settings.loading import as_flat, updated
from recap.core.settings.schema import Ablation
from recap.core.studies.corpus import Corpus
from recap.core.studies.observations import OBSERVATIONS, PROGRESSIONS, Progression, observations_of
from recap.core.studies.study import SPLITS
from recap.experiments.runs.base import BaseRun
from recap.experiments.runs.estimate import announce
from recap.experiments.runs.folder import RunFolder
from recap.experiments.runs.hcllm import HcllmRun
from recap.experiments.runs.steps import Run
from recap.experiments.tables.comparing import compare
from recap.experiments.tables.formats import latex_document, markdown, markdown_code, markdown_text, render
from recap.experiments.tables.layouts import all_tables
from recap.experiments.tables.results import Results
from recap.experiments.tables.systems import MODEL_NAMES, as_systems, read_folders, read_scored
from recap.experiments.tables.table import ResultsTable
from recap.experiments.tables.variants import Variant, can_be_varied, variants_of

RESULTS_FILE = "results.json"
_SUFFIXES = {"md": "md", "latex": "tex", "csv": "csv"}


def plan_runs(base: Run, *, seeds: int, ablations: bool) -> list[Run]:
    """`base` first, and each seed's full model before the ablations that borrow its Stage 1."""
    if base.settings.ablation is not Ablation.NONE:
        raise RecapError("The tables start from the full model. Leave the setting ablation out, and give --ablations.")
    variants = [
        base.variant(
            updated(base.settings, {"seed": seed, "ablation": ablation}),
            base.folder.path / "variants" / f"{ablation}-seed{seed}",
        )
        for seed in range(base.settings.seed, base.settings.seed + seeds)
        for ablation in (MODEL_NAMES if ablations else [Ablation.NONE])
    ]
    return [base, *variants[1:]]


def tables_output(run: Path, *, overwrite: bool = False) -> Output:
    return Output(run / "tables", "tables of the run that holds them", overwrite)


def make_tables(
    base: Run, output: Output, *, seeds: int | None, ablations: bool | None, systems: Sequence[Path] = ()
) -> Results:
    """Hold the lock of `base`. None stands for the default, which is larger on the phantom."""
    synthetic = base.corpus.provenance.synthetic
    seeds, ablations = seeds or (3 if synthetic else 1), synthetic if ablations is None else ablations
    runs = plan_runs(base, seeds=seeds, ablations=ablations)
    for system in systems:  # A wrong path should not wait for the end of training.
        read_scored(system)
    announce(runs, borrowing=True)
    base.complete(controls=True)
    as_systems(read_folders([base.folder.path, *systems]))
    full = base
    for number, run in enumerate(runs[1:], 2):
        ablation = run.settings.ablation
        note(f"Run {number} of {len(runs)}: {run.folder.path.name}")
        with run.folder.locked():
            if ablation is Ablation.NONE:
                full = run
            elif ablation.uses_observations:
                run.borrow_stage1(full.folder.path)
            run.complete(controls=True)

    results = _compared(runs, systems)
    results.observations, results.progressions = _distributions(base.corpus, base.settings.limit)
    curves = {MODEL_NAMES[run.settings.ablation]: run.folder for run in runs if run.settings.seed == base.settings.seed}
    _write(output, results, curves)
    return results


def make_hcllm_tables(
    base: HcllmRun, output: Output, *, seeds: int | None, ablations: bool | None, systems: Sequence[Path] = ()
) -> Results:
    """Like `make_tables`. The default is one seed, and every variant where the corpus has follow-ups."""
    splits = (base.corpus.split(name)[: base.settings.limit] for name in ("train", "test"))
    longitudinal = all(any(study.prior_id is not None for study in split) for split in splits)
    if ablations and not longitudinal:
        raise RecapError(f"HC-LLM's variants need follow-ups to train and test on, and {base.corpus_path} lacks them.")
    varied = longitudinal and ablations is not False
    if varied and not can_be_varied(base.settings):
        raise RecapError(
            "The variants start from a model with all three constraints, tested with its history. "
            "Leave those settings as the preset has them, or give --no-ablations."
        )
    plan = []
    for seed in range(base.settings.seed, base.settings.seed + (seeds or 1)):
        full = updated(base.settings, {"seed": seed})
        plan += [Variant("full", full, ()), *(variants_of(full) if varied else ())]
    for system in systems:
        read_scored(system)
    note(f"The tables need {len(plan)} runs, of which {sum(each.model_of is None for each in plan)} train.")
    base.complete(controls=True)
    as_systems(read_folders([base.folder.path, *systems]))
    runs = {base.settings: base}
    for number, each in enumerate(plan[1:], 2):
        run = base.variant(each.settings, base.folder.path / "variants" / f"{each.folder}-seed{each.settings.seed}")
        note(f"Run {number} of {len(plan)}: {run.folder.path.name}")
        with run.folder.locked():
            if each.model_of is not None:
                run.borrow_model(runs[each.model_of].folder)
            run.complete(controls=not each.tables)
        runs[each.settings] = run
    results = _compared(list(runs.values()), systems)
    _write(output, results, {})
    return results


def _compared(runs: Sequence[BaseRun[Any]], systems: Sequence[Path]) -> Results:
    """With the first run's settings, versions and hardware."""
    results = compare([*(run.folder.path for run in runs), *systems])
    manifest = read_json(runs[0].folder.manifest)
    results.settings, results.versions = as_flat(runs[0].settings), manifest["versions"]
    results.hardware = manifest["hardware"]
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

    tables, page = all_tables(results), ["# Tables\n", f"Signature: {markdown_code(results.signature)}\n"]
    with output.folder() as scratch:
        results.save(scratch / RESULTS_FILE)
        for table in tables:
            if isinstance(table, ResultsTable):
                for form, suffix in _SUFFIXES.items():
                    write_text(scratch / f"{table.name}.{suffix}", render([table], form))
                page.append(markdown(table, signed=False))
            else:
                note(str(table))
                page.append(markdown_text(str(table)) + "\n")
        page += [
            f"![{Path(name).stem}]({name})\n" for name in (write_plots(scratch, results, curves) if curves else ())
        ]
        write_text(scratch / "tables.md", "\n".join(page))
        write_text(scratch / "tables.tex", latex_document(tables))
