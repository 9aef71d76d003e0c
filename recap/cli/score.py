"""`recap score`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Policy(StrEnum):
    POSITIVE = "positive"
    NEGATIVE = "negative"


def score(
    file: Annotated[
        Path, typer.Argument(help="A table with id, hypothesis and, without --corpus, reference; optionally follow_up.")
    ],
    corpus: Annotated[
        Path | None, typer.Option(help="Take references, labels, patients and follow-ups from this corpus.")
    ] = None,
    column: Annotated[
        list[str] | None, typer.Option(metavar="FIELD=HEADER", help="The file's own name for a column. Repeatable.")
    ] = None,
    protocol: Annotated[str, typer.Option(help="full, recap, recap-abn, r2gen, hcllm or as-is.")] = "full",
    labeller: Annotated[str, typer.Option(help="Labels the drafts and, without --corpus, the references.")] = "rules",
    uncertain: Annotated[
        Policy | None,
        typer.Option(case_sensitive=False, help="What an uncertain finding counts as. Default: the protocol's policy."),
    ] = None,
    resamples: Annotated[
        int, typer.Option(min=0, max=100_000, help="Add 95% intervals from this many resamples of patients.")
    ] = 0,
    meteor: Annotated[bool, typer.Option(help="METEOR needs Java, and takes seconds to load.")] = True,
    partial: Annotated[
        bool, typer.Option("--partial", help="Admit part of a split, as of a trial. The signature says so.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Keep the scores there, as a row for `recap table`.")
    ] = None,
) -> None:
    """Score any system's drafts against reference reports."""
    import json

    from recap.core.metrics import scoring
    from recap.core.metrics.predictions import read_predictions
    from recap.core.readers.tables import parse_columns
    from recap.core.studies.store import load_corpus
    from recap.runs.folder import ScoreFolder

    if out is not None:
        ScoreFolder(out).require_free()
    studies = None if corpus is None else load_corpus(corpus)
    scores = scoring.score(
        read_predictions(file, columns=parse_columns(column or [])),
        corpus=studies,
        protocol=protocol,
        labeller=labeller,
        uncertain=None if uncertain is None else uncertain.value,
        meteor=meteor,
        resamples=resamples,
        partial=partial,
        source=str(file),
    )
    if out is not None:
        ScoreFolder(out).save(scores, corpus_format=studies and studies.provenance.format)
    print(json.dumps(scores.as_dict(), indent=1, allow_nan=False) if as_json else scores.as_text())
