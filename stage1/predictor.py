"""A trained Stage 1: encoder, heads and thresholds."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from recap.core.metrics.observations import score_observations
from recap.core.processes import map_batches
from recap.core.settings.schema import EncoderSettings
from recap.core.studies.corpus import Corpus
from recap.core.studies.observations import Observation, Progression
from recap.core.studies.study import Study
from recap.core.training.weights import load_weights, write_tensors
from stage1.encoder import VisionEncoder
from stage1.heads import HeadLogits, ObservationHeads
from stage1.image_sources import ImageSource, Randomness
from stage1.thresholds import Probabilities, Thresholds

_BATCH_SIZE = 32


@dataclass(frozen=True)
class Assessment:
    """What Stage 1 makes of one study."""

    observations: tuple[Observation, ...]
    progressions: tuple[Progression, ...]  # Empty for a first visit.
    probabilities: tuple[float, ...]  # That each of the 14 findings is present.


def to_probabilities(batches: Sequence[HeadLogits]) -> Probabilities:
    detection, classification, progression = (
        torch.cat([getattr(logits, head) for logits in batches]).cpu().double().sigmoid().numpy()
        for head in ("detection", "classification", "progression")
    )
    return Probabilities(np.pad(detection, ((0, 0), (0, 1)), constant_values=1), classification, progression)


def decide(probabilities: Probabilities, thresholds: Thresholds, follow_ups: Sequence[int]) -> list[Assessment]:
    progressions = dict(zip(follow_ups, thresholds.progressions(probabilities), strict=True))
    rows = zip(thresholds.observations(probabilities), probabilities.positive.tolist(), strict=True)
    return [Assessment(found, progressions.get(row, ()), tuple(chances)) for row, (found, chances) in enumerate(rows)]


def follow_up_rows(studies: Sequence[Study]) -> list[int]:
    return [row for row, study in enumerate(studies) if study.prior_id is not None]


def study_logits(
    heads: ObservationHeads,
    images: ImageSource,
    corpus: Corpus,
    studies: Sequence[Study],
    rngs: Randomness = None,
) -> HeadLogits:
    summary = images([study.image for study in studies], rngs).summary
    follow_ups = follow_up_rows(studies)
    priors = [prior.image for prior in map(corpus.prior_of, studies) if prior is not None]
    with torch.no_grad():  # The progression head detaches them anyway.
        prior_summary = images(priors, rngs and [rngs[row] for row in follow_ups]).summary if priors else summary[:0]
    return heads(summary, prior_summary, follow_ups)


@torch.no_grad()
def study_probabilities(
    heads: ObservationHeads, images: ImageSource, corpus: Corpus, studies: Sequence[Study]
) -> Probabilities:
    def on_cpu(batch: Sequence[Study]) -> HeadLogits:
        logits = study_logits(heads, images, corpus, batch)
        return HeadLogits(logits.detection.cpu(), logits.classification.cpu(), logits.progression.cpu())

    return to_probabilities(map_batches(on_cpu, studies, _BATCH_SIZE))


def score_assessments(assessments: Sequence[Assessment], studies: Sequence[Study], corpus: Corpus) -> dict[str, Any]:
    follow_ups = follow_up_rows(studies)
    return score_observations(
        gold=[study.labels for study in studies],
        predicted=[assessment.observations for assessment in assessments],
        probabilities=np.array([assessment.probabilities for assessment in assessments]),
        gold_progressions=[studies[row].progressions for row in follow_ups],
        predicted_progressions=[assessments[row].progressions for row in follow_ups],
        findings=corpus.provenance.findings,
    )


class ObservationPredictor(nn.Module):
    def __init__(self, encoder: VisionEncoder, heads: ObservationHeads, thresholds: Thresholds) -> None:
        super().__init__()
        self.encoder, self.heads, self.thresholds = encoder, heads, thresholds

    @torch.no_grad()
    def assess(self, summary: Tensor, prior_summary: Tensor, follow_ups: Sequence[int]) -> list[Assessment]:
        return decide(to_probabilities([self.heads(summary, prior_summary, follow_ups)]), self.thresholds, follow_ups)

    def assess_studies(self, images: ImageSource, corpus: Corpus, studies: Sequence[Study]) -> list[Assessment]:
        probabilities = study_probabilities(self.heads, images, corpus, studies)
        return decide(probabilities, self.thresholds, follow_up_rows(studies))

    def save(self, folder: Path) -> None:
        self.encoder.save(folder / "encoder")
        write_tensors(folder / "heads.safetensors", self.heads.state_dict())
        self.thresholds.save(folder / "thresholds.json")

    @classmethod
    def load(cls, folder: Path, settings: EncoderSettings) -> "ObservationPredictor":
        encoder = VisionEncoder.load(folder / "encoder", settings)
        heads = ObservationHeads(encoder.summary_width)
        load_weights(heads, folder / "heads.safetensors")
        return cls(encoder, heads, Thresholds.load(folder / "thresholds.json")).eval()
