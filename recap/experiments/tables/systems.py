"""Reads run folders and scored folders as systems. It needs no corpus and no model."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from recap.core.errors import RecapError
from recap.core.files import damage_reported, digest, digest_file, read_versioned
from recap.core.settings.loading import AnySettings, as_flat
from recap.core.settings.schema import Ablation
from recap.core.settings.stored import stored_settings, weights_file
from recap.experiments.runs.folder import CONTROLS, FORMAT_VERSION, HARMLESS_SETTINGS, TRAININGS, RunFolder, ScoreFolder
from recap.experiments.tables.plans import plan_of
from recap.experiments.tables.plans.base import ABLATION_NAMES
from recap.experiments.tables.results import CEILING, Role
from recap.metrics.added import AddedMetric
from recap.metrics.pairs import pair_with_references
from recap.metrics.predictions import read_predictions
from recap.metrics.signature import require_comparable
from recap.metrics.statistics import Statistics

CONTROL_NAMES = {
    "constant": "Constant report",
    "nearest": "Nearest training image",
    "prior": "Copy of the prior report",
    "shuffled": "Shuffled images",
    "oracle": "Gold observations (oracle)",
    "reference": CEILING,
}
_WITHOUT_MODEL = ("constant", "prior", "reference")  # The same for every seed and every setting.
_FOLLOWS_THE_SEED = ("seed", "Stage 1")  # Of a training's inputs.


@dataclass(frozen=True)
class System:
    """A row of the tables, before its figures are worked out."""

    name: str
    role: Role
    seeds: Sequence[Statistics]
    alias: str = ""  # A short name for --against.
    uses_prior: bool | None = None
    stage1: Sequence[Mapping[str, Any]] = ()  # For each seed.
    language_model: str = ""  # What HC-LLM's rows must say of theirs.
    clinical_only: bool = False
    seen_in_training: int = 0  # Test studies whose patients were.


@dataclass(frozen=True)
class Scored:
    """What a run, or a folder from `recap score --out`, holds."""

    path: Path
    statistics: Statistics
    corpus_format: str | None
    trial: bool = False
    settings: AnySettings | None = None  # None for another system's outputs.
    sources: Mapping[str, Any] = field(default_factory=dict)  # What its training read, beside the settings.
    stage1: Mapping[str, Any] | None = None
    controls: Mapping[str, Statistics] = field(default_factory=dict)
    language_model: str = ""
    seen_in_training: int = 0
    label: str = ""  # Of a run's row.
    versions: dict[str, str] = field(default_factory=dict)
    hardware: dict[str, Any] = field(default_factory=dict)


def read_scored(path: Path, metrics: Sequence[AddedMetric] = ()) -> Scored:
    """`metrics` are added to a run's scores. A scored folder keeps no drafts, and has those that it was given."""
    run, plain = RunFolder(path), ScoreFolder(path)
    if run.manifest.is_file():
        return _read_run(run, metrics)
    if not (plain.statistics.is_file() and plain.metrics.is_file()):
        raise RecapError(
            f"{path} is neither a run nor a scored folder. Name the --out of `recap run`, or of "
            "`recap score FILE --corpus CORPUS --out FOLDER`."
        )
    stored = read_versioned(plain.metrics, version=FORMAT_VERSION)
    statistics = Statistics.load(plain.statistics)
    trial = bool(stored.get("trial")) or "studies:partial" in statistics.signature
    return Scored(
        path, statistics, stored.get("corpus_format"), trial, seen_in_training=stored.get("seen_in_training", 0)
    )


def _inputs(run: RunFolder, step: str) -> Mapping[str, Any] | None:
    record = run.record(step)
    return record.inputs if record is not None and record.finished else None


def _is_current(run: RunFolder, settings: AnySettings) -> bool:
    """Whether the scores are those of the settings in run.json. The model and the drafts need not be there."""
    drafting, scoring = _inputs(run, "generate"), _inputs(run, "score")
    if drafting is None or scoring is None or not run.statistics.is_file():
        return False
    trainings = [record for step in TRAININGS if (record := run.record(step)) is not None]
    if not all(record.finished for record in trainings):
        return False
    if len(trainings) == 2 and trainings[1].inputs.get("Stage 1") not in (None, trainings[0].results.get("weights")):
        return False
    files = {weights_file(run.model, settings): drafting["model"], run.predictions: scoring["predictions"]}
    flat, used = as_flat(settings), {**drafting, **scoring}
    return all(flat.get(key, value) == value for key, value in used.items()) and all(
        digest_file(path) == expected for path, expected in files.items() if path.is_file()
    )


