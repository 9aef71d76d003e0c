"""Each study's own scores, as a table."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from recap.metrics.predictions import as_spreadsheet_text
from recap.metrics.statistics import Statistics

if TYPE_CHECKING:
    import pandas as pd

_BLOCK = 256  # Studies at once. A block's weights are its square.
_OF_A_WHOLE_SET = ("ce_macro_", "ce_micro_", "ce5_macro_", "ce5_micro_")


def per_study_scores(statistics: Statistics, ids: Sequence[str]) -> "pd.DataFrame":
    """What each study scores alone, in the order of `ids`. NaN means undefined."""
    import pandas as pd

    blocks = []
    for start in range(0, len(statistics), _BLOCK):
        block = statistics.select(np.arange(len(statistics)) // _BLOCK == start // _BLOCK, "block")
        blocks.append(pd.DataFrame(block.weighted_scores(np.eye(len(block))), pd.Index(block.ids, name="id")))
    scores = pd.concat(blocks)
    keys = [key for key in scores if key in statistics.added or not key.startswith(_OF_A_WHOLE_SET)]
    return scores.loc[list(ids), keys]


def as_file_text(scores: "pd.DataFrame", path: Path) -> str:
    """JSON, JSON Lines or CSV, by the suffix."""
    if (suffix := path.suffix.lower()) in (".json", ".jsonl"):
        return scores.reset_index().to_json(orient="records", lines=suffix == ".jsonl", double_precision=15)
    safe = scores.rename(index=as_spreadsheet_text, columns=as_spreadsheet_text)
    return safe.to_csv(sep="\t" if suffix == ".tsv" else ",", lineterminator="\n")
