"""Plots of training curves, per-finding F1 and ablations."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure as Plot
from matplotlib.ticker import MaxNLocator

from recap.experiments.runs.folder import RunFolder
from recap.experiments.tables import columns
from recap.experiments.tables.results import Results, Subset
from recap.experiments.tables.table import marked

_VISITS: dict[Subset, str] = {"first_visits": "First visits", "follow_ups": "Follow-ups"}
_VALIDATED = {"macro_f1": "macro F1", "bleu_4": "BLEU-4", "loss": "loss"}


def write_plots(folder: Path, results: Results, runs: Mapping[str, RunFolder]) -> list[str]:
    """`runs` are those whose curves to draw, by name. Returns the names of the files."""
    with rc_context({"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}):
        plots = {"training.png": _curves(runs), "findings.png": _findings(results)}
        if any(row.role == "ablation" and not row.published for row in results.rows):
            plots["ablations.png"] = _ablations(results)
        for name, plot in plots.items():
            plot.suptitle(marked(plot.get_suptitle(), results.marks))
            plot.savefig(folder / name, dpi=120, metadata={"Software": None})
    return list(plots)


def _curves(runs: Mapping[str, RunFolder]) -> Plot:
    plot = Plot(figsize=(9, 6), layout="constrained")
    for stage, (training, validation) in enumerate(plot.subplots(2, 2), 1):
        # Ablations borrow Stage 1, or have none.
        for name, run in list(runs.items())[: 1 if stage == 1 else None]:
            record = run.record(f"stage{stage}")
            history = record.results["history"] if record else []
            losses = [sum(epoch["train"].values()) for epoch in history]
            training.plot([epoch["epoch"] for epoch in history], losses, marker=".", label=name)
            if validated := [epoch for epoch in history if "val" in epoch]:
                key = next(key for key in _VALIDATED if key in validated[0]["val"])
                scores = [epoch["val"][key] for epoch in validated]
                validation.plot([epoch["epoch"] for epoch in validated], scores, marker="o")
                validation.set_title(f"Stage {stage}: validation {_VALIDATED[key]}")
        training.set_title(f"Stage {stage}: training loss")
        training.legend(frameon=False)
        for axes in (training, validation):
            axes.set_xlabel("Epoch")
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    plot.suptitle("Training, at the first seed")
    return plot


def _findings(results: Results) -> Plot:
    rows = [row for row in results.rows if row.role != "ablation" and not row.published]
    plot = Plot(figsize=(9, 1.5 + 0.45 * len(results.support)), layout="constrained")
    axes, places = plot.subplots(), np.arange(len(results.support))
    for index, row in enumerate(rows):
        scores = [row.figures["all"][f"{finding}.f1"].value for finding in results.support]
        offset, marker = 0.7 * (index + 0.5) / len(rows) - 0.35, "x" if row.role == "control" else "o"
        axes.plot(scores, places + offset, marker, clip_on=False)
    plot.legend(axes.lines, [row.name for row in rows], loc="outside right center", frameon=False)
    for place in places[::2]:
        axes.axhspan(place - 0.5, place + 0.5, color="0.95", zorder=0)
    axes.set_yticks(places, [f"{finding} ({support:,})" for finding, support in results.support.items()])
    axes.set(xlim=(0, 1), ylim=(len(places) - 0.5, -0.5), xlabel="F1", ylabel="Finding (support)")
    plot.suptitle("F1 of each finding in the drafts")
    return plot


def _ablations(results: Results) -> Plot:
    rows = [row for row in results.rows if row.role == "ablation" and not row.published]
    plot = Plot(figsize=(11, 5.5), layout="constrained")
    tested = columns.shown_in("paired")
    grid, handles = plot.subplots(2, (len(tested) + 1) // 2, sharey=True), {}
    for axes, (key, title) in zip(grid.flat, tested.items(), strict=False):
        axes.axvline(0, color="0.6", linewidth=1)
        for index, (subset, label) in enumerate(_VISITS.items()):
            for place, row in enumerate(rows):
                if (figure := row.differences.get(subset, {}).get(key)) is not None:
                    height = place + 0.3 * index - 0.15
                    axes.hlines(height, figure.low, figure.high, color=f"C{index}")
                    (handles[label],) = axes.plot(figure.value, height, "o", color=f"C{index}")
        axes.set(title=title, ylim=(len(rows) - 0.5, -0.5))
        axes.set_yticks(range(len(rows)), [row.name for row in rows])
        axes.xaxis.set_major_locator(MaxNLocator(4))
    plot.legend(handles.values(), handles, loc="outside lower center", ncols=2, frameon=False)
    plot.suptitle(f"Each ablation minus {results.against}, with 95% intervals")
    return plot
