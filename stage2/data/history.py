"""History dropout: training on studies that lack a view or some of their history, so that one model serves both."""

from dataclasses import replace

import numpy as np

from recap.core.settings.schema import HistorySettings
from recap.core.studies.corpus import Corpus
from recap.core.studies.study import Study
from recap.reports.labellers.rules import RuleLabeller
from recap.reports.prior_references import without_comparisons
from stage1.predictor import keeps_lateral
from stage2.data.cases import Case, gold_case


def as_first_visit(study: Study) -> Study | None:
    """None if its report does nothing but compare. A label changes only where the rewriting changed what is said."""
    report = without_comparisons(study.report)
    if not report:
        return None
    labels = study.labels
    if report != study.report:
        rows = zip(labels, *RuleLabeller().label([study.report, report]), strict=True)
        labels = tuple(own if before == after else after for own, before, after in rows)
    return replace(study, report=report, labels=labels, prior_id=None, progressions=(), finding_progressions={})


def training_case(corpus: Corpus, study: Study, settings: HistorySettings, seed: list[int]) -> tuple[Case, str]:
    """The case and the target of one step."""
    rng = np.random.default_rng(seed)
    whole, part, which = rng.random(3)
    if study.prior_id is not None and whole < settings.dropout:
        study = as_first_visit(study) or study
    case = gold_case(corpus, study)
    if not keeps_lateral(rng):
        case = case.without("lateral")
    if part < settings.partial_dropout:
        case = case.without("prior_reports" if which < 0.5 else "prior_images")
    return case, study.report
