"""A classifier's ROC, precision-recall and reliability curves, in one picture."""

import io

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from sklearn.metrics import precision_recall_curve, roc_curve

from recap.metrics.classification.evaluation import Evaluation

_COLOURS = 10
_DASHES = ("-", "--", ":", "-.")
_FEWEST_IN_A_BIN = 10  # Fewer studies give a share that is mostly noise.


def plot_evaluation(evaluation: Evaluation, probabilities: np.ndarray, gold: np.ndarray, *, title: str = "") -> bytes:
    """A PNG of the findings that have an AUROC. The arrays are those that `evaluate` was given."""
    probabilities, gold = np.asarray(probabilities, dtype=float), np.asarray(gold, dtype=float)
    with rc_context({"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}):
        plot = Figure(figsize=(12, 5.5), layout="constrained")
        roc, precision_recall, reliability = plot.subplots(1, 3)
        lines = {}
        for index, (name, scores) in enumerate(evaluation.findings.items()):
            if (auroc := scores.figures.get("auroc")) is None:
                continue
            known = ~np.isnan(gold[:, index])
            column = gold[known, index], probabilities[known, index]
            style = {"color": f"C{index % _COLOURS}", "linestyle": _DASHES[index // _COLOURS % len(_DASHES)]}
            label = f"{name}: AUROC {auroc.value:.2f}, {scores.positives:,} positive"
            (lines[label],) = roc.plot(*roc_curve(*column)[:2], **style)
            precision, recall, _ = precision_recall_curve(*column)
            precision_recall.step(recall, precision, where="post", **style)
            bins = [each for each in scores.reliability if each.studies >= _FEWEST_IN_A_BIN]
            reliability.plot(
                [each.probability for each in bins], [each.observed.value for each in bins], marker=".", **style
            )
        roc.set(title="ROC", xlabel="False positive rate", ylabel="Recall")
        precision_recall.set(title="Precision and recall", xlabel="Recall", ylabel="Precision")
        reliability.set(
            title=f"Reliability, in bins of {_FEWEST_IN_A_BIN} studies or more",
            xlabel="Mean probability",
            ylabel="Share positive",
        )
        for axes in (roc, reliability):
            axes.axline((0, 0), slope=1, color="0.7", linewidth=1, zorder=0)
        for axes in plot.axes:
            axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
        if lines:
            plot.legend(lines.values(), lines, loc="outside lower center", ncols=3, frameon=False, fontsize="small")
        plot.suptitle(title)
        picture = io.BytesIO()
        plot.savefig(picture, format="png", dpi=120, metadata={"Software": None})
    return picture.getvalue()