def _has_control(run: RunFolder, name: str) -> bool:
    """One that was made with this model and scored as it was."""
    drafting, scoring, folder = _inputs(run, f"draft-{name}"), _inputs(run, f"score-{name}"), run.control(name)
    if drafting is None or scoring is None or not (folder.metrics.is_file() and folder.statistics.is_file()):
        return False
    own = {**(_inputs(run, "generate") or {}), **(_inputs(run, "score") or {})}
    return all(own.get(key, value) == value for key, value in {**drafting, **scoring}.items() if key != "predictions")


def _trained(run: RunFolder) -> dict[str, Any]:
    return {key: value for step in TRAININGS if (record := run.record(step)) for key, value in record.results.items()}


def _sources(run: RunFolder, settings: AnySettings) -> dict[str, Any]:
    """Such as the data, the model that it started from, and how a borrowed Stage 1 was trained."""
    records = [record for step in TRAININGS if (record := run.record(step)) is not None]
    flat = as_flat(settings)
    sources = {key: value for key, value in records[-1].inputs.items() if flat.get(key) != value} if records else {}
    for record in records:
        for key, value in record.results.get("trained_with", {}).items():
            if key not in _FOLLOWS_THE_SEED and record.inputs.get(key) != value:
                sources[f"Stage 1's {key}"] = value or "none"
    return {key: value for key, value in sources.items() if key not in _FOLLOWS_THE_SEED}


def _statistics(folder: ScoreFolder, metrics: Sequence[AddedMetric]) -> Statistics:
    statistics = Statistics.load(folder.statistics)
    if not metrics:
        return statistics
    drafts = folder.predictions
    pairs = pair_with_references(read_predictions(drafts), None, partial=True, source=str(drafts))
    if tuple(pair.id for pair in pairs) != statistics.ids:
        raise RecapError(f"{drafts} has changed since it was scored. Score it again with `recap run`.")
    return statistics.with_added(metrics, pairs)


def _read_run(run: RunFolder, added: Sequence[AddedMetric]) -> Scored:
    manifest = read_versioned(run.manifest, version=FORMAT_VERSION)
    with damage_reported(run.manifest):
        settings = stored_settings(manifest["settings"], run.manifest)
        corpus_format, corpus_hash = manifest["corpus"]["format"], manifest["corpus"]["hash"]
        current = _is_current(run, settings)
    if not current:
        raise RecapError(f"{run.path} is unfinished, or has changed since it was scored. Finish it with `recap run`.")
    metrics = read_versioned(run.metrics, version=FORMAT_VERSION)
    return Scored(
        run.path,
        _statistics(run.scores, added),
        corpus_format,
        settings.limit is not None,
        settings,
        {"corpus": corpus_hash, **_sources(run, settings)},
        metrics.get("stage1"),
        {name: _statistics(run.control(name), added) for name in CONTROLS if _has_control(run, name)},
        plan_of(settings).footnote(_trained(run)),
        metrics.get("seen_in_training", 0),
        plan_of(settings).row_name,
        manifest.get("versions", {}),
        manifest.get("hardware", {}),
    )


def read_folders(paths: Sequence[Path], metrics: Sequence[AddedMetric] = ()) -> list[Scored]:
    """Each folder once. They must be comparable."""
    distinct = {path.resolve(): path for path in paths}.values()
    first, *others = found = [read_scored(path, metrics) for path in distinct]
    for other in others:
        require_comparable(
            first.statistics.signature, other.statistics.signature, what=f"{first.path} and {other.path}"
        )
    for metric in metrics:
        if lacking := [each.path for each in found if metric.key not in each.statistics.added]:
            raise RecapError(
                f"{lacking[0]} keeps no drafts to compute {metric.key} from. Give --metric to `recap score --out` too."
            )
    return found


def added_metrics(folders: Sequence[Scored]) -> dict[str, str]:
    """The definition of each, which all folders that have it must share."""
    first: dict[str, Scored] = {}
    for each in folders:
        for key, definition in each.statistics.added.items():
            if (other := first.setdefault(key, each).statistics.added[key]) != definition:
                raise RecapError(
                    f"{first[key].path} and {each.path} cannot be compared, because their {key} differs ({other} "
                    f"against {definition}). Score both with the same --metric."
                )
    return {key: folder.statistics.added[key] for key, folder in first.items()}


