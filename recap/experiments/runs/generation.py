"""Drafts for the studies of a corpus. Nothing here reads a study's own report or labels."""

from collections.abc import Callable, Sequence
from pathlib import Path

from recap.core.console import progress, warn
from recap.core.errors import RecapError, some_of
from recap.core.processes import Result, map_batches, process_count
from recap.core.studies.corpus import Corpus
from recap.core.studies.study import Study
from recap.experiments.runs.leakage import seen_in_training, was_trained_on
from recap.models.report_model import GenerationOutput, ReportModel
from stage1.image_sources import ImageSource
from stage2.data.cases import Case


def studies_of(corpus: Corpus, split: str, limit: int | None) -> list[Study]:
    studies = corpus.split(split)[:limit]
    if not studies:
        raise RecapError(f"The corpus has no studies in the split {split!r}. Its corpus.json lists what was left out.")
    return studies


def unseen_studies(model: Path, corpus: Corpus, studies: list[Study], cache: Path | None) -> list[Study]:
    """Without the patients that `model` was trained on. `recap score` then marks the drafts as part of the split."""
    if not (seen := {study.id for study in seen_in_training(model, corpus, studies, cache)}):
        return studies
    found = f"{len(seen):,} of the {len(studies):,} studies are of patients that {model} was trained on"
    if was_trained_on(model, corpus):
        warn(f"{found}, as the corpus's own split has it. Their scores are not a clean test.")
        return studies
    if len(seen) == len(studies):
        raise RecapError(f"All {found}, so their scores would say nothing. Give a corpus with other patients.")
    warn(f"{found}. They are left out: {some_of(sorted(seen))}.")
    return [study for study in studies if study.id not in seen]


def draft_studies(
    model: ReportModel, corpus: Corpus, studies: Sequence[Study], cache: Path | None
) -> list[GenerationOutput]:
    """With `cache`, a frozen encoder's features are kept there."""
    cases = [Case.of(corpus, study) for study in studies]
    if model.capabilities.priors:
        model.warn_of_truncation(cases)
    return draft_cases(model, cases, model.cached_images(corpus, studies, cache) if cache else None)


def draft_cases(model: ReportModel, cases: Sequence[Case], images: ImageSource | None) -> list[GenerationOutput]:
    order = sorted(range(len(cases)), key=lambda row: model.batch_key(cases[row]))
    size = model.settings.generation.batch_size
    drafts = in_batches(lambda batch: model.draft(batch, images), [cases[row] for row in order], size)
    return [draft for _, draft in sorted(zip(order, drafts, strict=True), key=lambda pair: pair[0])]


def in_batches(draft: Callable[[Sequence[Case]], list[Result]], cases: Sequence[Case], size: int) -> list[Result]:
    """Each case once and in order, however many processes share the work."""
    with progress("Drafting", len(cases)) as advance:

        def counted(batch: Sequence[Case]) -> list[Result]:
            drafts = draft(batch)
            advance(len(batch) * process_count())
            return drafts

        return [each for drafts in map_batches(counted, cases, size) for each in drafts]
