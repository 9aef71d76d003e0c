"""Scores as text for a terminal."""

from collections.abc import Mapping
from typing import Any

from recap.metrics.ratios import RATES
from recap.metrics.signature import parse_signature

_WORDING = {
    **{f"bleu_{order}": f"BLEU-{order}" for order in range(1, 5)},
    "meteor": "METEOR",
    "rouge_l": "ROUGE-L",
    "cider": "CIDEr",
}
_CONTENT = {
    "tem_f1": ("TEM F1", "follow-ups that use a temporal word"),
    "direction_accuracy": ("Direction of change", "follow-ups where both reports say how a finding changed"),
    "side_accuracy": ("Side", "shared findings that the reference gives a side"),
    "severity_accuracy": ("Severity", "shared findings that the reference gives a severity"),
    "false_prior_rate": ("False priors", "known first visits"),
    "reference_prior_rate": ("  in the references", "known first visits"),
    "repetition_rate": ("Repetition", "drafts"),
}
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

    lines += ["", *(line(name, key, scores.get(f"{key}_unavailable", "")) for key, name in _WORDING.items())]
    if scores["ce_micro_f1"] is None:
        lines += ["", line("Clinical", "ce_micro_f1", "the labeller reads English only, and no reference is.")]
    else:
        ceiling = scores.get("ceiling")
        lines += ["", f"{'Clinical':<{_NAME_WIDTH}}precision  recall  F1"]
        for prefix, count in (("ce", len(scores["per_finding"])), ("ce5", 5)):
            for average in ("macro", "micro", "example"):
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
    lines += ["", *(line(name, key, f"no {needs}") for key, (name, needs) in _CONTENT.items())]
    return "\n".join([*lines, "", f"Signature: {scores['signature']}"])