def _recipe(scored: Scored) -> dict[str, Any]:
    """All that tells two rows apart, but for the ablation. The signature has vouched for protocol and labeller."""
    assert scored.settings is not None
    ignored = ("seed", "ablation", "protocol", "labeller", *HARMLESS_SETTINGS)
    recipe = {key: value for key, value in as_flat(scored.settings).items() if not key.endswith(ignored)}
    return {**recipe, **scored.sources}


def _by_seed(runs: Sequence[Scored]) -> list[Scored]:
    found: dict[int, Scored] = {}
    for each in runs:
        assert each.settings is not None
        if (twin := found.setdefault(each.settings.seed, each)) is not each:
            raise RecapError(f"{twin.path} and {each.path} have the same settings and seed. Name one of them.")
    return [run for _, run in sorted(found.items())]


def _by_recipe(runs: Sequence[Scored]) -> Iterator[tuple[str, list[Scored]]]:
    """The runs of each recipe, and what tells it from the others."""
    recipes = {digest(_recipe(each)): _recipe(each) for each in runs}
    for key, recipe in recipes.items():
        names = dict.fromkeys(name for other in recipes.values() for name in other)
        differing = [name for name in names if any(other.get(name) != recipe.get(name) for other in recipes.values())]
        own = [f"{name}={recipe.get(name)}" for name in differing]
        yield f" ({', '.join(own)})" if own else "", [each for each in runs if digest(_recipe(each)) == key]


def _run_systems(runs: Sequence[Scored]) -> Iterator[System]:
    """RECAP's first. A control names its model, unless that is the only RECAP or RECAP+ that has controls."""
    plans = {each.path: plan_of(each.settings) for each in runs if each.settings}
    groups: dict[str, list[Scored]] = defaultdict(list)
    for each in sorted(runs, key=lambda run: plans[run.path].is_baseline):
        groups[each.label].append(each)
    with_controls = {each.label for each in runs if each.controls and not plans[each.path].is_baseline}
    for label, named in groups.items():
        for suffix, group in _by_recipe(named):
            for ablation, without in ABLATION_NAMES.items():
                seeds = _by_seed([each for each in group if plans[each.path].ablation is ablation])
                if not seeds:
                    continue
                yield System(
                    label + without + suffix,
                    "model" if ablation is Ablation.NONE else "ablation",
                    [run.statistics for run in seeds],
                    alias=plans[seeds[0].path].alias,
                    uses_prior=plans[seeds[0].path].uses_prior,
                    stage1=[run.stage1 for run in seeds if run.stage1],
                    language_model=seeds[0].language_model,
                    seen_in_training=seeds[0].seen_in_training,
                )
                yield from _controls(seeds, suffix if with_controls == {label} else f" ({label}){suffix}")


def as_systems(folders: Sequence[Scored]) -> list[System]:
    """Models, their ablations, other systems, then controls. Runs that differ only in seed are one system."""
    models, controls = [], dict[str, System]()
    for system in _run_systems([each for each in folders if each.settings]):
        if system.role == "control":
            controls.setdefault(system.name, system)
        else:
            models.append(system)
    others = [
        System(each.path.resolve().name, "system", [each.statistics], seen_in_training=each.seen_in_training)
        for each in folders
        if not each.settings
    ]
    if (ceiling := folders[0].statistics.ceiling()) is not None:  # Other systems' folders bring no controls.
        controls.setdefault(CEILING, System(CEILING, "control", [ceiling], "reference", clinical_only=True))
    systems = [*models, *others, *controls.values()]
    names = [system.name for system in systems]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise RecapError(f"Two rows would be called {repeated[0]!r}. A scored folder names its row: rename one.")
    return systems


def _controls(runs: Sequence[Scored], suffix: str) -> list[System]:
    found = []
    for key, name in CONTROL_NAMES.items():
        if seeds := [run.controls[key] for run in runs if key in run.controls]:
            name, seeds = (name, seeds[:1]) if key in _WITHOUT_MODEL else (name + suffix, seeds)
            uses_prior = None if key == "reference" else key not in ("constant", "nearest")
            found.append(System(name, "control", seeds, key, uses_prior))
    return found
