"""Training HC-LLM (Equation 20). The language model stays outside the task, and so is neither trained nor saved."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import torch
from torch import Tensor, nn

from recap.core.console import note
from recap.core.processes import map_batches
from recap.core.settings.hcllm import HcllmSettings
from recap.core.studies.corpus import Corpus
from recap.core.studies.study import Study
from recap.core.training.checkpoints import TrainingState
from recap.core.training.loop import Trainer
from recap.core.training.task import Task, Validation
from recap.metrics.nlg.text import bleu
from recap.models.hcllm.language import Prompt
from recap.models.hcllm.model import HcllmModel
from recap.models.hcllm.vision import LowRankMap
from recap.models.training_data import TrainingData
from stage1.image_sources import ImageSource, image_paths, training_images
from stage2.constraints import TriConsistency
from stage2.data.cases import Case

_REGRESSION_STUDIES, _REGRESSION_TOKENS = 4096, 256
_STARTING_TEXT = " No effusion or pneumothorax. Frontal chest radiograph report:"


# The studies' positions, the images of their prompts, and their priors' images if the constraints read any.
_Inputs = tuple[Sequence[int], Tensor, Tensor | None]


class HcllmTask(Task[_Inputs]):
    """HC-LLM, as the training loop sees it."""

    name = "HC-LLM"

    def __init__(
        self, model: HcllmModel, images: ImageSource, corpus: Corpus, train: Sequence[Study], val: Sequence[Study]
    ) -> None:
        super().__init__()
        self.model, self.corpus, self.studies, self.val = model, corpus, train, val
        self.projection, self.images = model.parts.projection, images
        self.targets = [model.prompts.target(study.report) for study in train]
        self.priors = [corpus.prior_of(study) for study in train]
        weights = model.settings.constraints
        self.constraints = TriConsistency(model.language.width, weights) if weights and any(self.priors) else None

    def lengths(self) -> Sequence[int]:
        """Of the target and the history, which are all that varies."""
        prompts, inputs = self.model.prompts, self.model.settings.inputs

        def history(prior: Study) -> int:
            words = min(len(prompts.tokens(prior.report)), prompts.prior_limit) if inputs.has_report else 0
            return words + self.projection.prompt_tokens * inputs.has_image

        return [
            len(ids) + (history(prior) if prior else 0) for ids, prior in zip(self.targets, self.priors, strict=True)
        ]

    def _cases(self, studies: Sequence[Study]) -> list[Case]:
        return [self.model.visible(Case.of(self.corpus, study)) for study in studies]

    def prepare(self, studies: Sequence[int], step: int) -> _Inputs:
        shown = self.model.images_of(self._cases([self.studies[index] for index in studies]))
        # The constraints read the whole prior study, whatever the prompt holds of it.
        earlier = [prior.image for index in studies if (prior := self.priors[index]) and self.constraints]
        return studies, self.images.load(shown), self.images.load(earlier) if earlier else None

    def forward(self, inputs: _Inputs) -> dict[str, Tensor]:
        studies, shown, of_priors = inputs
        cases = self._cases([self.studies[index] for index in studies])
        prompts, images = self.model.embed_features(cases, self.images.encode(shown))
        losses, states = self.model.language.teacher_force(prompts, [self.targets[index] for index in studies])
        if self.constraints is None or of_priors is None:
            return {"nll": losses.sum()}
        priors = {row: prior for row, index in enumerate(studies) if (prior := self.priors[index]) is not None}
        _, prior_images = self.projection(self.images.encode(of_priors).tokens)
        generated = [states[row][len(prompts[row].embeddings) - 1 :] for row in priors]
        earlier = [
            states[row][place] if (place := prompts[row].prior_report) else self._read_alone(prior.report)
            for row, prior in priors.items()
        ]
        # Equation 6. A causal model has no class token, so a report's vector is the maximum over its positions.
        reports, prior_reports = (torch.stack([each.amax(dim=0) for each in side]) for side in (generated, earlier))
        return {"nll": losses.sum(), **self.constraints(images[list(priors)], prior_images, reports, prior_reports)}

    def _read_alone(self, report: str) -> Tensor:
        language = self.model.language
        start = Prompt(language.embed(language.start or [language.end]), opening=0)
        return language.teacher_force([start], [self.model.prompts.target(report)])[1][0]

    def denominators(self, studies: Sequence[int]) -> dict[str, float]:
        follow_ups = max(1, sum(self.priors[index] is not None for index in studies))
        constraints = dict.fromkeys(self.constraints.names if self.constraints else (), follow_ups)
        return {"nll": sum(len(self.targets[index]) for index in studies), **constraints}

    def encoder_parameters(self) -> list[nn.Parameter]:
        """With the constraints' encoders, whose sigmoids saturate at a rate that suits a short training."""
        return [*self.images.parameters(), *(self.constraints.parameters() if self.constraints else ())]

    def validate(self) -> Validation:
        """With the history, even where the test is to be without it."""
        settings, prompts = self.model.settings, self.model.prompts
        if settings.training.select_by == "loss":

            def summed(studies: Sequence[Study]) -> float:
                targets = [prompts.target(study.report) for study in studies]
                return (
                    self.model.language.teacher_force(self.model.embed(self._cases(studies), self.images)[0], targets)[
                        0
                    ]
                    .sum()
                    .item()
                )

            total = sum(
                map_batches(summed, self.val, settings.training.micro_batch_size or settings.training.batch_size)
            )
            loss = total / sum(len(prompts.target(study.report)) for study in self.val)
            return Validation(-loss, {"loss": loss})
        cases = self._cases(self.val)
        batches = map_batches(
            lambda batch: self.model.generate(batch, self.images), cases, settings.generation.batch_size
        )
        drafts = [draft for batch in batches for draft in batch]
        bleu_4 = bleu(drafts, [prompts.clean(study.report) for study in self.val])[3]
        return Validation(bleu_4, {"bleu_4": bleu_4, "distinct_share": len(set(drafts)) / len(drafts)})


