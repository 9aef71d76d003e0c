"""`recap.score`: the scorer, for texts in memory."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recap.core.errors import RecapError, some_of
from recap.core.studies.store import load_corpus
from recap.core.tabular.cells import clean_id, with_plain_newlines
from recap.metrics import scoring
from recap.metrics.added import MetricFunction, find_metrics
from recap.metrics.bootstrap import RESAMPLES
from recap.metrics.pairs import seen_in_training
from recap.metrics.per_study import per_study_scores
from recap.metrics.predictions import Prediction
from recap.metrics.protocols import Uncertain
from recap.metrics.summary import describe

if TYPE_CHECKING:
    import pandas as pd


class ScoreResult(Mapping[str, Any]):
    """The figures of `recap score --json`, by the same keys. It prints as that command does."""

    def __init__(self, scores: scoring.Scores, ids: Sequence[str], seen: int) -> None:
        self._statistics, self._ids = scores.statistics, ids
        self._figures: dict[str, Any] = scores.as_dict() | {"seen_in_training": seen}

    @property
    def signature(self) -> str:
        return self._statistics.signature

    @property
    def intervals(self) -> dict[str, tuple[float, float]]:
        """The 95% interval of each defined score."""
        return {key: (low, high) for key, (low, high) in self._figures.get("intervals", {}).items()}

    @cached_property
    def per_study(self) -> "pd.DataFrame":
        """A row for each draft, in the order given. NaN means undefined."""
        return per_study_scores(self._statistics, self._ids)

    def __getitem__(self, key: str) -> Any:
        return self._figures[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._figures)

    def __len__(self) -> int:
        return len(self._figures)

    def __repr__(self) -> str:
        return describe(self._figures)


def score(
    drafts: Iterable[str] | Mapping[Any, str],
    references: Iterable[str] | Mapping[Any, str] | None = None,
    *,
    ids: Iterable[object] | None = None,
    patient_ids: Iterable[object] | Mapping[Any, object] | None = None,
    follow_ups: Iterable[bool] | Mapping[Any, bool] | None = None,
    corpus: str | os.PathLike[str] | None = None,
    protocol: str = "full",
    labeller: str = "rules",
    uncertain: Uncertain | None = None,
    metrics: Sequence[str | MetricFunction] = (),
    resamples: int = RESAMPLES,
    meteor: bool = True,
    partial: bool = False,
    indication: bool = False,
) -> ScoreResult:
    """Score drafts against reference reports, as `recap score` does. docs/scoring.md describes the options.

    What is given for each study is a list in the drafts' order, or a dict by id. Without ids, studies are numbered.
    """
    if references is None and corpus is None:
        raise RecapError("score() needs references, or a corpus that holds them.")
    if not isinstance(drafts, Mapping):
        drafts = _listed("drafts", drafts)
    if ids is not None:
        keys = _listed("ids", ids)
    elif isinstance(drafts, Mapping):
        keys = list(drafts)
    else:
        keys = [str(number).zfill(len(str(len(drafts) - 1))) for number in range(len(drafts))]
    rows = zip(
        _aligned("drafts", drafts, keys),
        _aligned("references", references, keys),
        _aligned("follow_ups", follow_ups, keys),
        _aligned("patient_ids", patient_ids, keys),
        strict=True,
    )
    predictions = [_prediction(clean_id(str(key)), *row) for key, row in zip(keys, rows, strict=True)]
    studies = None if corpus is None else load_corpus(Path(corpus))
    scores = scoring.score(
        predictions,
        corpus=studies,
        protocol=protocol,
        labeller=labeller,
        uncertain=uncertain,
        added=find_metrics([metrics] if isinstance(metrics, str) or callable(metrics) else metrics),
        meteor=meteor,
        resamples=resamples,
        partial=partial,
        indication=indication,
        source="score()",
    )
    return ScoreResult(scores, [row.id for row in predictions], seen_in_training(studies, scores.statistics.ids))


def _listed(name: str, values: Iterable[Any]) -> list[Any]:
    if isinstance(values, str | bytes | os.PathLike | set | frozenset):
        raise RecapError(f"score(): {name} must be a list, with one item a study, not a {type(values).__name__}.")
    return list(values)


def _aligned(name: str, values: Iterable[Any] | None, keys: Sequence[Any]) -> list[Any]:
    if values is None:
        return [None] * len(keys)
    if isinstance(values, Mapping):
        if unmatched := sorted(map(str, values.keys() ^ set(keys))):
            raise RecapError(f"score(): {name} and the drafts differ in the id {some_of(unmatched)}.")
        return [values[key] for key in keys]
    if len(listed := _listed(name, values)) != len(keys):
        raise RecapError(f"score(): there are {len(listed):,} {name} for {len(keys):,} studies. Give one for each.")
    return listed


def _prediction(study: str, draft: object, reference: object, follow_up: object, patient: object) -> Prediction:
    import pandas as pd

    def text(name: str, value: object) -> str:
        if isinstance(value, list | tuple) and len(value) == 1:  # As pycocoevalcap takes it.
            value = value[0]
        if not isinstance(value, str):
            raise RecapError(
                f"score(): the {name} of study {study} is a {type(value).__name__}. Give one text, or '' for none."
            )
        return with_plain_newlines(value).strip()

    if not pd.isna(follow_up) and follow_up not in (True, False):
        raise RecapError(f"score(): follow_ups must be True or False, and is neither for study {study}.")
    return Prediction(
        study,
        text("draft", draft),
        None if reference is None else text("reference", reference) or None,
        None if pd.isna(follow_up) else bool(follow_up),
        None if pd.isna(patient) else clean_id(str(patient)) or None,
    )
