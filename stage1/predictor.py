"""A trained Stage 1: encoder, heads and thresholds."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from recap.core.images.pixels import ImageRef
from recap.core.processes import map_batches
from recap.core.settings.operating_point import OperatingPoint
from recap.core.settings.schema import Settings
from recap.core.settings.stored import FILM_CHECK_FILE
from recap.core.studies.corpus import Corpus
from recap.core.studies.observations import FINDINGS, PROGRESSIONS, Observation, Progression, in_order
from recap.core.studies.study import Study
from recap.core.training.weights import assign_weights, read_tensors, write_tensors
from recap.metrics.classification.observations import score_observations
from recap.reports.details import SIZES
from recap.reports.laterality import SIDES, SideName
from stage1.encoder import VisionEncoder
from stage1.film_check import FilmCheck
from stage1.heads import DETECTED, HeadLogits, ObservationHeads, StudyFeatures
from stage1.image_sources import ImageSource, Randomness
from stage1.label_heads import BETTER, WORSE
from stage1.predictions import FindingPredictions
from stage1.thresholds import Probabilities, Thresholds

_BATCH_SIZE = 32
_LATERAL_DROPOUT = 0.15
_SURELY_SILENT = 0.9  # Reports often leave a change unsaid, so saying none must not win by a mere majority.


class FindingSide(NamedTuple):
    """A finding's likeliest side, as the patient's own left or right."""

    finding: str
    side: SideName
    probability: float


class FindingSize(NamedTuple):
    """A finding's likeliest size."""

    finding: str
    size: str  # One of SIZES.
    probability: float


@dataclass(frozen=True)
class Assessment:
    """What Stage 1 makes of one study."""

    observations: tuple[Observation, ...]
    progressions: tuple[Progression, ...]  # Empty for a first visit.
    probabilities: tuple[float, ...]  # That each of the 14 findings is present.
    finding_progressions: tuple[tuple[str, Progression], ...] = ()
    not_assessed: tuple[str, ...] = ()  # Findings that the model cannot assess. None of them is among `observations`.
    sides: tuple[FindingSide, ...] = ()  # Of each finding whose side was learnt, should it be present.
    sizes: tuple[FindingSize, ...] = ()  # Likewise.
    margins: tuple[tuple[str, float], ...] = ()  # Of each present finding: 0 at its threshold, and 1 at certainty.


class Views(NamedTuple):
    """The images of a study that Stage 1 may read."""

    image: ImageRef
    lateral: ImageRef | None = None
    prior: ImageRef | None = None

    @classmethod
    def of(cls, corpus: Corpus, study: Study) -> "Views":
        prior = corpus.prior_of(study)
        return cls(study.image, study.lateral, prior.image if prior else None)


def keeps_lateral(rng: np.random.Generator) -> bool:
    """Training hides it now and then, since many users have the frontal view alone."""
    return rng.random() >= _LATERAL_DROPOUT


def to_probabilities(batches: Sequence[HeadLogits]) -> Probabilities:
    detection, classification, progression, change, side, log_map, size = (
        torch.cat([getattr(logits, head.name) for logits in batches]).cpu().double() for head in fields(HeadLogits)
    )
    return Probabilities(
        np.pad(detection.sigmoid().numpy(), ((0, 0), (0, 1)), constant_values=1),
        classification.sigmoid().numpy(),
        progression.sigmoid().numpy(),
        change.softmax(dim=-1).numpy() if change.shape[1] else None,
        side.softmax(dim=-1).numpy() if side.shape[1] else None,
        log_map.exp().float().numpy() if side.shape[1] else None,
        size.softmax(dim=-1).numpy() if size.shape[1] else None,
    )


