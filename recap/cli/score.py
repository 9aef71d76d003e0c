"""`recap score`."""

from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from recap.core.settings.options import OverwriteOption

if TYPE_CHECKING:
    from recap.core.studies.corpus import Corpus


class Policy(StrEnum):
    """What an uncertain finding counts as."""

    POSITIVE = "positive"
    NEGATIVE = "negative"


def score(
    file: Annotated[
        Path,
        typer.Argument(
            help="A table with id, hypothesis and, without --corpus, reference; optionally follow_up, patient_id."
        ),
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
    by: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN",
            help="Add sensitivity and precision by view, sex, age, device, site, year, or any other column of the "
            "corpus or the file. Repeatable.",
        ),
    ] = None,
    meteor: Annotated[bool, typer.Option(help="METEOR needs Java, and takes seconds to load.")] = True,
    partial: Annotated[
        bool, typer.Option("--partial", help="Admit part of a split, as of a trial. The signature says so.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Keep the scores there, as a row for `recap table`.")
    ] = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Score any system's drafts against reference reports."""
    import json
    from dataclasses import asdict

    from recap.core.outputs import Output
    from recap.core.studies.store import load_corpus
    from recap.core.tabular.reading import parse_columns
    from recap.experiments.runs.folder import ScoreFolder
    from recap.metrics import scoring
    from recap.metrics.pairs import pair_with_references
    from recap.metrics.predictions import read_other_cells, read_predictions
    from recap.metrics.slices import Cells, corpus_cells, describe_slices, group_by, score_slices
    from recap.metrics.summary import describe_overlap

    output = None if out is None else Output(out, f"scores of {file.resolve()}", overwrite)
    if output is not None:
        output.check()
    studies = None if corpus is None else load_corpus(corpus)
    headers = parse_columns(column or [])
    predictions = read_predictions(file, columns=headers)
    sources: list[Cells] = [read_other_cells(file, columns=headers)] if by else []
    if by and studies is not None:
        pairs = pair_with_references(predictions, studies, partial=partial, source=str(file))
        sources.insert(0, corpus_cells([studies.by_id[pair.id] for pair in pairs]))
    groups = {name: group_by(name, sources) for name in by or ()}  # A misspelling should not wait for the scores.
    scores = scoring.score(
        predictions,
        corpus=studies,
        protocol=protocol,
        labeller=labeller,
        uncertain=None if uncertain is None else uncertain.value,
        meteor=meteor,
        resamples=resamples,
        partial=partial,
        source=str(file),
    )
    seen = _seen_in_training(file, studies, scores.statistics.ids)
    if output is not None:
        with output.folder() as scratch:
            ScoreFolder(scratch).save(
                scores, corpus_format=studies and studies.provenance.format, seen_in_training=seen
            )
    slices = {name: score_slices(scores.statistics, values) for name, values in groups.items()}
    if as_json:
        content = scores.as_dict() | {"seen_in_training": seen} | ({"slices": slices} if by else {})
        print(json.dumps(content, indent=1, allow_nan=False, default=asdict))
    else:
        if seen:
            print(describe_overlap(seen))
        print(scores.as_text(), *(describe_slices(*each) for each in slices.items()), sep="\n\n")


def _seen_in_training(file: Path, corpus: "Corpus | None", ids: Sequence[str]) -> int:
    """The studies whose patients the corpus has in its training split, or that the file's run knows it trained on."""
    from recap.experiments.runs.folder import RunFolder

    run = RunFolder(file.resolve().parent.parent)
    drafting = run.record("generate") if run.predictions == file.resolve() else None
    recorded = drafting.results.get("seen_in_training", 0) if drafting else 0
    if corpus is None:
        return recorded
    trained = {study.patient_id for study in corpus.split("train")}
    return max(recorded, sum(corpus.by_id[study].patient_id in trained for study in ids))
