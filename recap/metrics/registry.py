"""The report metrics. To add one, subclass `Metric` (`RougeL` is the shortest) and list it in `METRICS`.

That list feeds metrics.json, the terminal, the bootstrap's intervals and paired tests, and the tables. Statistics that
were saved before a metric was added give it as not available.
"""

# ruff: noqa: RUF012 - Metric declares `widths` and `scores` as class variables.

import numpy as np

from recap.core.studies.observations import NO_FINDING
from recap.metrics import clinical
from recap.metrics.base import Arrays, Display, Metric, Samples, ScoringInput, per_study
from recap.metrics.nlg import cider, meteor, text
from recap.metrics.ratios import RATES, rates, share
from recap.reports.labellers.comparisons import makes_comparison

# Those of the CheXpert competition, which many papers report alone.
FIVE_FINDINGS = ("Cardiomegaly", "Edema", "Consolidation", "Atelectasis", "Pleural Effusion")
AVERAGES = ("macro", "micro", "example")

_MAIN, _PAIRED, _UNMEASURED, _DETAILS = ("main",), ("paired",), ("unmeasured",), ("details",)
_NONE_GIVEN = "no shared findings that the reference gives a {}"


class Bleu(Metric):
    """Corpus BLEU-1 to 4 (Papineni et al., 2002)."""

    widths = {"bleu": 10}
    scores = {f"bleu_{n}": Display(f"BLEU-{n}", f"B-{n}", _MAIN + _PAIRED if n == 4 else _MAIN) for n in range(1, 5)}

    def extract(self, studies: ScoringInput) -> Arrays:
        return {"bleu": per_study(text.bleu_counts, studies.hypotheses, studies.references)}

    def compute(self, samples: Samples) -> Arrays:
        return dict(zip(self.scores, text.bleu_of_totals(samples.total(samples.arrays["bleu"])).T, strict=True))


class Meteor(Metric):
    """METEOR 1.5 (Denkowski and Lavie, 2014)."""

    widths = {"meteor": meteor.COUNTS}
    scores = {"meteor": Display("METEOR", "MTR", _MAIN)}

    def extract(self, studies: ScoringInput) -> Arrays:
        return {"meteor": studies.meteor(studies.hypotheses, studies.references)}

    def compute(self, samples: Samples) -> Arrays:
        return {"meteor": meteor.meteor_of_totals(samples.total(samples.arrays["meteor"]))}


class RougeL(Metric):
    """ROUGE-L (Lin, 2004), averaged over studies."""

    widths = {"rouge_l": 1}
    scores = {"rouge_l": Display("ROUGE-L", "R-L", _MAIN + _PAIRED)}

    def extract(self, studies: ScoringInput) -> Arrays:
        return {"rouge_l": per_study(text.rouge_l, studies.hypotheses, studies.references)}

    def compute(self, samples: Samples) -> Arrays:
        return {"rouge_l": samples.mean(samples.arrays["rouge_l"])[:, 0]}


class Cider(Metric):
    """CIDEr-D (Vedantam et al., 2015). A subset or resample keeps the n-gram weights of the whole set."""

    widths = {"cider": 1}
    scores = {"cider": Display("CIDEr", "CIDEr", _MAIN)}

    def extract(self, studies: ScoringInput) -> Arrays:
        values = cider.cider(studies.hypotheses, studies.references)
        return {} if values is None else {"cider": values[:, None]}

    def compute(self, samples: Samples) -> Arrays:
        return {"cider": samples.mean(samples.arrays["cider"])[:, 0]}


def _unread(studies: ScoringInput) -> np.ndarray:
    """[studies, 2]: whether the labeller cannot read the draft; whether the reference has no labels for that reason."""
    texts = zip(studies.raw_hypotheses, studies.raw_references, studies.reference_labels, strict=True)
    return np.array(
        [[not draft, not reference and labels == clinical.UNLABELLED] for draft, reference, labels in texts], int
    )


