"""BERTScore and RadGraph-F1, through their makers' packages. They need the extra `metrics`, and load torch."""

import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from functools import cache
from importlib.util import find_spec
from typing import Any

from recap.core.console import progress
from recap.core.errors import RecapError, missing_extra
from recap.core.pretrained import quiet

BERTSCORE_MODEL, BERTSCORE_LAYER = "distilbert-base-uncased", 5
RADGRAPH_MODEL, RADGRAPH_REWARD = "radgraph-xl", "partial"

_BATCH_SIZE = 64


def require_package(package: str, metric: str) -> None:
    if find_spec(package) is None:
        raise missing_extra(f"The metric {metric}", "metrics")


def bertscore(drafts: Sequence[str], references: Sequence[str]) -> list[float]:
    """F1 (Zhang et al., 2020), rescaled with its baseline."""
    with _running_their_code():
        return _bert_scorer().score(list(drafts), list(references))[2].tolist()


def radgraph(drafts: Sequence[str], references: Sequence[str]) -> list[float]:
    """F1 of entities and whether they have a relation: RG_ER (Delbrouck et al., 2022)."""
    import torch

    values: list[float] = []
    with _running_their_code(), torch.no_grad():
        scorer = _radgraph_scorer()
        with progress("RadGraph-F1", len(drafts)) as advance:
            for start in range(0, len(drafts), _BATCH_SIZE):
                batch = slice(start, start + _BATCH_SIZE)
                values += scorer(hyps=list(drafts[batch]), refs=list(references[batch]))[1]
                advance(len(drafts[batch]))
    return values


@cache
def _bert_scorer() -> Any:
    from bert_score import BERTScorer

    try:
        return BERTScorer(BERTSCORE_MODEL, BERTSCORE_LAYER, lang="en", rescale_with_baseline=True)
    except OSError as error:
        raise _not_loaded("BERTScore", BERTSCORE_MODEL, error) from None


@cache
def _radgraph_scorer() -> Any:
    from radgraph import F1RadGraph

    try:
        return F1RadGraph(reward_level=RADGRAPH_REWARD, model_type=RADGRAPH_MODEL)
    except Exception as error:  # The package raises nothing narrower.
        raise _not_loaded("RadGraph-F1", RADGRAPH_MODEL, error) from None


def _not_loaded(metric: str, model: str, error: Exception) -> RecapError:
    return RecapError(
        f"{metric} cannot load its model {model}, which it fetches from the Hugging Face Hub on first use. Check the "
        f"connection, or compute it elsewhere and name that column with --metric. Its package says: {error}"
    )


@contextmanager
def _running_their_code() -> Iterator[None]:
    """Both packages call two tokenizer methods that transformers 5 has dropped, and print to stdout."""
    from unittest.mock import patch

    from transformers import PreTrainedTokenizerBase

    def with_special_tokens(tokenizer: Any, ids: list[int]) -> list[int]:
        return [tokenizer.cls_token_id, *ids, tokenizer.sep_token_id]  # Both models are BERTs.

    dropped = {"encode_plus": PreTrainedTokenizerBase.__call__, "build_inputs_with_special_tokens": with_special_tokens}
    with (
        patch.multiple(PreTrainedTokenizerBase, create=True, **dropped),
        redirect_stdout(sys.stderr),
        quiet(),
        warnings.catch_warnings(action="ignore"),
    ):
        yield
