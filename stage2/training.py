"""Training Stage 2 on gold observations, and choosing its epoch on validation with Stage 1's predicted ones."""

import copy
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from graph_builder.graph import ProgressionGraph
from recap.core.metrics.text import bleu
from recap.core.processes import map_batches
from recap.core.settings.schema import Settings
from recap.core.studies.corpus import Corpus
from recap.core.studies.observations import observations_of
from recap.core.studies.study import Study
from recap.core.text.vocabulary import Vocabulary
from recap.core.training.checkpoints import TrainingState
from recap.core.training.devices import autocast, default_device
from recap.core.training.loop import Trainer
from recap.core.training.task import Task, Validation
from stage1.encoder import VisionEncoder
from stage1.image_sources import ImageSource, LiveImages, image_paths, sample_features, training_images
from stage1.predictor import Assessment, ObservationPredictor
from stage2.inputs import Case, PriorRecord
from stage2.mixture import loss_denominators
from stage2.splicing import spliced_studies
from stage2.writer import ReportWriter


def gold_case(corpus: Corpus, study: Study) -> Case:
    return Case(study.image, PriorRecord.of(corpus.prior_of(study)), observations_of(study.labels), study.progressions)


def predicted_case(corpus: Corpus, study: Study, assessment: Assessment | None) -> Case:
    prior = PriorRecord.of(corpus.prior_of(study))
    if assessment is None:
        return Case(study.image, prior)
    return Case(study.image, prior, assessment.observations, assessment.progressions)


@torch.no_grad()
def mean_nll(writer: ReportWriter, cases: Sequence[Case], reports: Sequence[str], images: ImageSource) -> float:
    """Per token of `reports`."""

    def summed(rows: Sequence[int]) -> float:
        mixture, targets = writer.read([cases[row] for row in rows], [reports[row] for row in rows], images)
        return mixture.loss_sums(targets, gate_weight=0.0)["nll"].item()

    total = sum(map_batches(summed, range(len(cases)), writer.settings.generation.batch_size))
    return total / sum(len(writer.vocabulary.encode_target(report, writer.settings.max_length)) for report in reports)


class Stage2Task(Task):
    name = "Stage 2"

    def __init__(self, writer: ReportWriter, images: ImageSource, corpus: Corpus, val_cases: Sequence[Case]) -> None:
        super().__init__()
        # A frozen encoder must stay out of the task's state, so the writer is held without being registered.
        self.writer: ReportWriter
        object.__setattr__(self, "writer", writer)
        self.network, self.images = writer.network, images
        self.corpus, self.settings, self.val_cases = corpus, writer.settings, val_cases
        studies = corpus.split("train")[: self.settings.limit]
        extra = spliced_studies(studies, share=self.settings.stage2.spliced_share, seed=self.settings.seed)
        self.train_studies = [*studies, *extra]
        self.val_reports = [study.report for study in corpus.split("val")[: self.settings.limit]]
        self.target_lengths = [len(self._target(study.report)) for study in self.train_studies]

    def _target(self, report: str) -> list[int]:
        return self.writer.vocabulary.encode_target(report, self.settings.max_length)

    def lengths(self) -> Sequence[int]:
        return self.target_lengths

    def forward(self, studies: Sequence[int], step: int) -> dict[str, Tensor]:
        batch = [self.train_studies[index] for index in studies]
        cases = [gold_case(self.corpus, study) for study in batch]
        mixture, targets = self.writer.read(cases, [study.report for study in batch], self.images)
        return mixture.loss_sums(targets, gate_weight=self.settings.stage2.gate_loss_weight)

    def denominators(self, studies: Sequence[int]) -> dict[str, float]:
        lengths = [self.target_lengths[index] for index in studies]
        return loss_denominators(lengths, compatibility=self.settings.compatibility)

    def encoder_parameters(self) -> list[nn.Parameter]:
        return list(self.images.parameters())

    def validate(self) -> Validation:
        if self.settings.stage2.select_by == "loss":
            loss = mean_nll(self.writer, self.val_cases, self.val_reports, self.images)
            return Validation(-loss, {"loss": loss})
        size = self.settings.generation.batch_size
        batches = map_batches(lambda cases: self.writer.write(cases, self.images), self.val_cases, size)
        drafts = [draft for batch in batches for draft in batch]
        references = [self.writer.vocabulary.decode(self._target(report)) for report in self.val_reports]
        bleu_4 = bleu(drafts, references)[3]
        return Validation(bleu_4, {"bleu_4": bleu_4, "distinct_share": len(set(drafts)) / len(drafts)})


def train_stage2(
    corpus: Corpus,
    settings: Settings,
    *,
    vocabulary: Vocabulary,
    graph: ProgressionGraph | None,
    predictor: ObservationPredictor | None,
    checkpoints: Path,
    cache: Path,
) -> tuple[ReportWriter, TrainingState]:
    """The vision encoder starts from Stage 1's, or, where the ablation has no Stage 1, from where Stage 1 would."""
    stage, device, precision = settings.stage2, default_device(), settings.precision
    train, val = corpus.split("train")[: settings.limit], corpus.split("val")[: settings.limit]
    tuned = settings.stage2_tunes_encoder
    torch.manual_seed(settings.seed)
    if predictor is None:
        encoder = VisionEncoder.from_settings(settings.encoder)
    else:
        encoder = copy.deepcopy(predictor.encoder) if tuned else predictor.encoder
    writer = ReportWriter(encoder, vocabulary, graph, settings).to(device)
    paths = image_paths(corpus, [*train, *val])
    images = training_images(encoder, paths, tuned=tuned, folder=cache, precision=precision)
    if writer.network.standardiser is not None:
        writer.network.standardiser.fit(sample_features(images, train).tokens)

    assessments: Sequence[Assessment | None] = [None] * len(val)
    if predictor is not None:
        with autocast(precision, device):
            stage1_images = LiveImages(predictor.to(device).encoder) if tuned else images
            assessments = predictor.assess_studies(stage1_images, corpus, val)
    val_cases = [predicted_case(corpus, *pair) for pair in zip(val, assessments, strict=True)]

    task = Stage2Task(writer, images, corpus, val_cases)
    trainer = Trainer(
        task, stage, folder=checkpoints, seed=settings.seed, precision=precision, buckets=stage.length_buckets
    )
    state = trainer.fit()
    return writer.eval(), state