def decide(probabilities: Probabilities, thresholds: Thresholds, follow_ups: Sequence[int]) -> list[Assessment]:
    rows = zip(thresholds.observations(probabilities), thresholds.presence(probabilities).tolist(), strict=True)
    assessments = [Assessment(found, (), tuple(presence), (), thresholds.not_assessed) for found, presence in rows]
    for row, each in enumerate(assessments):
        sides, sizes = (() if part is None else part[row] for part in (probabilities.side, probabilities.size))
        assessments[row] = replace(
            each,
            sides=tuple(FindingSide(name, SIDES[best], sure) for name, best, sure in _likeliest(sides)),
            sizes=tuple(FindingSize(name, SIZES[best], sure) for name, best, sure in _likeliest(sizes)),
            margins=_margins(each, thresholds),
        )
    for place, (row, overall) in enumerate(zip(follow_ups, thresholds.progressions(probabilities), strict=True)):
        assessments[row] = replace(assessments[row], progressions=overall)
        if probabilities.change is not None:
            assessments[row] = _with_changes(assessments[row], probabilities.change[place], thresholds)
    return assessments


def _likeliest(probabilities: Iterable[np.ndarray]) -> list[tuple[str, int, float]]:
    rows = zip(FINDINGS, probabilities, strict=False)
    return [(finding, int(row.argmax()), float(row.max())) for finding, row in rows if not np.isnan(row).any()]


def _margins(assessment: Assessment, thresholds: Thresholds) -> tuple[tuple[str, float], ...]:
    rows = zip(FINDINGS[:DETECTED], assessment.probabilities, thresholds.positive, strict=False)
    return tuple(
        (finding, max(0.0, probability - threshold) / max(1e-9, 1 - threshold))
        for finding, probability, threshold in rows
        if Observation(finding, True) in assessment.observations
    )


def _with_changes(assessment: Assessment, change_probabilities: np.ndarray, thresholds: Thresholds) -> Assessment:
    """A present finding takes its likeliest progression. An absent one can only have resolved, and is then stated."""
    states = {each.finding: each.positive for each in assessment.observations}
    changes = {}
    for index, (*moved, silent) in enumerate(change_probabilities.tolist()):
        finding = FINDINGS[index]
        absent = (
            finding not in assessment.not_assessed and assessment.probabilities[index] <= thresholds.negative[index]
        )
        if states.get(finding):
            if silent < _SURELY_SILENT:
                changes[finding] = PROGRESSIONS[moved.index(max(moved))]
        elif absent and moved[PROGRESSIONS.index(Progression.BETTER)] > 0.5:
            changes[finding], states[finding] = Progression.BETTER, False
    return replace(
        assessment,
        observations=tuple(Observation(finding, states[finding]) for finding in FINDINGS if finding in states),
        progressions=in_order(changes.values()) or assessment.progressions,
        finding_progressions=tuple(changes.items()),
    )


def follow_up_rows(studies: Sequence[Study]) -> list[int]:
    return [row for row, study in enumerate(studies) if study.prior_id is not None]


@dataclass(frozen=True)
class LoadedViews:
    """A batch's images, as their source has loaded them."""

    current: Tensor
    prior: Tensor  # Of the studies at the positions `follow_ups`.
    follow_ups: list[int]
    lateral: Tensor  # Of those at the positions `with_lateral`.
    with_lateral: list[int]

    @classmethod
    def of(
        cls, heads: ObservationHeads, images: ImageSource, views: Sequence[Views], rngs: Randomness = None
    ) -> "LoadedViews":
        current = images.load([each.image for each in views], rngs)

        def loaded(others: Sequence[ImageRef | None]) -> tuple[Tensor, list[int]]:
            present = {row: image for row, image in enumerate(others) if image is not None}
            own_rngs = rngs and [rngs[row] for row in present]
            return images.load(list(present.values()), own_rngs) if present else torch.empty(0), list(present)

        read = [heads.lateral is not None and (rngs is None or keeps_lateral(rngs[row])) for row in range(len(views))]
        lateral = loaded([each.lateral if is_read else None for each, is_read in zip(views, read, strict=True)])
        return cls(current, *loaded([each.prior for each in views]), *lateral)

    def logits(self, heads: ObservationHeads, images: ImageSource) -> HeadLogits:
        current = images.encode(self.current)
        lateral = images.encode(self.lateral) if self.with_lateral else current[:0]
        # The paper's progression head detaches the priors anyway.
        with torch.set_grad_enabled(torch.is_grad_enabled() and heads.comparison is not None):
            prior = images.encode(self.prior) if self.follow_ups else current[:0]
        return heads(StudyFeatures(current, prior, self.follow_ups, lateral, self.with_lateral))


