"""A classifier's figures as text for a terminal."""

from recap.metrics.bootstrap import Interval
from recap.metrics.classification.evaluation import FIGURES, MIN_POSITIVES, Evaluation
from recap.metrics.proportions import Proportion

_HEADINGS = ("AUROC", "average precision", "precision", "recall", "calibration error", "Brier")
_ACCURACIES = {"side_accuracy": "Side", "pointing_accuracy": "Hottest patch inside the box"}


def describe_evaluation(evaluation: Evaluation) -> str:
    rows = [["Finding", "positives", "negatives", *_HEADINGS]]
    for name, scores in evaluation.findings.items():
        figures = (_figure(scores.figures.get(key)) for key in FIGURES)
        rows.append([name, f"{scores.positives:,}", f"{scores.negatives:,}", *figures])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        f"Studies: {evaluation.studies:,}. Patients: {evaluation.patients:,}. "
        f"In brackets: 95% intervals from {evaluation.resamples:,} resamples of patients.",
        "",
        *("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows),
        "",
        f"Macro AUROC: {_macro(evaluation)}.",
    ]
    for key, each in evaluation.accuracies.items():
        lines.append(f"{_ACCURACIES[key]}: {_figure(each)}, right in {each.count:,} of {each.of:,}.")
    if (change := evaluation.change_auroc) is not None:
        lines.append(
            f"Change AUROC: {_figure(change.auroc)}, {change.appeared:,} appeared against {change.went:,} went."
        )
    return "\n".join(lines)


def _macro(evaluation: Evaluation) -> str:
    if evaluation.macro_auroc is None:
        return "not available: no finding has both positives and negatives"
    which = f"at least {MIN_POSITIVES} positives"
    if evaluation.macro_min_positives < MIN_POSITIVES:
        which = f"both positives and negatives, since none has {MIN_POSITIVES} positives"
    return f"{_figure(evaluation.macro_auroc)}, over the {len(evaluation.macro_findings)} findings with {which}"


def _figure(figure: Interval | Proportion | None) -> str:
    return "-" if figure is None else f"{figure.value:.3f} [{figure.low:.3f}, {figure.high:.3f}]"
