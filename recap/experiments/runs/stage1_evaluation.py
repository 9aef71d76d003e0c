"""A saved Stage 1 on any corpus."""

import csv
import io
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from recap.core.console import note
from recap.core.errors import RecapError, some_of
from recap.core.settings.schema import Settings
from recap.core.studies.corpus import Corpus
from recap.core.studies.study import SPLITS, Study
from recap.core.training.devices import default_device
from recap.experiments.runs.generation import unseen_studies
from recap.experiments.runs.leakage import read_fingerprints, seen_in_training, was_trained_on
from recap.experiments.runs.saved_stage1 import SavedStage1
from recap.metrics.predictions import as_spreadsheet_text
from recap.metrics.summary import describe_overlap
from recap.models.training_data import TrainingData
from recap.reports.laterality import SIDES
from stage1.calibration import logit
from stage1.image_sources import CachedImages, ImageSource, LiveImages, image_paths
from stage1.label_predictor import LabelPredictor
from stage1.predictions import FindingPredictions


def studies_to_evaluate(
    saved: SavedStage1, corpus: Corpus, split: str, cache: Path | None
) -> tuple[list[Study], list[str]]:
    """Also what a reader of their scores must know. Only a split that is asked for by name can be an unclean test."""
    own, warnings = was_trained_on(saved.home, corpus), []
    if own and split == "all":
        split = "test"
        warnings.append("Train and val are left out: the model was trained on this corpus, and chosen on it.")
    names = SPLITS if split == "all" else (split,)
    if not (studies := [study for name in names for study in corpus.split(name)]):
        raise RecapError(f"The corpus has no studies in the split {split!r}. Give another, or --split all.")
    if own and split != "test":
        return studies, [f"NOT A CLEAN TEST: the model's weights or thresholds were fitted on the split {split}."]
    if own:
        seen = seen_in_training(saved.home, corpus, studies, cache)
        return studies, warnings + [describe_overlap(len(seen))] * bool(seen)
    if not read_fingerprints(saved.home):
        return studies, ["The model has no record of its training studies, so these patients may not be new to it."]
    unseen = unseen_studies(saved.home, corpus, studies, cache)
    if left_out := len(studies) - len(unseen):
        warnings.append(f"{left_out:,} studies are left out, since the model was trained on their patients.")
    return unseen, warnings


def predict(
    saved: SavedStage1,
    settings: Settings,
    corpus: Corpus,
    studies: Sequence[Study],
    cache: Path | None,
    *,
    trust_code: bool,
) -> FindingPredictions:
    """Of the findings that both the model and the corpus know."""
    predictor = saved.load(settings, trust_code=trust_code).to(default_device())
    predictor.choose_operating_point(settings)
    own = predictor.heads.findings
    labelled = {*corpus.provenance.findings, *(name for study in studies for name in study.finding_labels)}
    if not (shared := [finding for finding in own if finding in labelled]):
        raise RecapError(f"The corpus labels {some_of(sorted(labelled))}, and the model knows only {some_of(own)}.")
    if unknown := sorted(labelled - set(own)):
        note(f"The model has no output for: {', '.join(unknown)}.")
    priors = [replace(prior, prior_id=None) for prior in map(corpus.prior_of, studies) if prior]
    images: ImageSource = LiveImages(predictor.encoder)
    if cache is not None:
        paths = image_paths(corpus, [*studies, *priors], None if isinstance(predictor, LabelPredictor) else settings)
        images = CachedImages(predictor.encoder, paths, folder=cache, precision=settings.precision)
    predictions = predictor.predict(images, corpus, studies)
    data = TrainingData.load(saved.home)
    untrained = data is not None and not data.knows_follow_ups
    if (predictions.worsening is None or untrained) and priors:
        # Without a trained head for each finding's change, the difference of the two studies' logits.
        now = predictions.probabilities[[study.prior_id is not None for study in studies]]
        before = predictor.predict(images, corpus, priors).probabilities
        predictions = replace(predictions, worsening=logit(now) - logit(before))
    return predictions.of(shared)


def probabilities_csv(predictions: FindingPredictions, studies: Sequence[Study]) -> str:
    """A column for each finding, and three more for each whose side the model gives."""
    columns = dict(zip(predictions.findings, predictions.probabilities.T, strict=True))
    if predictions.sides is not None:
        for finding, sides in zip(predictions.findings, predictions.sides.transpose(1, 2, 0), strict=True):
            if not np.isnan(sides).any():
                columns |= {f"{finding}: {side}": column for side, column in zip(SIDES, sides, strict=True)}
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(["id", "patient_id", *map(as_spreadsheet_text, columns)])
    for study, *values in zip(studies, *columns.values(), strict=True):
        writer.writerow([*map(as_spreadsheet_text, (study.id, study.patient_id)), *(f"{each:.6g}" for each in values)])
    return text.getvalue()
