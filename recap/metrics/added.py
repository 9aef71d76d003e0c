"""What `--metric` adds: a number for each study, whose mean is the score."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np

from recap.core.errors import RecapError, some_of, unknown_name
from recap.core.extensions import is_extension, load_function, source_digest
from recap.core.tabular.cells import name_key
from recap.metrics import model_based
from recap.metrics.pairs import DraftPair

MetricFunction = Callable[[list[str], list[str]], Sequence[float]]  # Of drafts and references, as they are written.
Columns = Mapping[str, Mapping[str, str]]  # By id, then by header.

# By name: the title, the package, the function and its settings.
_SHIPPED: dict[str, tuple[str, str, MetricFunction, str]] = {
    "bertscore": (
        "BERTScore",
        "bert_score",
        model_based.bertscore,
        f"F1 at layer {model_based.BERTSCORE_LAYER} of {model_based.BERTSCORE_MODEL}, rescaled",
    ),
    "radgraph": (
        "RadGraph-F1",
        "radgraph",
        model_based.radgraph,
        f"the {model_based.RADGRAPH_REWARD} reward of {model_based.RADGRAPH_MODEL}",
    ),
}


@dataclass(frozen=True)
class AddedMetric:
    """A metric that is scored only on request."""

    key: str
    definition: str  # Two scores of one key are compared only if this is equal. It names no folder.
    measure: Callable[[Sequence[DraftPair]], object]

    def values(self, pairs: Sequence[DraftPair]) -> np.ndarray:
        """[studies]."""
        measured = self.measure(pairs)
        try:
            values = np.asarray(measured, dtype=float)
        except (TypeError, ValueError):
            values = np.array(np.nan)
        if values.shape != (len(pairs),):
            raise RecapError(f"The metric {self.key} must return a list of {len(pairs):,} numbers, one for each draft.")
        if faulty := [pair.id for pair, value in zip(pairs, values, strict=True) if not np.isfinite(value)]:
            raise RecapError(f"The metric {self.key} has no number for {some_of(faulty)}. Give one for every study.")
        return values


def title_of(key: str) -> str:
    return _SHIPPED[key][0] if key in _SHIPPED else key


def find_metrics(names: Sequence[str | MetricFunction], columns: Columns | None = None) -> list[AddedMetric]:
    """Each is a header of `columns`, a shipped metric, `file.py:function`, `module:function` or a function."""
    metrics = [_find(name, columns or {}) for name in dict.fromkeys(names)]
    keys = [metric.key for metric in metrics]
    if repeated := [key for key in keys if keys.count(key) > 1]:
        raise RecapError(f"Two metrics are called {repeated[0]!r}. Rename one.")
    return metrics


def _find(name: str | MetricFunction, columns: Columns) -> AddedMetric:
    if callable(name):
        return _of_function(getattr(name, "__name__", type(name).__name__), "a function of the caller's", name)
    headers = list(next(iter(columns.values()), {}))
    if matches := [each for each in headers if each == name] or [
        each for each in headers if name_key(each) == name_key(name)
    ]:
        header = matches[0]
        return AddedMetric(
            name, "a column computed elsewhere", lambda pairs: [_number(columns[pair.id][header]) for pair in pairs]
        )
    if (key := name.lower()) in _SHIPPED:
        _, package, function, settings = _SHIPPED[key]
        model_based.require_package(package, key)
        return _of_function(key, f"{settings}, by {package} {version(package)}", function)
    if is_extension(name):
        function = load_function(name)
        return _of_function(name.rpartition(":")[2], f"{Path(name).name}, hash {source_digest(name)[:8]}", function)
    raise RecapError(f"{unknown_name('metric', name, [*_SHIPPED, *headers])} Your own is written file.py:function.")


def _of_function(key: str, definition: str, function: MetricFunction) -> AddedMetric:
    return AddedMetric(
        key, definition, lambda pairs: function([pair.draft for pair in pairs], [pair.reference for pair in pairs])
    )


def _number(cell: str) -> float:
    """A comma is a decimal mark here, since 1,234 is a likelier score than 1234."""
    try:
        return float(cell.replace("\N{MINUS SIGN}", "-").replace(",", "."))
    except ValueError:
        return np.nan
