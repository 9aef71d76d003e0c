"""What `recap run` and `recap demo` print when they finish."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from recap.core.studies.corpus import Corpus
from recap.core.studies.observations import Progression
from recap.core.text.readable import NOTICE, readable
from recap.metrics.predictions import Prediction
from recap.metrics.summary import describe

_STAGE1_FIGURES = {"macro_f1": "macro F1", "auroc": "AUROC", "progression_macro_f1": "progression macro F1"}


def describe_run(metrics: Mapping[str, Any]) -> str:
    lines = ["TRIAL: trained and scored on a few studies of each split. Do not quote it."] if metrics["trial"] else []
    if (stage1 := metrics["stage1"]) is not None:
        figures = (f"{title} {stage1[key]:.3f}" for key, title in _STAGE1_FIGURES.items() if stage1[key] is not None)
        lines.append(f"Stage 1 on test: {', '.join(figures)}")
    lines.append(describe(dict(metrics)))
    if "impression" in metrics:
        lines += ["", "The impression", describe(metrics["impression"])]
    return "\n".join(lines)


def describe_follow_up(corpus: Corpus, predictions: Sequence[Prediction]) -> str:
    """The first follow-up in which something changed. It is chosen by its reference, however the draft turned out."""
    follow_ups = [prediction for prediction in predictions if prediction.follow_up]
    changed = [each for each in follow_ups if set(corpus.by_id[each.id].progressions) - {Progression.STABLE}]
    for prediction in changed or follow_ups:
        study = corpus.by_id[prediction.id]
        if (prior := corpus.prior_of(study)) is not None:
            texts = {"Prior report": prior.report, "Draft": readable(prediction.hypothesis), "Reference": study.report}
            blocks = (
                textwrap.fill(text or "(empty)", 100, initial_indent=f"{title + ':':14}", subsequent_indent=" " * 14)
                for title, text in texts.items()
            )
            return "\n".join([f"A follow-up of an unseen patient (synthetic study {study.id})", *blocks, NOTICE])
    return "The test split holds no follow-up. Draw more patients to see one."
