"""From scored folders to their aggregate figures, intervals and paired tests."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, get_args

from recap.core.errors import unknown_name
from recap.core.settings.loading import as_flat
from recap.experiments.runs.folder import RECAP_CONTROLS
from recap.experiments.tables.columns import COUNTS
from recap.experiments.tables.published import add_published
from recap.experiments.tables.results import Figure, Results, Row, Subset
from recap.experiments.tables.systems import CONTROL_NAMES, Scored, System, added_metrics, as_systems, read_folders
from recap.metrics.added import AddedMetric
from recap.metrics.bootstrap import RESAMPLES, Replicates, bootstrap_reports, intervals, over_seeds, paired_test
from recap.metrics.ratios import RATES
from recap.metrics.registry import ClinicalEfficacy, displays
from recap.metrics.statistics import Statistics

_DECIMALS = 6  # Beyond these, the order in which a machine adds would show.


def compare(paths: Sequence[Path], *, against: str | None = None, metrics: Sequence[AddedMetric] = ()) -> Results:
    """`against` names the row that the others are tested against. The default is the first."""
    return compare_folders(read_folders(paths, metrics), against=against)


def compare_folders(folders: Sequence[Scored], *, against: str | None = None) -> Results:
    systems, statistics = as_systems(folders), folders[0].statistics
    anchor = systems[0] if against is None else _named(against, systems)
    studies = {subset: len(_subset([statistics], subset)[0]) for subset in get_args(Subset)}
    baseline = {subset: bootstrap_reports(_subset(anchor.seeds, subset)) for subset, count in studies.items() if count}
    results = Results(
        signature=statistics.signature,
        trial=any(folder.trial for folder in folders),
        resamples=RESAMPLES,
        against=anchor.name,
        studies=studies,
        support=dict(zip(statistics.findings, map(int, statistics.arrays["expected"].sum(axis=0)), strict=True)),
        added=added_metrics(folders),
        rows=[_row(system, anchor, baseline) for system in systems],
        remarks=list(_remarks(systems, has_follow_ups="follow_ups" in baseline)),
    )
    add_published(results, {folder.corpus_format for folder in folders})
    return results


def record_settings(results: Results, run: Scored) -> None:
    assert run.settings is not None
    results.settings, results.versions, results.hardware = as_flat(run.settings), run.versions, run.hardware


def _named(name: str, systems: Sequence[System]) -> System:
    wanted = name.strip().casefold()
    exact = [system for system in systems if system.name == name]
    found = exact or [system for system in systems if wanted and wanted in (system.name.casefold(), system.alias)]
    if len(found) != 1:
        raise unknown_name("row", name, [system.name for system in systems])
    return found[0]


def _remarks(systems: Sequence[System], *, has_follow_ups: bool) -> Iterator[str]:
    expected = [key for key in CONTROL_NAMES if key != "prior" or has_follow_ups]
    yield from dict.fromkeys(system.language_model for system in systems if system.language_model)
    if (models := [each for each in systems if each.role == "model"]) and all(each.language_model for each in models):
        expected = [key for key in expected if key not in RECAP_CONTROLS]
    if missing := [CONTROL_NAMES[key] for key in expected if all(system.alias != key for system in systems)]:
        yield f"Missing controls, which recap run makes for the full model: {', '.join(missing)}."
    reasons = {seed.meteor_unavailable for system in systems for seed in system.seeds if seed.meteor_unavailable}
    if reasons:  # The reason itself may name a path.
        yield "METEOR is missing from some rows; their metrics.json says why."
    if reason := systems[0].seeds[0].cider_unavailable:
        yield f"CIDEr is not available: {reason}"


def _subset(seeds: Sequence[Statistics], subset: Subset) -> list[Statistics]:
    return [seed if subset == "all" else getattr(seed, subset)() for seed in seeds]


def _figure(**parts: float | None) -> Figure:
    # Adding zero turns -0.0 into 0.0.
    return Figure(**{name: round(part, _DECIMALS) + 0.0 for name, part in parts.items() if part is not None})


def _row(system: System, anchor: System, baseline: Mapping[Subset, Replicates]) -> Row:
    """`baseline` is the bootstrap of `anchor`, on each subset that has studies."""
    row = Row(
        name=system.name,
        role=system.role,
        uses_prior=system.uses_prior,
        seeds=len(system.seeds),
        seen_in_training=system.seen_in_training,
    )
    tabled = [*(key for key, display in displays().items() if display.column), *COUNTS, *system.seeds[0].added]
    keys = [key for key in tabled if key in ClinicalEfficacy.scores or not system.clinical_only]
    paired = [key for key in keys if key in ClinicalEfficacy.scores or not anchor.clinical_only]
    for subset, anchored in baseline.items():
        replicates = anchored if system is anchor else bootstrap_reports(_subset(system.seeds, subset))
        bounds = {key: asdict(interval) for key, interval in intervals(replicates).items()}
        figures = _averaged([{**seed.scores(), **seed.counts()} for seed in replicates.system], bounds)
        row.figures[subset] = {key: figures[key] for key in keys if key in figures}
        if system is not anchor:
            tests = paired_test(replicates, anchored)
            row.differences[subset] = {key: _figure(**asdict(tests[key])) for key in paired if key in tests}
    row.figures["all"] |= _averaged([_per_finding(seed) for seed in system.seeds], {})
    if system.role == "model":
        row.figures["all"] |= _averaged([_stage1(scores) for scores in system.stage1], {})
    return row


def _per_finding(statistics: Statistics) -> dict[str, float | None]:
    return {f"{finding}.{rate}": row[rate] for finding, row in statistics.per_finding().items() for rate in RATES}


def _stage1(scores: Mapping[str, Any]) -> dict[str, float | None]:
    overall = {key: value for key, value in scores.items() if not key.startswith("per_")}
    by_kind = {kind: figures["f1"] for kind, figures in scores["per_progression"].items()}
    return {f"stage1.{key}": value for key, value in (overall | by_kind).items()}


def _averaged(seeds: Sequence[Mapping[str, float | None]], bounds: Mapping[str, dict[str, float]]) -> dict[str, Figure]:
    return {
        key: _figure(**bounds.get(key, {"value": mean}), deviation=deviation)
        for key, (mean, deviation) in over_seeds(seeds).items()
    }
