"""Scores as text for a terminal."""

from collections.abc import Mapping
from typing import Any

from recap.metrics.added import title_of
from recap.metrics.ratios import RATES
from recap.metrics.registry import AVERAGES, NLG_METRICS, displays
from recap.metrics.signature import parse_signature

_NAME_WIDTH = 28


def describe_overlap(studies: int) -> str:
    return f"NOT A CLEAN TEST: the patients of {studies:,} test studies were in training."


def describe(scores: Mapping[str, Any]) -> str:
    """`scores` is `Scores.as_dict()`."""
    fields = parse_signature(scores["signature"])
    bounds = scores.get("intervals", {})

    def interval(key: str) -> str:
        return "  [{:.3f}, {:.3f}]".format(*bounds[key]) if key in bounds else ""

    def line(name: str, key: str, reason: str) -> str:
        value = f"not available: {reason}" if scores[key] is None else f"{scores[key]:.3f}{interval(key)}"
        return f"{name:<{_NAME_WIDTH}}{value}"

    def row(name: str, values: list[float], tail: str) -> str:
        return f"{name:<{_NAME_WIDTH}}{values[0]:.3f}      {values[1]:.3f}   {values[2]:.3f}{tail}"

    split = "" if fields["split"] == "unknown" else f", split {fields['split']}"
    lines = [
        f"Studies: {scores['studies']:,}{split}, protocol {fields['protocol']}. "
        f"Distinct drafts: {scores['distinct_reports']:,}. Empty drafts: {scores['empty_drafts']:,}."
    ]
    if seen := scores.get("seen_in_training"):
        lines.insert(0, describe_overlap(seen))
    if unread := scores.get("unread_drafts"):
        lines.append(f"Drafts that state no finding, since they have no words or are not in English: {unread:,}.")
    if unread := scores.get("unread_references"):
        lines.append(f"Studies left out of the clinical scores, since their reference cannot be read: {unread:,}.")
    if "synthetic" in fields["data"]:
        lines.append("Synthetic data: these figures say nothing of real patients.")
    if bounds:
        unit = "studies, each taken as a patient" if scores["patients"] == scores["studies"] else "patients"
        lines.append(f"In brackets: 95% intervals from {scores['resamples']:,} resamples of {unit}.")
    if not scores["studies"]:
        return "\n".join([*lines, "", f"Signature: {scores['signature']}"])

    titled = {
        key: line(display.title, key, scores.get(f"{key}_unavailable", display.undefined))
        for key, display in displays().items()
        if display.title and key in scores
    }
    lines += ["", *(titled.pop(key) for metric in NLG_METRICS for key in metric.scores)]
    for key, definition in scores.get("added_metrics", {}).items():
        lines.append(f"{line(f'{title_of(key)} ', key, '')}  ({definition})")
    if scores["ce_micro_f1"] is None:
        lines += ["", line("Clinical", "ce_micro_f1", "the labeller reads English only, and no reference is.")]
    else:
        ceiling = scores.get("ceiling")
        lines += ["", f"{'Clinical':<{_NAME_WIDTH}}precision  recall  F1"]
        for prefix, count in (("ce", len(scores["per_finding"])), ("ce5", 5)):
            for average in AVERAGES:
                if scores[key := f"{prefix}_{average}_f1"] is not None:
                    values = [scores[f"{prefix}_{average}_{rate}"] for rate in RATES]
                    tail = interval(key) + (f"  ceiling {ceiling[key]:.3f}" if ceiling else "")
                    lines.append(row(f"{average}, {count} findings", values, tail))
        if ceiling:
            lines.append(
                f"The ceiling is the F1 of the references themselves: {fields['draft_labeller']} reads them as drafts, "
                f"against the labels of {fields['reference_labeller']}."
            )
        lines += ["", f"{'Finding':<{_NAME_WIDTH}}precision  recall  F1     support"]
        for finding, figures in scores["per_finding"].items():
            lines.append(row(finding, [figures[rate] for rate in RATES], f"  {figures['support']:>7,}"))
    return "\n".join([*lines, "", *titled.values(), "", f"Signature: {scores['signature']}"])
