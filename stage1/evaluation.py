"""Scoring a Stage 1's predictions against a corpus: what, where and what changed.

Shapes: B studies, K findings.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from recap.core.studies.corpus import Corpus
from recap.core.studies.observations import NO_FINDING
from recap.core.studies.study import Study
from recap.metrics.classification.evaluation import ChangeScore, Evaluation, change_auroc, evaluate
from recap.metrics.proportions import Proportion, proportion
from recap.reports.laterality import SIDES, study_sides
from stage1.label_heads import gold_labels
from stage1.predictions import FindingPredictions


def evaluate_predictions(predictions: FindingPredictions, corpus: Corpus, studies: Sequence[Study]) -> Evaluation:
    """`predictions` are of `studies`, and of findings that the corpus labels."""
    findings, gold = predictions.findings, gold_labels(corpus, studies, predictions.findings)
    scores = evaluate(
        findings=findings,
        probabilities=predictions.probabilities,
        gold=gold,
        patients=[study.patient_id for study in studies],
        decisions={
            finding: called
            for finding, called in zip(findings, predictions.present.T, strict=True)
            if finding not in predictions.not_assessed
        },
        not_averaged=[NO_FINDING],
    )
    return replace(
        scores,
        side_accuracy=side_accuracy(predictions, studies, gold),
        pointing_accuracy=pointing_accuracy(predictions, studies),
        change_auroc=_change(predictions, corpus, studies, gold),
    )


def side_accuracy(predictions: FindingPredictions, studies: Sequence[Study], gold: np.ndarray) -> Proportion | None:
    """Over the present findings whose side a report or a one-sided box gives, detected or not. Chance is about 1/3."""
    if predictions.sides is None:
        return None
    cases = [
        (SIDES[sides.argmax()] == side, study.patient_id)
        for row, study in enumerate(studies)
        for finding, side in study_sides(study).items()
        if finding in predictions.findings and gold[row, column := predictions.findings.index(finding)] != 0
        if not np.isnan(sides := predictions.sides[row, column]).any()
    ]
    return _share(cases)


def pointing_accuracy(predictions: FindingPredictions, studies: Sequence[Study]) -> Proportion | None:
    """The pointing game: is the centre of the finding's hottest patch inside the box?"""
    if predictions.maps is None:
        return None
    grid, cases = math.isqrt(predictions.maps.shape[-1]), []
    for maps, study in zip(predictions.maps, studies, strict=True):
        for box in study.boxes:
            if (
                box.finding in predictions.findings
                and not np.isnan(own := maps[predictions.findings.index(box.finding)]).any()
            ):
                hottest = int(own.argmax())
                down, across = ((place + 0.5) / grid for place in divmod(hottest, grid))
                cases.append((box.left <= across <= box.right and box.top <= down <= box.bottom, study.patient_id))
    return _share(cases)


def _share(cases: Sequence[tuple[bool, str]]) -> Proportion | None:
    return proportion([right for right, _ in cases], [patient for _, patient in cases]) if cases else None


def _change(
    predictions: FindingPredictions, corpus: Corpus, studies: Sequence[Study], gold: np.ndarray
) -> ChangeScore | None:
    """Findings that appeared since the prior against those that went, all findings together."""
    priors = {row: prior for row, study in enumerate(studies) if (prior := corpus.prior_of(study))}
    if not priors or predictions.worsening is None:
        return None
    step = gold[list(priors)] - gold_labels(corpus, list(priors.values()), predictions.findings)
    changed = (np.abs(step) == 1) & [finding != NO_FINDING for finding in predictions.findings]
    patients = np.array([studies[row].patient_id for row in priors])[np.nonzero(changed)[0]]
    return change_auroc(predictions.worsening[changed], step[changed] > 0, patients.tolist()) if changed.any() else None
