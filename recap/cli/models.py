"""`recap generate` and `import`: the commands that use or make a model folder."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from recap.core.errors import RecapError
from recap.core.settings.options import CorpusArgument, OperatingPointOption, OverwriteOption, SetOption

ModelArgument = Annotated[Path, Argument(metavar="MODEL", help="A model folder, or the run that holds it.")]
TrustCodeOption = Annotated[bool, Option("--trust-code", help="Let the model run its author's own encoder.")]


def generate(
    model: ModelArgument,
    corpus: CorpusArgument,
    out: Annotated[Path, Option(metavar="FILE.csv", help="Columns: id, hypothesis, reference, follow_up.")],
    split: Annotated[str, Option(metavar="NAME", help="train, val or test.")] = "test",
    impression: Annotated[bool, Option("--impression", help="Write the impressions, not the findings.")] = False,
    overrides: SetOption = None,
    operating_point: OperatingPointOption = None,
    limit: Annotated[int | None, Option(metavar="N", min=1, help="Only the first N studies.")] = None,
    trust_code: TrustCodeOption = False,
    overwrite: OverwriteOption = False,
) -> None:
    """Draft a report for each study of a split."""

    from recap.core.files import require_file_name
    from recap.core.outputs import Output
    from recap.core.processes import on_main_process
    from recap.core.settings.loading import as_flat, at_operating_point, parse_overrides, updated
    from recap.core.settings.stored import find_model, read_any_settings
    from recap.core.studies.store import cache_folder, load_corpus

    changes = parse_overrides(overrides or ())
    model = find_model(model)
    settings = at_operating_point(updated(read_any_settings(model), changes), operating_point)
    if fixed := [key for key in changes if not key.startswith("generation.") and key != "precision"]:
        raise RecapError(f"{fixed[0]} was fixed by training. Here --set takes precision and the generation.* settings.")
    require_file_name(out)
    if impression and not as_flat(settings).get("stage2.writes_impression"):
        raise RecapError(f"{model} writes no impression. Train one with stage2.writes_impression=true.")
    output = Output(
        out,
        f"{'impressions' if impression else 'drafts'} of {split} of {corpus.resolve()} by {model.resolve()}",
        overwrite,
    )
    output.check()
    loaded = load_corpus(corpus)
    loaded.require_reports()

    from recap.experiments.runs.folder import save_drafts
    from recap.experiments.runs.generation import draft_studies, studies_of, unseen_studies
    from recap.experiments.runs.impressions import save_impressions
    from recap.models.registry import load_model

    studies = studies_of(loaded, split, limit)
    cache = cache_folder(corpus)
    if split != "train":
        studies = unseen_studies(model, loaded, studies, cache)
    drafts = draft_studies(load_model(model, settings, trust_code=trust_code), loaded, studies, cache)
    texts = [draft.impression or "" if impression else draft.text for draft in drafts]
    on_main_process(lambda: (save_impressions if impression else save_drafts)(output, studies, texts))
    print(f"{out}: {len(drafts):,} unverified drafts, for research only")


def import_checkpoints(
    folder: Annotated[Path, Argument(metavar="FOLDER", help="Holds stage1/, stage2/, triples.json, annotation.json.")],
    out: Annotated[Path, Option(metavar="MODEL", help="The model folder to write.")],
    corpus: Annotated[
        Path | None, Option("--corpus", metavar="CORPUS", help="Rebuild the vocabulary from this corpus.")
    ] = None,
    overrides: SetOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Convert the checkpoints of RECAP's authors into a model."""
    if (out.resolve().parent / "run.json").exists() and out.resolve().name == "model":
        raise RecapError(f"{out} is a run's own model. Name a new folder.")

    from recap.core.outputs import Output

    output = Output(out, f"import of {folder.resolve()}", overwrite)
    output.check()

    from recap.core.studies.store import load_corpus
    from recap.models.importing.original import import_original
    from recap.models.registry import save_model

    model = import_original(folder, None if corpus is None else load_corpus(corpus), overrides or ())
    save_model(model.save, output)
    print(f"{out}: a model with {len(model.generator.vocabulary):,} vocabulary entries")
