"""Training Stage 2 on gold observations, and choosing its epoch on validation with Stage 1's predicted ones."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from torch import Tensor, nn

from graph_builder.graph import ProgressionGraph
from recap.core.console import note
from recap.core.errors import RecapError
from recap.core.processes import map_batches
from recap.core.settings.schema import Settings
from recap.core.studies.corpus import Corpus
from recap.core.studies.study import Study
from recap.core.text.vocabulary import UNKNOWN_ID, Vocabulary
from recap.core.training.checkpoints import TrainingState
from recap.core.training.devices import CPU, autocast, default_device
from recap.core.training.loop import Trainer
from recap.core.training.task import Task, Validation
from recap.metrics.nlg.text import bleu
from recap.reports.labellers.language import is_english
from recap.reports.prior_references import without_comparisons
from stage1.encoder import VisionEncoder
from stage1.image_sources import ImageSource, LiveImages, image_paths, sample_features, training_images
from stage1.predictor import Assessment, ObservationPredictor
from stage2.data.cases import Case
from stage2.data.evidence import reported_before, sentences_of, with_evidence
from stage2.data.grounded_targets import grounded_studies, grounded_target, with_fewer_details
from stage2.data.history import as_first_visit, training_case
from stage2.data.inputs import Stage2Batch, pad
from stage2.data.sentence_mixing import mixed_studies
from stage2.decoding.attested_ngrams import ngrams_of
from stage2.generator import ReportGenerator
from stage2.modeling.losses import loss_denominators, loss_sums
from stage2.objectives import Objectives, auxiliary_inputs
from stage2.warm_start import warm_start


@torch.no_grad()
def mean_nll(generator: ReportGenerator, cases: Sequence[Case], reports: Sequence[str], images: ImageSource) -> float:
    """The negative log-likelihood per token of `reports`."""

    def summed(rows: Sequence[int]) -> float:
        mixture, targets = generator.read([cases[row] for row in rows], [reports[row] for row in rows], images)
        return loss_sums(mixture, targets, gate_weight=0.0)["nll"].item()

    total = sum(map_batches(summed, range(len(cases)), generator.settings.generation.batch_size))
    return total / sum(
        len(generator.vocabulary.encode_target(report, generator.settings.max_length)) for report in reports
    )


def _with_rewritten_first_visits(studies: Sequence[Study]) -> list[Study]:
    kept = [new for study in studies if (new := study if study.prior_id else as_first_visit(study))]
    if not kept:
        raise RecapError("Every training report only compares with a prior. Set history.rewrite_first_visits=false.")
    if len(kept) < len(studies):
        note(f"Stage 2 leaves out {len(studies) - len(kept):,} first visits whose reports do nothing but compare.")
    return kept


@dataclass(frozen=True)
class TrainingBatch:
    """Cases and their reports, with the tensors of both."""

    cases: Sequence[Case]
    reports: Sequence[str]
    studies: Stage2Batch
    images: Tensor  # Of `studies.images`, as their source has loaded them.
    targets: Tensor

    @classmethod
    def of(
        cls, generator: ReportGenerator, cases: Sequence[Case], reports: Sequence[str], images: ImageSource
    ) -> "TrainingBatch":
        """On the CPU."""
        studies, limit = generator.inputs(cases, CPU), generator.settings.max_length
        targets = pad([generator.vocabulary.encode_target(report, limit) for report in reports], CPU)
        return cls(cases, reports, studies, images.load(studies.images), targets)


class Stage2Task(Task[TrainingBatch]):
    """Stage 2's losses and validation, for the training loop."""

    name = "Stage 2"

    def __init__(
        self, generator: ReportGenerator, images: ImageSource, corpus: Corpus, val_cases: Sequence[Case]
    ) -> None:
        super().__init__()
        # A frozen encoder must stay out of the task's state, so the generator is held without being registered.
        self.generator: ReportGenerator
        object.__setattr__(self, "generator", generator)
        self.network, self.images = generator.network, images
        self.corpus, self.settings, self.val_cases = corpus, generator.settings, val_cases
        studies = corpus.split("train")[: self.settings.limit]
        if self.settings.history.rewrite_first_visits:
            studies = _with_rewritten_first_visits(studies)
        self.objectives = Objectives(self.settings.stage2)
        impressions = self._impressions(studies) if self.settings.stage2.writes_impression else []
        self.is_grounded = self.settings.is_grounded and is_english(" ".join(each.report for each in studies[:20]))
        if self.is_grounded:
            whole, studies, impressions = studies, self._grounded(studies), self._grounded(impressions)
            before, after = (fmean(len(self._target(each.report)) for each in part) for part in (whole, studies))
            generator.length_gain = before / after
        extra = mixed_studies(studies, share=self.settings.stage2.spliced_share, seed=self.settings.seed)
        self.train_studies, self.first_impression = [*studies, *extra, *impressions], len(studies) + len(extra)
        self.val_reports = [study.report for study in corpus.split("val")[: self.settings.limit]]
        self.target_lengths = [len(self._target(study.report)) for study in self.train_studies]

        if self.is_grounded:
            self._collect_ngrams()

    def _impressions(self, studies: Sequence[Study]) -> list[Study]:
        """Each impression is a target of its own, with the findings that it states."""
        if self.corpus.provenance.sections != "findings" or not any(each.impression for each in studies):
            raise RecapError(
                "stage2.writes_impression needs a corpus of findings whose reports have an impression too."
            )
        found = [replace(each, report=each.impression) for each in studies if each.impression]
        if self.settings.history.rewrite_first_visits:
            found = _with_rewritten_first_visits(found)
        return found

    def _grounded(self, studies: Sequence[Study]) -> list[Study]:
        kept = grounded_studies(studies, self.generator.vocabulary)
        if studies and not kept:
            raise RecapError(
                "No training sentence is all in the vocabulary. Lower min_count, or set stage2.grounded=false."
            )
        return kept

    def _collect_ngrams(self) -> None:
        """Also of each sentence without its details and its comparison, as training and decoding may ask for it."""
        generator = self.generator
        sentences = {each for study in self.train_studies for each in sentences_of(self._cleaned(study.report))}
        sentences |= {each for old in sentences for each in sentences_of(self._cleaned(without_comparisons(old)))}
        variants = {variant for sentence in sentences for variant in with_fewer_details(sentence)}
        targets = (ids for each in variants if UNKNOWN_ID not in (ids := self._target(each)))
        found = ngrams_of(targets, generator.vocabulary.ids["."])
        generator.ngrams = found if generator.ngrams is None else torch.cat([found, generator.ngrams]).unique(dim=0)

    def _cleaned(self, report: str) -> str:
        return " ".join(self.generator.vocabulary.tokenize(report))

    def _example(self, index: int, step: int) -> tuple[Case, str]:
        seed = [self.settings.seed, step, index]
        case, report = training_case(self.corpus, self.train_studies[index], self.settings.history, seed)
        if index >= self.first_impression:
            case = replace(case, section="impression")
        if not self.is_grounded:
            return case, report
        case = case if self.settings.ablation.uses_prior else case.without("priors")
        return grounded_target(case, self._cleaned(report), np.random.default_rng([*seed, 1]))

    def _target(self, report: str) -> list[int]:
        return self.generator.vocabulary.encode_target(report, self.settings.max_length)

    def lengths(self) -> Sequence[int]:
        return self.target_lengths

    def prepare(self, studies: Sequence[int], step: int) -> TrainingBatch:
        cases, reports = zip(*(self._example(index, step) for index in studies), strict=True)
        return TrainingBatch.of(self.generator, list(cases), list(reports), self.images)

    def forward(self, inputs: TrainingBatch) -> dict[str, Tensor]:
        settings, targets = self.settings, inputs.targets
        encoded = self.network.encode(inputs.studies, self.images.encode(inputs.images).tokens)
        mixture = self.network(encoded, targets)
        sums = loss_sums(mixture, targets, gate_weight=settings.stage2.gate_loss_weight)
        if settings.stage2.constraints or settings.stage2.extra_loss:
            visible = list(map(self.generator.inputs.visible, inputs.cases))
            sums |= self.objectives(*auxiliary_inputs(visible, inputs.reports, targets, encoded, mixture))
        return sums

    def denominators(self, studies: Sequence[int]) -> dict[str, float]:
        """As if no history were dropped, which would change them little."""
        lengths = [self.target_lengths[index] for index in studies]
        follow_ups = sum(self.train_studies[index].prior_id is not None for index in studies)
        totals = loss_denominators(lengths, compatibility=self.settings.compatibility)
        return totals | self.objectives.denominators(len(studies), follow_ups)

    def encoder_parameters(self) -> list[nn.Parameter]:
        return list(self.images.parameters())

    def validate(self) -> Validation:
        if self.settings.stage2.select_by == "loss":
            loss = mean_nll(self.generator, self.val_cases, self.val_reports, self.images)
            return Validation(-loss, {"loss": loss})
        size = self.settings.generation.batch_size
        batches = map_batches(
            lambda cases: self.generator.candidates(cases, self.images, samples=0), self.val_cases, size
        )
        drafts = [draft for batch in batches for (draft,) in batch]
        references = [self.generator.vocabulary.decode(self._target(report)) for report in self.val_reports]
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
    start: ReportGenerator | None = None,
) -> tuple[ReportGenerator, TrainingState]:
    """The vision encoder starts from Stage 1's, or, where the ablation has no Stage 1, from where Stage 1 would.

    `start` is a trained Stage 2 to go on from, with its encoder if that is its own.
    """
    stage, device, precision = settings.stage2, default_device(), settings.precision
    train, val = corpus.split("train")[: settings.limit], corpus.split("val")[: settings.limit]
    tuned = settings.stage2_tunes_encoder
    torch.manual_seed(settings.seed)
    if start is not None and (tuned or predictor is None):
        encoder = start.encoder
    elif predictor is None:
        encoder = VisionEncoder.from_settings(settings.fitted_encoder)
    else:
        encoder = copy.deepcopy(predictor.encoder) if tuned else predictor.encoder
    generator = ReportGenerator(encoder, vocabulary, graph, settings).to(device)
    paths = image_paths(corpus, [*train, *val], settings)
    images = training_images(encoder, paths, tuned=tuned, folder=cache, precision=precision)
    for lateral, standardiser in (
        (False, generator.network.standardiser),
        (True, generator.network.lateral_standardiser),
    ):
        if standardiser is not None and (sample := sample_features(images, train, lateral=lateral)):
            standardiser.fit(sample.tokens)
    if start is not None:
        warm_start(generator, start)

    assessments: Sequence[Assessment | None] = [None] * len(val)
    if predictor is not None:
        predictor.to(device)
        with autocast(precision, device):
            stage1_images = LiveImages(predictor.encoder) if tuned else images
            assessments = predictor.assess_studies(stage1_images, corpus, val)
    val_cases = [Case.of(corpus, study).assessed(found) for study, found in zip(val, assessments, strict=True)]
    if settings.is_grounded:
        pairs = zip(map(generator.inputs.visible, val_cases), assessments, strict=True)
        val_cases = [
            with_evidence(case, found, settings.generation, reported_before(case)) for case, found in pairs if found
        ]

    task = Stage2Task(generator, images, corpus, val_cases).to(device)
    trainer = Trainer(
        task, stage, folder=checkpoints, seed=settings.seed, precision=precision, buckets=stage.length_buckets
    )
    state = trainer.fit()
    return generator.eval(), state
