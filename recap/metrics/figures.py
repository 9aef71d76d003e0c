"""From per-study statistics to figures. Every figure is a function of sums, so many resamples cost one product."""

import numpy as np

from recap.metrics.meteor import meteor_of_totals
from recap.metrics.ratios import RATES, rates, share
from recap.metrics.statistics import Statistics
from recap.metrics.text import bleu_of_totals

# Those of the CheXpert competition, which many papers report alone.
FIVE_FINDINGS = ("Cardiomegaly", "Edema", "Consolidation", "Atelectasis", "Pleural Effusion")

_AVERAGES = ("macro", "micro", "example")


def weighted_figures(statistics: Statistics, weights: np.ndarray) -> dict[str, np.ndarray]:
    """Each figure, [samples], where `weights`, [samples, studies], counts a study's copies. NaN means undefined."""
    arrays = statistics.arrays
    first_visit, follow_up = np.split(arrays["visit"], 2, axis=1)

    def total(values: np.ndarray) -> np.ndarray:
        # Of one type and layout, so that saved statistics give the very same last digits.
        return weights @ np.ascontiguousarray(values, dtype=float)

    def mean(values: np.ndarray, among: np.ndarray | None = None) -> np.ndarray:
        counted = np.broadcast_to(1 if among is None else among, values.shape)
        return share(total(values * counted), total(counted), of_nothing=np.nan)

    def accuracy(counts: np.ndarray) -> np.ndarray:
        right, asked = total(counts).T
        return share(right, asked, of_nothing=np.nan)

    undefined = np.full(len(weights), np.nan)
    figures = {f"bleu_{order}": value for order, value in enumerate(bleu_of_totals(total(arrays["bleu"])).T, 1)}
    figures["meteor"] = undefined if statistics.meteor_unavailable else meteor_of_totals(total(arrays["meteor"]))
    figures["rouge_l"] = mean(arrays["rouge_l"])[:, 0]
    figures["cider"] = undefined if statistics.cider_unavailable else mean(arrays["cider"])[:, 0]

    labelled = 1 - statistics.unread[:, 1:]
    for prefix, findings in (("ce", statistics.findings), ("ce5", FIVE_FINDINGS)):
        table = np.full((len(_AVERAGES), len(weights), len(RATES)), np.nan)
        if set(findings) <= set(statistics.findings):
            columns = [statistics.findings.index(finding) for finding in findings]
            drafted, expected = arrays["drafted"][:, columns], arrays["expected"][:, columns]
            counts = (drafted * expected, drafted, expected)
            totals = [total(count) for count in counts]
            table[0] = rates(*totals).mean(axis=1)
            table[1] = rates(*(count.sum(axis=1) for count in totals))
            table[2] = mean(rates(*(count.sum(axis=1) for count in counts)), labelled)
            table[:, total(labelled)[:, 0] == 0] = np.nan
        for average, values in zip(_AVERAGES, table, strict=True):
            figures |= {f"{prefix}_{average}_{rate}": value for rate, value in zip(RATES, values.T, strict=True)}

    matched, drafted, expected = total(arrays["temporal"] * follow_up).T
    for rate, value in zip(RATES, rates(matched, drafted, expected).T, strict=True):
        figures[f"tem_{rate}"] = np.where(drafted + expected > 0, value, np.nan)

    figures["side_accuracy"] = accuracy(arrays["attributes"][:, :2])
    figures["severity_accuracy"] = accuracy(arrays["attributes"][:, 2:])
    figures["direction_accuracy"] = accuracy(arrays["direction"] * follow_up)
    figures["false_prior_rate"] = mean(arrays["compares"][:, :1], first_visit)[:, 0]
    figures["reference_prior_rate"] = mean(arrays["compares"][:, 1:], first_visit)[:, 0]
    figures["repetition_rate"] = mean(arrays["repeats"])[:, 0]
    return figures if len(statistics) else dict.fromkeys(figures, undefined)


def whole_figures(statistics: Statistics) -> dict[str, float]:
    """Each study counted once. NaN means undefined."""
    figures = weighted_figures(statistics, np.ones((1, len(statistics))))
    return {name: float(values[0]) for name, values in figures.items()}


def is_clinical(key: str) -> bool:
    return key.startswith(("ce_", "ce5_"))


def counts_of(statistics: Statistics) -> dict[str, int]:
    """What the figures rest on. Counts are not resampled: a resample repeats drafts by its nature."""
    arrays = statistics.arrays
    first_visits, follow_ups = arrays["visit"].T
    return {
        "distinct_reports": len(np.unique(arrays["draft"])),
        "empty_drafts": int((arrays["bleu"][:, 0] == 0).sum()),
        "unread_drafts": int(statistics.unread[:, 0].sum()),
        "unread_references": int(statistics.unread[:, 1].sum()),
        "studies": len(statistics),
        "patients": len(np.unique(arrays["patient"])),
        "first_visits": int(first_visits.sum()),
        "follow_ups": int(follow_ups.sum()),
        "side_support": int(arrays["attributes"][:, 1].sum()),
        "severity_support": int(arrays["attributes"][:, 3].sum()),
        "direction_support": int(arrays["direction"][:, 1] @ follow_ups),
    }