class ClinicalEfficacy(Metric):
    """Precision, recall and F1 of the findings (CE), over all of them (`ce`) and over CheXpert's five (`ce5`)."""

    # `drafted`, `expected` and `ceiling` have a column for each of the corpus's findings, which `Statistics` checks.
    widths = {"unread": 2}
    scores = {f"{ce}_{average}_{rate}": Display() for ce in ("ce", "ce5") for average in AVERAGES for rate in RATES} | {
        "ce_macro_precision": Display(column="P", tables=_MAIN),
        "ce_macro_recall": Display(column="R", tables=_MAIN),
        "ce_macro_f1": Display(column="F1", tables=_MAIN + _PAIRED),
        "ce_micro_f1": Display(column="Micro F1"),
        "ce_example_precision": Display(column="P"),
        "ce_example_recall": Display(column="R"),
        "ce_example_f1": Display(column="F1"),
    }

    def extract(self, studies: ScoringInput) -> Arrays:
        unread = _unread(studies)
        sides = {
            "drafted": studies.hypothesis_labels,
            "expected": studies.reference_labels,
            "ceiling": studies.relabelled_references,
        }
        # Against a reference without labels, a draft's findings are neither right nor wrong.
        return {
            name: clinical.positives(labels, studies.findings, studies.uncertain) * (1 - unread[:, 1:])
            for name, labels in sides.items()
        } | {"unread": unread}

    def compute(self, samples: Samples) -> Arrays:
        labelled = 1 - samples.arrays["unread"][:, 1:]
        scores: dict[str, np.ndarray] = {}
        for prefix, findings in (("ce", samples.findings), ("ce5", FIVE_FINDINGS)):
            table = np.full((len(AVERAGES), len(samples.weights), len(RATES)), np.nan)
            if set(findings) <= set(samples.findings):
                columns = [samples.findings.index(finding) for finding in findings]
                drafted, expected = (samples.arrays[side][:, columns] for side in ("drafted", "expected"))
                counts = (drafted * expected, drafted, expected)
                totals = [samples.total(count) for count in counts]
                table[0] = rates(*totals).mean(axis=1)
                table[1] = rates(*(count.sum(axis=1) for count in totals))
                table[2] = samples.mean(rates(*(count.sum(axis=1) for count in counts)), labelled)
                table[:, samples.total(labelled)[:, 0] == 0] = np.nan
            for average, values in zip(AVERAGES, table, strict=True):
                scores |= {f"{prefix}_{average}_{rate}": value for rate, value in zip(RATES, values.T, strict=True)}
        return scores


class TemporalEntityMatching(Metric):
    """TEM (Bannur et al., 2023): the temporal words that a follow-up's two reports share."""

    widths = {"temporal": 3}
    scores = {
        "tem_precision": Display(),
        "tem_recall": Display(),
        "tem_f1": Display("TEM F1", "TEM", _PAIRED, "no follow-ups that use a temporal word"),
    }

    def extract(self, studies: ScoringInput) -> Arrays:
        return {"temporal": per_study(text.temporal_counts, studies.hypotheses, studies.references)}

    def compute(self, samples: Samples) -> Arrays:
        matched, drafted, expected = samples.total(samples.arrays["temporal"] * samples.follow_ups).T
        values = np.where(drafted + expected > 0, rates(matched, drafted, expected).T, np.nan)
        return dict(zip(self.scores, values, strict=True))


class AttributeAccuracy(Metric):
    """Whether a finding that both reports have is given the same side, severity and direction of change."""

    widths = {"attributes": 4, "direction": 2}
    scores = {
        "side_accuracy": Display("Side", "Side", _PAIRED + _UNMEASURED + _DETAILS, _NONE_GIVEN.format("side")),
        "severity_accuracy": Display(
            "Severity", "Severity", _PAIRED + _UNMEASURED + _DETAILS, _NONE_GIVEN.format("severity")
        ),
        "direction_accuracy": Display(
            "Direction of change",
            "Direction",
            _PAIRED + _UNMEASURED,
            "no follow-ups where both reports say how a finding changed",
        ),
    }

    def extract(self, studies: ScoringInput) -> Arrays:
        return {
            "attributes": per_study(clinical.attribute_counts, studies.raw_hypotheses, studies.raw_references),
            "direction": per_study(clinical.direction_counts, studies.raw_hypotheses, studies.raw_references),
        }

    def compute(self, samples: Samples) -> Arrays:
        return {
            "side_accuracy": samples.accuracy(samples.arrays["attributes"][:, :2]),
            "severity_accuracy": samples.accuracy(samples.arrays["attributes"][:, 2:]),
            "direction_accuracy": samples.accuracy(samples.arrays["direction"] * samples.follow_ups),
        }


