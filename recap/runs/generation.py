"""Drafts for the studies of a corpus. A study's own report is only copied, as the reference."""

from collections.abc import Sequence
from pathlib import Path

from recap.core.console import progress
from recap.core.errors import RecapError
from recap.core.metrics.predictions import Prediction
from recap.core.studies.corpus import Corpus
from recap.core.studies.study import Study
from stage1.image_sources import CachedImages, image_paths
from stage2.inputs import Case, PriorRecord
from stage2.model import RecapModel, Written


def studies_of(corpus: Corpus, split: str, limit: int | None) -> list[Study]:
    studies = corpus.split(split)[:limit]
    if not studies:
        raise RecapError(f"The corpus has no studies in the split {split!r}. Its corpus.json lists what was left out.")
    return studies


def draft_studies(model: RecapModel, corpus: Corpus, studies: Sequence[Study], cache: Path | None) -> list[Written]:
    """With `cache`, a frozen encoder's features are kept there."""
    settings, images = model.settings, None
    if cache is not None and not settings.stage2.tune_encoder:
        paths = image_paths(corpus, studies)
        images = CachedImages(model.writer.encoder, paths, folder=cache, precision=settings.precision)
    cases = [Case(study.image, PriorRecord.of(corpus.prior_of(study))) for study in studies]
    size, drafts = settings.generation.batch_size, []
    with progress("Drafting", len(cases)) as advance:
        for start in range(0, len(cases), size):
            batch = cases[start : start + size]
            drafts += model.draft(batch, images)
            advance(len(batch))
    return drafts


def as_predictions(studies: Sequence[Study], texts: Sequence[str]) -> list[Prediction]:
    pairs = zip(studies, texts, strict=True)
    return [Prediction(study.id, text, study.report, study.prior_id is not None) for study, text in pairs]