def view_logits(heads: ObservationHeads, images: ImageSource, views: Sequence[Views]) -> HeadLogits:
    return LoadedViews.of(heads, images, views).logits(heads, images)


def study_logits(heads: ObservationHeads, images: ImageSource, corpus: Corpus, studies: Sequence[Study]) -> HeadLogits:
    return view_logits(heads, images, [Views.of(corpus, study) for study in studies])


@torch.no_grad()
def study_probabilities(
    heads: ObservationHeads, images: ImageSource, corpus: Corpus, studies: Sequence[Study]
) -> Probabilities:
    def on_cpu(batch: Sequence[Study]) -> HeadLogits:
        logits = study_logits(heads, images, corpus, batch)
        return HeadLogits(*(getattr(logits, head.name).cpu() for head in fields(HeadLogits)))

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
    """Stage 1 as a model holds it. One that was imported, or trained on few or drawn films, has no film check."""

    def __init__(
        self,
        encoder: VisionEncoder,
        heads: ObservationHeads,
        thresholds: Thresholds,
        film_check: FilmCheck | None = None,
    ) -> None:
        super().__init__()
        self.encoder, self.heads, self.thresholds, self.film_check = encoder, heads, thresholds, film_check

    def leave_unassessed(self, findings: Collection[str]) -> None:
        unassessed = tuple(each for each in FINDINGS[:DETECTED] if each in findings or each in self.not_assessed)
        self.thresholds = replace(self.thresholds, not_assessed=unassessed)

    def choose_operating_point(self, settings: Settings) -> None:
        self.thresholds = self.thresholds.at(OperatingPoint.parse(settings.generation.operating_point))

    @property
    def not_assessed(self) -> tuple[str, ...]:
        return self.thresholds.not_assessed

    @torch.no_grad()
    def assess(self, images: ImageSource, views: Sequence[Views]) -> list[Assessment]:
        follow_ups = [row for row, each in enumerate(views) if each.prior is not None]
        return decide(to_probabilities([view_logits(self.heads, images, views)]), self.thresholds, follow_ups)

    def assess_studies(self, images: ImageSource, corpus: Corpus, studies: Sequence[Study]) -> list[Assessment]:
        probabilities = study_probabilities(self.heads, images, corpus, studies)
        return decide(probabilities, self.thresholds, follow_up_rows(studies))

    def predict(self, images: ImageSource, corpus: Corpus, studies: Sequence[Study]) -> FindingPredictions:
        probabilities = study_probabilities(self.heads, images, corpus, studies)
        assessments = decide(probabilities, self.thresholds, follow_up_rows(studies))
        worsening = None
        if probabilities.change is not None:
            log_change = np.log(probabilities.change.clip(min=1e-300))
            worsening = np.pad(
                log_change[..., WORSE] - log_change[..., BETTER], ((0, 0), (0, 1)), constant_values=np.nan
            )
        return FindingPredictions(
            findings=FINDINGS,
            not_assessed=self.not_assessed,
            probabilities=self.thresholds.presence(probabilities),
            present=np.array(
                [[Observation(name, True) in each.observations for name in FINDINGS] for each in assessments]
            ),
            sides=probabilities.side,
            maps=probabilities.maps,
            worsening=worsening,
        )

    def save(self, folder: Path) -> None:
        self.encoder.save(folder / "encoder")
        write_tensors(folder / "heads.safetensors", self.heads.state_dict())
        self.thresholds.save(folder / "thresholds.json")
        if self.film_check is not None:
            self.film_check.save(folder)

    @classmethod
    def load(cls, folder: Path, settings: Settings) -> "ObservationPredictor":
        encoder = VisionEncoder.load(folder / "encoder", settings.fitted_encoder)
        tensors, _ = read_tensors(folder / "heads.safetensors")
        sides = any(name.startswith("locator.") for name in tensors)
        heads = ObservationHeads(
            encoder,
            per_finding=settings.stage1.progression_head == "finding",
            sides=sides,
            sizes=settings.stage1.size_head,
        )
        assign_weights(heads, tensors, source=folder / "heads.safetensors")
        film_check = FilmCheck.load(folder) if (folder / FILM_CHECK_FILE).is_file() else None
        return cls(encoder, heads, Thresholds.load(folder / "thresholds.json"), film_check).eval()
