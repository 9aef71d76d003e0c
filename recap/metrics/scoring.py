"""`score`: runs every metric on drafts and their references, and signs the result."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, get_args

import numpy as np

from recap.core.errors import unknown_name
from recap.core.files import digest
from recap.core.studies.corpus import Corpus
from recap.core.studies.observations import FINDINGS
from recap.metrics.added import AddedMetric
from recap.metrics.base import ScoringInput
from recap.metrics.bootstrap import bootstrap_reports, intervals
from recap.metrics.clinical import read_labels, readable_text
from recap.metrics.nlg.meteor import MeteorUnavailable, meteor_counts
from recap.metrics.pairs import DraftPair, pair_with_references
from recap.metrics.predictions import Prediction
from recap.metrics.protocols import Uncertain, find_protocol
from recap.metrics.registry import METRICS, ClinicalEfficacy
from recap.metrics.signature import format_signature
from recap.metrics.statistics import Statistics
from recap.metrics.summary import describe
from recap.reports.labellers import Labeller, load_labeller
from recap.reports.labellers.rules import RuleLabeller

# Goes up whenever the same drafts would get another figure.
SCORER_VERSION = 2


@dataclass(frozen=True)
class Scores:
    """The figures of some statistics, whether fresh, loaded or a subset."""

    statistics: Statistics
    resamples: int = 0  # For intervals.

    @property
    def signature(self) -> str:
        return self.statistics.signature

    def as_dict(self) -> dict[str, Any]:
        """The content of metrics.json. An undefined figure is None."""
        statistics = self.statistics
        content: dict[str, Any] = {**statistics.scores(), **statistics.counts()}
        content["meteor_unavailable"] = statistics.meteor_unavailable
        content["cider_unavailable"] = statistics.cider_unavailable
        content["per_finding"] = statistics.per_finding()
        if (ceiling := statistics.ceiling()) is not None:
            content["ceiling"] = {
                key: value for key, value in ceiling.scores().items() if key in ClinicalEfficacy.scores
            }
        if statistics.added:
            content["added_metrics"] = dict(statistics.added)
        if self.resamples:
            found = intervals(bootstrap_reports([statistics], resamples=self.resamples))
            content["resamples"] = self.resamples
            content["intervals"] = {name: [interval.low, interval.high] for name, interval in found.items()}
        return content | {"signature": self.signature}

    def as_text(self) -> str:
        return describe(self.as_dict())


def score(
    predictions: Sequence[Prediction],
    *,
    corpus: Corpus | None = None,
    protocol: str = "full",
    labeller: str | Labeller = "rules",
    uncertain: Uncertain | None = None,
    added: Sequence[AddedMetric] = (),
    meteor: bool = True,
    resamples: int = 0,
    partial: bool = False,
    indication: bool = False,
    source: str = "Predictions",
) -> Scores:
    """With a corpus, references, their labels, patients and follow-ups come from it. `predictions` must agree.

    `uncertain` overrides the protocol's policy. `partial` admits part of a split. `source` names the file in messages.
    `indication` says that the system read the indication, which tells of the findings, so it is part of the signature.
    """
    rules = find_protocol(protocol, corpus)
    policy = uncertain or rules.uncertain
    if policy not in get_args(Uncertain):
        raise unknown_name("uncertain policy", policy, get_args(Uncertain))
    pairs = pair_with_references(predictions, corpus, partial=partial, source=source)
    references = rules.prepare_references([pair.reference for pair in pairs], corpus)
    reader = load_labeller(labeller) if isinstance(labeller, str) else labeller
    findings = FINDINGS if corpus is None else corpus.provenance.findings
    readable, clean = cache(readable_text), cache(rules.clean)
    raw_drafts, raw_references = [readable(pair.draft) for pair in pairs], [readable(pair.reference) for pair in pairs]
    draft_labels, relabelled = read_labels(reader.label, raw_drafts), read_labels(reader.label, raw_references)
    studies = ScoringInput(
        hypotheses=[clean(pair.draft) for pair in pairs],
        references=references,
        raw_hypotheses=raw_drafts,
        raw_references=raw_references,
        hypothesis_labels=draft_labels,
        reference_labels=[pair.labels or labels for pair, labels in zip(pairs, relabelled, strict=True)],
        relabelled_references=relabelled,
        findings=findings,
        uncertain=policy,
        meteor=meteor_counts if meteor else _no_meteor,
    )
    arrays = {
        "patient": _numbered([pair.patient_id for pair in pairs]),
        "draft": _numbered(studies.hypotheses),
        "visit": np.array([[pair.follow_up == status for status in (False, True)] for pair in pairs], dtype=int),
    }
    meteor_unavailable = None
    for metric in METRICS:
        try:
            arrays |= metric.extract(studies)
        except MeteorUnavailable as reason:
            meteor_unavailable = str(reason)

    ids = tuple(pair.id for pair in pairs)
    fields = {
        "protocol": rules.name,
        "text": rules.describe(),
        **_origin(pairs, corpus),
        **({"indication": "read"} if indication else {}),
        "draft_labeller": reader.name,
        "reference_labeller": reader.name if corpus is None else corpus.provenance.labels,
        "attribute_labeller": RuleLabeller.name,
        "findings": str(len(FINDINGS)) if set(findings) == set(FINDINGS) else ",".join(findings),
        "uncertain": policy,
        "references": digest([ids, references]),
        "annotations": digest([studies.reference_labels, arrays["visit"].tolist(), arrays["patient"].tolist()]),
        "scorer": str(SCORER_VERSION),
    }
    statistics = Statistics(format_signature(fields), ids, tuple(findings), arrays, meteor_unavailable)
    return Scores(statistics.with_added(added, pairs), resamples)


def _no_meteor(hypotheses: Sequence[str], references: Sequence[str]) -> np.ndarray:
    raise MeteorUnavailable("it was not asked for.")


def _numbered(values: Sequence[str]) -> np.ndarray:
    numbers: dict[str, int] = {}
    return np.array([[numbers.setdefault(value, len(numbers))] for value in values])


def _origin(pairs: Sequence[DraftPair], corpus: Corpus | None) -> dict[str, str]:
    """The signature's account of the studies. The format of real data is left out, since it changes no score."""
    if corpus is None:
        unknown = dict.fromkeys(("data", "split", "studies", "sections", "unit"), "unknown")
        return unknown | {"studies": str(len(pairs)), "priors": "unknown" if pairs[0].follow_up is None else "column"}
    provenance, split = corpus.provenance, corpus.by_id[pairs[0].id].split
    whole = len(corpus.split(split))
    return {
        "data": f"synthetic,{provenance.format}" if provenance.synthetic else "corpus",
        "split": split,
        "studies": str(whole) if len(pairs) == whole else f"partial,{len(pairs)}/{whole}",
        "sections": provenance.sections,
        "unit": provenance.unit,
        "priors": provenance.priors,
    }