class Details(Metric):
    """How many details the drafts state, and how many of them are wrong: a draft can be right by saying little."""

    widths = {"attributes": 4, "coverage": 2, "nature": 3, "details": 3}
    scores = {
        "nature_accuracy": Display("Nature", "Nature", _DETAILS, _NONE_GIVEN.format("nature")),
        **{
            f"{kind}_coverage": Display(
                f"{kind.title()} stated", f"{kind.title()} stated", _DETAILS, _NONE_GIVEN.format(kind)
            )
            for kind in ("side", "severity", "nature")
        },
        "details_stated": Display("Details in a draft", "Details", _PAIRED + _UNMEASURED + _DETAILS, "no drafts"),
        "detail_contradiction_rate": Display(
            "  contradicted",
            "Contradicted",
            _PAIRED + _UNMEASURED + _DETAILS,
            "no finding has a detail of one kind in both reports",
        ),
        "detail_unconfirmed_rate": Display("  unconfirmed", "Unconfirmed", _DETAILS, "no draft states a detail"),
    }

    def extract(self, studies: ScoringInput) -> Arrays:
        """`attributes` is AttributeAccuracy's."""
        measures = {
            "coverage": clinical.coverage_counts,
            "nature": clinical.nature_counts,
            "details": clinical.detail_counts,
        }
        return {
            name: per_study(each, studies.raw_hypotheses, studies.raw_references) for name, each in measures.items()
        }

    def compute(self, samples: Samples) -> Arrays:
        _, sides, _, severities = samples.total(samples.arrays["attributes"]).T
        stated_sides, stated_severities = samples.total(samples.arrays["coverage"]).T
        right_natures, stated_natures, natures = samples.total(samples.arrays["nature"]).T
        confirmed, contradicted, stated = samples.total(samples.arrays["details"]).T
        ratios = {
            "nature_accuracy": (right_natures, natures),
            "side_coverage": (stated_sides, sides),
            "severity_coverage": (stated_severities, severities),
            "nature_coverage": (stated_natures, natures),
            "details_stated": (stated, samples.weights.sum(axis=1)),
            "detail_contradiction_rate": (contradicted, confirmed + contradicted),
            "detail_unconfirmed_rate": (stated - confirmed, stated),
        }
        return {key: share(part, whole, of_nothing=np.nan) for key, (part, whole) in ratios.items()}


class Hedging(Metric):
    """The precision of the findings that drafts affirm, and of those that they call uncertain."""

    widths = {"plain": 2, "hedged": 2}
    scores = {
        "plain_precision": Display("Precision when plain", "Plain P", _DETAILS, "no draft affirms a finding"),
        "hedged_precision": Display("Precision when hedged", "Hedged P", _DETAILS, "no draft hedges a finding"),
    }

    def extract(self, studies: ScoringInput) -> Arrays:
        findings = [finding for finding in studies.findings if finding != NO_FINDING]
        plain = clinical.positives(studies.hypothesis_labels, findings, "negative")
        hedged = clinical.positives(studies.hypothesis_labels, findings, "positive") - plain
        expected = clinical.positives(studies.reference_labels, findings, studies.uncertain)
        labelled = 1 - _unread(studies)[:, 1:]
        return {
            name: np.column_stack([(stated * expected).sum(axis=1), stated.sum(axis=1)]) * labelled
            for name, stated in (("plain", plain), ("hedged", hedged))
        }

    def compute(self, samples: Samples) -> Arrays:
        return {f"{name}_precision": samples.accuracy(samples.arrays[name]) for name in self.widths}


class FalsePriors(Metric):
    """Hallucinated priors: the share of first visits whose draft, or whose reference, makes a comparison."""

    widths = {"compares": 2}
    scores = {
        "false_prior_rate": Display("False priors", "False priors", _PAIRED + _UNMEASURED, "no known first visits"),
        "reference_prior_rate": Display("  in the references", undefined="no known first visits"),
    }

    def extract(self, studies: ScoringInput) -> Arrays:
        sides = (studies.raw_hypotheses, studies.raw_references)
        return {"compares": np.hstack([per_study(makes_comparison, reports) for reports in sides])}

    def compute(self, samples: Samples) -> Arrays:
        return dict(zip(self.scores, samples.mean(samples.arrays["compares"], samples.first_visits).T, strict=True))


class Repetition(Metric):
    """The share of drafts that repeat a sentence or loop on a phrase."""

    widths = {"repeats": 1}
    scores = {"repetition_rate": Display("Repetition", "Repetition", _UNMEASURED, "no drafts")}

    def extract(self, studies: ScoringInput) -> Arrays:
        return {"repeats": per_study(text.repeats_itself, studies.hypotheses)}

    def compute(self, samples: Samples) -> Arrays:
        return {"repetition_rate": samples.mean(samples.arrays["repeats"])[:, 0]}


NLG_METRICS = (Bleu(), Meteor(), RougeL(), Cider())
METRICS: list[Metric] = [
    *NLG_METRICS,
    ClinicalEfficacy(),
    TemporalEntityMatching(),
    AttributeAccuracy(),
    Details(),
    Hedging(),
    FalsePriors(),
    Repetition(),
]


def displays() -> dict[str, Display]:
    """Of every score, by its key in metrics.json."""
    return {key: display for metric in METRICS for key, display in metric.scores.items()}
