"""The controls' drafts that need the trained model."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from recap.core.console import progress
from recap.core.processes import gather, map_batches, own_share, process_count
from recap.core.studies.corpus import Corpus
from recap.core.studies.study import Study
from recap.core.training.devices import autocast, device_of
from recap.experiments.runs.baselines import derange_patients
from recap.experiments.runs.generation import draft_cases, in_batches
from recap.models.recap_model import RecapModel
from recap.models.report_model import ReportModel
from stage1.image_sources import LiveImages, training_images
from stage2.data.cases import Case, gold_case
from stage2.data.evidence import with_gold_evidence


@torch.no_grad()
def nearest_reports(model: RecapModel, corpus: Corpus, studies: Sequence[Study], cache: Path) -> list[str]:
    """By the cosine of the features that Stage 1 reads. Only one batch of training images is in memory at a time."""
    settings, training = model.settings, corpus.split("train")[: model.settings.limit]
    encoder, size = (model.predictor or model.generator).encoder, settings.generation.batch_size
    paths = [study.image for study in (*training, *studies)]
    images = training_images(
        encoder, paths, tuned=settings.stage2_tunes_encoder, folder=cache, precision=settings.precision
    )

    def embeddings(batch: Sequence[Study]) -> Tensor:
        with autocast(settings.precision, device_of(encoder)):
            summary = images([study.image for study in batch]).summary
        return functional.normalize(summary.float(), dim=1)

    queries = torch.cat(map_batches(lambda batch: embeddings(batch).cpu(), studies, size)).to(device_of(encoder))
    best, chosen = queries.new_full((len(studies),), -torch.inf), queries.new_zeros(len(studies), dtype=torch.long)
    with progress("Nearest images", len(training)) as advance:
        for start in own_share(range(0, len(training), size)):
            batch = training[start : start + size]
            similarity, row = (queries @ embeddings(batch).T).max(dim=1)
            chosen, best = torch.where(similarity > best, start + row, chosen), torch.maximum(similarity, best)
            advance(len(batch) * process_count())
    # Of equals the first, whichever process found it.
    found = gather([list(zip((-best).tolist(), chosen.tolist(), strict=True))])
    return [training[min(nearest)[1]].report for nearest in zip(*found, strict=True)]


def shuffled_cases(corpus: Corpus, studies: Sequence[Study], seed: int) -> list[Case]:
    """All images are another patient's. The prior report stays, so the drafts show what text alone gives."""
    cases = []
    for study, donor in zip(studies, derange_patients(studies, seed), strict=True):
        earlier = corpus.prior_of(donor) or donor
        priors = [replace(prior, image=earlier.image) for prior in Case.of(corpus, study).priors]
        cases.append(Case(donor.image, lateral=donor.lateral, indication=study.indication).with_priors(priors))
    return cases


def shuffled_drafts(
    model: ReportModel, corpus: Corpus, studies: Sequence[Study], cache: Path, *, own: Sequence[str] = ()
) -> list[str]:
    """With `own`, the studies' own drafts, a first visit's is not generated again for the study that gets its image."""

    def as_read(case: Case) -> Case:
        return case if model.capabilities.indication else replace(case, indication="")

    cases = list(map(as_read, shuffled_cases(corpus, studies, model.settings.seed)))
    drafts = {as_read(Case.of(corpus, study)): text for study, text in zip(studies, own, strict=False)}
    new = [case for case in cases if case not in drafts]
    generated = iter(draft_cases(model, new, model.cached_images(corpus, studies, cache)))
    return [drafts[case] if case in drafts else next(generated).text for case in cases]


def oracle_drafts(model: RecapModel, corpus: Corpus, studies: Sequence[Study], cache: Path) -> list[str]:
    """Stage 2, given the reference's own observations, progressions, sides and sizes in place of Stage 1's."""
    images = model.cached_images(corpus, studies, cache) or LiveImages(model.generator.encoder)
    cases, size = [gold_case(corpus, study) for study in studies], model.settings.generation.batch_size
    if model.is_grounded:
        cases = [
            with_gold_evidence(model.generator.inputs.visible(case), study.report)
            for case, study in zip(cases, studies, strict=True)
        ]
    with model.autocast():
        return in_batches(lambda batch: model.generator.write(batch, images), cases, size)
