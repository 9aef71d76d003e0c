"""`recap generate`, `report` and `import`: the commands that use or make a model folder."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from recap.core.errors import RecapError
from recap.core.settings.options import CorpusArgument, SetOption

ModelArgument = Annotated[Path, Argument(metavar="MODEL", help="A model folder, or the run that holds it.")]


class ReportFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


def generate(
    model: ModelArgument,
    corpus: CorpusArgument,
    out: Annotated[Path, Option(metavar="FILE.csv", help="Columns: id, hypothesis, reference, follow_up.")],
    split: Annotated[str, Option(metavar="NAME", help="train, val or test.")] = "test",
    overrides: SetOption = None,
    limit: Annotated[int | None, Option(metavar="N", min=1, help="Only the first N studies.")] = None,
) -> None:
    """Draft a report for each study of a split."""
    import os

    from recap.core.metrics.predictions import as_predictions, write_predictions
    from recap.core.processes import on_first
    from recap.core.settings.loading import parse_overrides, updated
    from recap.core.settings.stored import find_model, read_model_settings
    from recap.core.studies.store import load_corpus

    changes = parse_overrides(overrides or ())
    settings = updated(read_model_settings(find_model(model)), changes)
    if fixed := [key for key in changes if not key.startswith("generation.") and key != "precision"]:
        raise RecapError(f"{fixed[0]} was fixed by training. Here --set takes precision and the generation.* settings.")
    if out.is_dir():
        raise RecapError(f"{out} is a folder. Name a file to write.")
    loaded = load_corpus(corpus)

    from recap.runs.generation import draft_studies, studies_of
    from stage2.model import RecapModel

    studies = studies_of(loaded, split, limit)
    cache = corpus / "cache" if os.access(corpus, os.W_OK) else None
    drafts = draft_studies(RecapModel.load(model, settings), loaded, studies, cache)
    on_first(lambda: write_predictions(out, as_predictions(studies, [draft.text for draft in drafts])))
    print(f"{out}: {len(drafts):,} unverified drafts, for research only")


def report(
    model: ModelArgument,
    images: Annotated[list[Path], Argument(metavar="IMAGE...", help="One study's images, the frontal view first.")],
    prior_image: Annotated[Path | None, Option(metavar="FILE", help="The prior study's frontal view.")] = None,
    prior_report: Annotated[Path | None, Option(metavar="FILE", help="A text file with the prior report.")] = None,
    output_format: Annotated[ReportFormat, Option("--format", case_sensitive=False)] = ReportFormat.TEXT,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write here, not to stdout.")] = None,
) -> None:
    """Draft the report of one study."""
    from recap.core.console import warn
    from recap.core.files import read_text, write_text
    from recap.core.images.loading import load_image
    from recap.pipeline import MAX_REPORT_CHARACTERS, Pipeline

    current, *others = map(load_image, images)
    prior = None if prior_image is None else load_image(prior_image)
    prior_text = None if prior_report is None else read_text(prior_report, max_bytes=4 * MAX_REPORT_CHARACTERS)
    if prior_text is not None and "\0" in prior_text:
        raise RecapError(f"{prior_report} is not a text file. Save the prior report as plain text.")
    if others:
        warn(f"The model reads one view, so the draft describes {images[0]} alone.")
    draft = Pipeline.from_pretrained(model).report(current, prior_image=prior, prior_report=prior_text)
    text = json.dumps(draft.as_dict(), indent=1) if output_format is ReportFormat.JSON else f"{draft}\n\n{draft.notice}"
    if out is None:
        print(text)
    else:
        write_text(out, text + "\n")


def import_checkpoints(
    folder: Annotated[Path, Argument(metavar="FOLDER", help="Holds stage1/, stage2/, triples.json, annotation.json.")],
    out: Annotated[Path, Option(metavar="MODEL", help="The model folder to write.")],
    corpus: Annotated[
        Path | None, Option("--corpus", metavar="CORPUS", help="Rebuild the vocabulary from this corpus.")
    ] = None,
    overrides: SetOption = None,
) -> None:
    """Convert the checkpoints of RECAP's authors into a model."""
    if (out.resolve().parent / "run.json").exists() and out.resolve().name == "model":
        raise RecapError(f"{out} is a run's own model. Name a new folder.")

    from recap.core.studies.store import load_corpus
    from recap.importing.original import import_original

    model = import_original(folder, None if corpus is None else load_corpus(corpus), overrides or ())
    model.save(out)
    print(f"{out}: a model with {len(model.writer.vocabulary):,} vocabulary entries")
