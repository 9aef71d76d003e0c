"""`recap demo`, `stage1`, `stage2`, `run` and `settings`."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from recap.core.settings.options import CorpusArgument, OverwriteOption, PresetOption, SetOption

if TYPE_CHECKING:
    from recap.core.settings.loading import AnySettings
    from recap.core.settings.schema import Settings
    from recap.experiments.runs.hcllm_run import HcllmRun
    from recap.experiments.runs.recap_run import RecapRun

DEMO_PATIENTS = 1500

OutOption = Annotated[Path, Option(metavar="RUN", help="The run folder. An unfinished run resumes.")]
LimitOption = Annotated[int | None, Option(metavar="N", min=1, help="A trial, on the first N studies of each split.")]
RedoOption = Annotated[bool, Option("--redo", help="Train again any stage whose settings or inputs have changed.")]
InitOption = Annotated[Path | None, Option(metavar="MODEL", help="Fine-tune this saved or imported model.")]
Stage1Option = Annotated[Path | None, Option("--stage1", metavar="RUN", help="Use this run's Stage 1.")]


def _with_limit(overrides: list[str] | None, limit: int | None) -> list[str]:
    return [*(overrides or ()), *([f"limit={limit}"] if limit else [])]


def chosen_settings(preset: str, overrides: list[str] | None, limit: int | None = None) -> "Settings":
    """For the commands that only RECAP has."""
    from recap.core.settings.loading import load_settings
    from recap.core.settings.stored import preset_or_run

    return load_settings(preset_or_run(preset), _with_limit(overrides, limit))


def any_settings(preset: str, overrides: list[str] | None, limit: int | None = None) -> "AnySettings":
    from recap.core.settings.loading import load_any_settings
    from recap.core.settings.stored import preset_or_run

    return load_any_settings(preset_or_run(preset), _with_limit(overrides, limit))


def open_any_run(
    corpus: Path,
    settings: "AnySettings",
    out: Path,
    redo: bool,
    donor: Path | None = None,
    init: Path | None = None,
    overrides: list[str] | None = None,
    *,
    overwrite: bool = False,
) -> AbstractContextManager["RecapRun | HcllmRun"]:
    """The locked run of the kind of model that `settings` name."""
    from recap.core.settings.loading import parse_overrides
    from recap.experiments.runs.hcllm_run import HcllmRun
    from recap.experiments.runs.recap_run import RecapRun

    run_types: dict[str, Any] = {"recap": RecapRun, "hcllm": HcllmRun}
    new = run_types[settings.kind](corpus, settings, out, redo=redo, overwrite=overwrite)
    return new.opened(stage1=donor, init=init, explicit=parse_overrides(overrides or ()))


def demo(
    out: OutOption = Path("runs/demo"),
    overrides: SetOption = None,
    patients: Annotated[int, Option(min=20, max=100_000, help="The size of the cohort.")] = DEMO_PATIENTS,
    redo: RedoOption = False,
    overwrite: OverwriteOption = False,
) -> None:
    """Draw the phantom cohort, train both stages on it, and score them. Needs no download."""
    from recap.experiments.runs.summary import describe_follow_up, describe_run
    from recap.metrics.predictions import read_predictions
    from recap.phantom.demo import ensure_phantom

    chosen = chosen_settings("demo", overrides)
    corpus = ensure_phantom(out, patients=patients, redo=redo, overwrite=overwrite)
    with open_any_run(corpus, chosen, out, redo, overwrite=overwrite) as opened:
        print(describe_run(opened.complete(controls=True)), end="\n\n")
        print(describe_follow_up(opened.corpus, read_predictions(opened.folder.predictions)))


def stage1(
    corpus: CorpusArgument,
    out: OutOption,
    preset: PresetOption = "cpu",
    overrides: SetOption = None,
    limit: LimitOption = None,
    redo: RedoOption = False,
    init: InitOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Train Stage 1, which predicts observations and progressions."""
    from recap.core.settings.loading import parse_overrides
    from recap.experiments.runs.recap_run import RecapRun

    new = RecapRun(corpus, chosen_settings(preset, overrides, limit), out, redo=redo, overwrite=overwrite)
    with new.opened(init=init, explicit=parse_overrides(overrides or ())) as opened:
        opened.stage1()
        if opened.settings.ablation.uses_observations:
            print(opened.folder.stage1)


def stage2(
    corpus: CorpusArgument,
    out: OutOption,
    preset: PresetOption = "cpu",
    overrides: SetOption = None,
    donor: Stage1Option = None,
    limit: LimitOption = None,
    redo: RedoOption = False,
    init: InitOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Build the graph and train Stage 2, which writes the report. The result is RUN/model."""
    from recap.core.settings.loading import parse_overrides
    from recap.experiments.runs.recap_run import RecapRun

    new = RecapRun(corpus, chosen_settings(preset, overrides, limit), out, redo=redo, overwrite=overwrite)
    with new.opened(stage1=donor, init=init, explicit=parse_overrides(overrides or ())) as opened:
        opened.stage2()
        print(opened.folder.model)


def run(
    corpus: CorpusArgument,
    out: OutOption,
    preset: PresetOption = "cpu",
    overrides: SetOption = None,
    donor: Stage1Option = None,
    limit: LimitOption = None,
    redo: RedoOption = False,
    init: InitOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Do every step not yet done: training, then drafts and scores of the test split, and the controls."""
    from recap.experiments.runs.summary import describe_run

    chosen = any_settings(preset, overrides, limit)
    with open_any_run(corpus, chosen, out, redo, donor, init, overrides, overwrite=overwrite) as opened:
        print(describe_run(opened.complete(controls=True)))


def settings(preset: PresetOption = "cpu", overrides: SetOption = None) -> None:
    """Print every setting of a preset, as a TOML file that --preset accepts."""
    import json

    from recap.core.settings.loading import as_flat

    for key, value in as_flat(any_settings(preset, overrides)).items():
        print(f"# {key} is not set" if value is None else f"{key} = {json.dumps(value, ensure_ascii=False)}")
