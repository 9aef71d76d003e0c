"""`recap evaluate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from recap.cli.models import TrustCodeOption
from recap.core.errors import unknown_name
from recap.core.settings.options import CorpusArgument, OperatingPointOption, OverwriteOption

_SPLITS = ("test", "val", "train", "all")


def evaluate(
    model: Annotated[Path, Argument(metavar="MODEL", help="A model, or a run that has at least Stage 1.")],
    corpus: CorpusArgument,
    split: Annotated[str, Option(metavar="NAME", help="test, val, train or all.")] = "test",
    operating_point: OperatingPointOption = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    out: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Write each study's probabilities, and the plot beside them.")
    ] = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE.png", help="Draw the ROC, precision-recall and reliability curves.")
    ] = None,
    trust_code: TrustCodeOption = False,
    overwrite: OverwriteOption = False,
) -> None:
    """Score Stage 1 on any corpus, one of labels alone too: findings, sides, boxes and changes."""
    import json

    from recap.core.files import require_file_name
    from recap.core.outputs import Output
    from recap.core.settings.loading import at_operating_point
    from recap.core.studies.store import cache_folder, load_corpus
    from recap.experiments.runs.saved_stage1 import SavedStage1

    if split not in _SPLITS:
        raise unknown_name("split", split, _SPLITS)
    saved = SavedStage1.find(model)
    settings = at_operating_point(saved.settings, operating_point)
    subject = f"evaluation of {saved.folder.resolve()} on {split} of {corpus.resolve()}"
    table = Output(out, f"probabilities in the {subject}", overwrite) if out else None
    plot = plot or (out and out.with_name(f"{out.name.removesuffix('.csv')}.png"))
    picture = Output(plot, f"plot of the {subject}", overwrite) if plot else None
    for output in filter(None, (table, picture)):
        require_file_name(output.path)
        output.check()
    loaded = load_corpus(corpus)

    from recap.experiments.runs.stage1_evaluation import predict, probabilities_csv, studies_to_evaluate
    from recap.metrics.classification.summary import describe_evaluation
    from stage1.evaluation import evaluate_predictions
    from stage1.label_heads import gold_labels

    cache = cache_folder(corpus)
    studies, warnings = studies_to_evaluate(saved, loaded, split, cache)
    predictions = predict(saved, settings, loaded, studies, cache, trust_code=trust_code)
    scores = evaluate_predictions(predictions, loaded, studies)
    if table:
        table.write_text(probabilities_csv(predictions, studies))
    if picture:
        from recap.metrics.classification.plots import plot_evaluation

        gold = gold_labels(loaded, studies, predictions.findings)
        picture.write_bytes(plot_evaluation(scores, predictions.probabilities, gold, title=" ".join(warnings)))
    point, not_assessed = settings.generation.operating_point, predictions.not_assessed
    if as_json:
        about = {"split": split, "operating_point": point, "not_assessed": not_assessed, "warnings": warnings}
        print(json.dumps(scores.as_dict() | about | {"synthetic": loaded.provenance.synthetic}, indent=1))
        return
    print(*warnings, describe_evaluation(scores), sep="\n")
    print(f"Operating point: {point}. Not assessed: {', '.join(not_assessed) or 'none'}.")
    if loaded.provenance.synthetic:
        print("The corpus is synthetic.")
