"""`recap score`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from recap.core.settings.options import OverwriteOption

MetricOption = Annotated[
    list[str] | None,
    typer.Option(
        "--metric",
        metavar="NAME",
        help="Add bertscore, radgraph, your own file.py:function or, in `recap score`, a column. Repeatable.",
    ),
]


class Policy(StrEnum):
    """What an uncertain finding counts as."""

    POSITIVE = "positive"
    NEGATIVE = "negative"


def score(
    file: Annotated[
        Path,
        typer.Argument(
            help="A table or JSON with id, hypothesis and, without --corpus, reference; optionally follow_up, "
            "patient_id. Or the JSON of `recap report`."
        ),
    ],
    corpus: Annotated[
        Path | None, typer.Option(help="Take references, labels, patients and follow-ups from this corpus.")
    ] = None,
    references: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Take references from this table of id and reference.")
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
    metric: MetricOption = None,
    meteor: Annotated[bool, typer.Option(help="METEOR needs Java, and takes seconds to load.")] = True,
    partial: Annotated[
        bool, typer.Option("--partial", help="Admit part of a split, as of a trial. The signature says so.")
    ] = False,
    indication: Annotated[
        bool, typer.Option("--indication", help="The system read the indication. The signature says so.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Keep the scores there, as a row for `recap table`.")
    ] = None,
    per_study: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write each study's scores, as .csv, .json or .jsonl.")
    ] = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Score any system's drafts against reference reports."""
    import json
    from dataclasses import asdict

    from recap.core.errors import RecapError
    from recap.core.outputs import Output
    from recap.core.studies.store import load_corpus
    from recap.core.tabular.reading import parse_columns
    from recap.experiments.runs.folder import ScoreFolder
    from recap.metrics import scoring
    from recap.metrics.added import find_metrics
    from recap.metrics.pairs import pair_with_references, seen_in_training
    from recap.metrics.per_study import as_file_text, per_study_scores
    from recap.metrics.predictions import PredictionsFile, with_references
    from recap.metrics.slices import Cells, corpus_cells, describe_slices, group_by, score_slices
    from recap.metrics.summary import describe

    if per_study and per_study.resolve() in [path.resolve() for path in (file, references) if path]:
        raise RecapError(f"{per_study} is one of the inputs. Give --per-study another name.")
    output = None if out is None else Output(out, f"scores of {file.resolve()}", overwrite)
    rows_output = None if per_study is None else Output(per_study, f"per-study scores of {file.resolve()}", overwrite)
    for each in filter(None, (output, rows_output)):
        each.check()
    studies = None if corpus is None else load_corpus(corpus)
    headers = parse_columns(column or [])
    if references:
        id_header, text_header = headers.pop("reference_id", "id"), headers.pop("reference", "reference")
    table = PredictionsFile(file, columns=headers, partial=partial, has_corpus=studies is not None)
    predictions, cells = table.predictions(), table.other_cells() if by or metric else {}
    if references:
        predictions = with_references(
            predictions, references, id_header=id_header, text_header=text_header, partial=partial
        )
    sources: list[Cells] = [cells]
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
        added=find_metrics(metric or (), cells),
        meteor=meteor,
        resamples=resamples,
        partial=partial,
        indication=indication,
        source=str(file),
    )
    seen = max(_seen_by_its_run(file), seen_in_training(studies, scores.statistics.ids))
    if output is not None:
        with output.folder() as scratch:
            ScoreFolder(scratch).save(
                scores, corpus_format=studies and studies.provenance.format, seen_in_training=seen
            )
    if rows_output is not None:
        rows = per_study_scores(scores.statistics, [prediction.id for prediction in predictions])
        rows_output.write_text(as_file_text(rows, rows_output.path))
    slices = {name: score_slices(scores.statistics, values) for name, values in groups.items()}
    content = scores.as_dict() | {"seen_in_training": seen}
    if as_json:
        print(json.dumps(content | ({"slices": slices} if by else {}), indent=1, allow_nan=False, default=asdict))
    else:
        print(describe(content), *(describe_slices(*each) for each in slices.items()), sep="\n\n")


def _seen_by_its_run(file: Path) -> int:
    """If these are a run's drafts, the studies whose patients it knows that it trained on."""
    from recap.experiments.runs.folder import RunFolder

    run = RunFolder(file.resolve().parent.parent)
    drafting = run.record("generate") if run.predictions == file.resolve() else None
    return drafting.results.get("seen_in_training", 0) if drafting else 0