def _evenly_spaced(studies: Sequence[Study], count: int | None) -> Sequence[Study]:
    return studies[:: max(1, len(studies) // count)][:count] if count else studies


@torch.no_grad()
def _initialise_by_regression(
    mapping: LowRankMap, model: HcllmModel, images: ImageSource, studies: Sequence[Study]
) -> None:
    """From the images to which of the commonest tokens their reports hold."""
    reports = [dict.fromkeys(model.prompts.target(study.report)) for study in studies]
    common = [token for token, _ in Counter(chain.from_iterable(reports)).most_common(_REGRESSION_TOKENS)]
    held = torch.tensor([[float(token in report) for token in common] for report in reports])
    tokens, language = images([study.image for study in studies]).tokens, model.language
    count = tokens.shape[1]
    text = language.embed((language.encode(_STARTING_TEXT) * count)[-count:]).float()
    mapping.fit(tokens, held, language.embed(common).float().cpu(), text)
    # A small model learns far sooner from tokens that start as words, and of the size of words, than from noise.
    model.parts.projection.scale.copy_(text.std())


def build_task(corpus: Corpus, settings: HcllmSettings, cache: Path) -> HcllmTask:
    train = corpus.split("train")[: settings.limit]
    val = _evenly_spaced(corpus.split("val")[: settings.limit], settings.training.validation_studies)
    torch.manual_seed(settings.seed)
    model = HcllmModel(settings, TrainingData.of(corpus, settings.limit))
    paths, tuned = image_paths(corpus, [*train, *val]), settings.training.tune_encoder
    images = training_images(model.encoder, paths, tuned=tuned, folder=cache, precision=settings.precision)
    if isinstance(mapping := model.parts.projection.map, LowRankMap):
        _initialise_by_regression(mapping, model, images, _evenly_spaced(train, _REGRESSION_STUDIES))
    task = HcllmTask(model, images, corpus, train, val).to(model.language.device)
    if settings.language_model.vocabulary == "reports":
        writable = torch.zeros_like(model.parts.writable)
        writable[sorted({token for target in task.targets for token in target})] = True
        model.restrict(writable)
    if settings.constraints and task.constraints is None:
        note("HC-LLM: no training study has a prior, so the constraints do not apply.")
    model.warn_of_truncation([Case.of(corpus, study) for study in train])
    return task


def train_hcllm(
    corpus: Corpus, settings: HcllmSettings, *, checkpoints: Path, cache: Path
) -> tuple[HcllmModel, TrainingState]:
    task, stage = build_task(corpus, settings, cache), settings.training
    trainer = Trainer(
        task, stage, folder=checkpoints, seed=settings.seed, precision=settings.precision, buckets=stage.length_buckets
    )
    return task.model, trainer.fit()
