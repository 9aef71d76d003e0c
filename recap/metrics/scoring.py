"""Scores drafts against references."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, get_args

import numpy as np

from recap.core.errors import unknown_name
from recap.core.files import digest
from recap.core.studies.corpus import Corpus
from recap.core.studies.observations import FINDINGS, Labels
from recap.metrics import clinical, text
from recap.metrics.bootstrap import intervals
from recap.metrics.cases import DraftPair, match_cases
from recap.metrics.cider import cider
from recap.metrics.figures import counts_of, is_clinical, whole_figures
from recap.metrics.meteor import MeteorUnavailable, meteor_counts
from recap.metrics.predictions import Prediction
from recap.metrics.protocols import Uncertain, find_protocol
from recap.metrics.ratios import defined, rates_by_name
from recap.metrics.signature import format_signature
from recap.metrics.statistics import Statistics
from recap.metrics.summary import describe
from recap.reports.labellers import Labeller, load_labeller
from recap.reports.labellers.comparisons import makes_comparison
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
        drafted, expected = (statistics.arrays[side].astype(bool) for side in ("drafted", "expected"))
        content: dict[str, Any] = {name: defined(value) for name, value in whole_figures(statistics).items()}
        content |= counts_of(statistics)
        content["meteor_unavailable"] = statistics.meteor_unavailable
        content["cider_unavailable"] = statistics.cider_unavailable
        content["per_finding"] = rates_by_name(statistics.findings, drafted, expected)
        if (ceiling := statistics.ceiling()) is not None:
            figures = whole_figures(ceiling)
            content["ceiling"] = {name: defined(value) for name, value in figures.items() if is_clinical(name)}
        if self.resamples:
            found = intervals([statistics], resamples=self.resamples)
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
    meteor: bool = True,
    resamples: int = 0,
    partial: bool = False,
    source: str = "Predictions",
) -> Scores:
    """With a corpus, references, their labels, patients and follow-ups come from it. `predictions` must agree.

    `uncertain` overrides the protocol's policy. `partial` admits part of a split. `source` names the file in messages.
    """
    rules = find_protocol(protocol, corpus)
    policy = uncertain or rules.uncertain
    if policy not in get_args(Uncertain):
        raise unknown_name("uncertain policy", policy, get_args(Uncertain))
    cases = match_cases(predictions, corpus, partial=partial, source=source)
    references = rules.prepare_references([case.reference for case in cases], corpus)
    drafts = list(map(cache(rules.clean), (case.draft for case in cases)))
    readable = cache(clinical.readable_text)
    as_read = [replace(case, draft=readable(case.draft), reference=readable(case.reference)) for case in cases]
    arrays = _wording(drafts, references) | _content(as_read)

    reader = load_labeller(labeller) if isinstance(labeller, str) else labeller
    findings = FINDINGS if corpus is None else corpus.provenance.findings
    labels, of_findings = _findings(as_read, reader, findings, policy)
    arrays |= of_findings

    meteor_unavailable = None if meteor else "it was not asked for."
    if meteor:
        try:
            arrays["meteor"] = meteor_counts(drafts, references)
        except MeteorUnavailable as reason:
            meteor_unavailable = str(reason)

    ids = tuple(case.id for case in cases)
    fields = {
        "protocol": rules.name,
        "text": rules.describe(),
        **_origin(cases, corpus),
        "draft_labeller": reader.name,
        "reference_labeller": reader.name if corpus is None else corpus.provenance.labels,
        "attribute_labeller": RuleLabeller.name,
        "findings": str(len(FINDINGS)) if set(findings) == set(FINDINGS) else ",".join(findings),
        "uncertain": policy,
        "references": digest([ids, references]),
        "annotations": digest([labels, arrays["visit"].tolist(), arrays["patient"].tolist()]),
        "scorer": str(SCORER_VERSION),
    }
    return Scores(Statistics(format_signature(fields), ids, tuple(findings), arrays, meteor_unavailable), resamples)


def _each(measure: Callable[..., object], *texts: Sequence[str]) -> np.ndarray:
    """[studies, columns]. Reports repeat a great deal, so each distinct input is measured once."""
    return np.array(list(map(cache(measure), *texts)), dtype=float).reshape(len(texts[0]), -1)


def _numbered(values: Sequence[str]) -> np.ndarray:
    numbers: dict[str, int] = {}
    return np.array([[numbers.setdefault(value, len(numbers))] for value in values])


def _wording(drafts: Sequence[str], references: Sequence[str]) -> dict[str, np.ndarray]:
    arrays = {
        "draft": _numbered(drafts),
        "bleu": _each(text.bleu_counts, drafts, references),
        "rouge_l": _each(text.rouge_l, drafts, references),
        "temporal": _each(text.temporal_counts, drafts, references),
        "repeats": _each(text.repeats_itself, drafts),
    }
    return arrays if (ciders := cider(drafts, references)) is None else arrays | {"cider": ciders[:, None]}


def _findings(
    cases: Sequence[DraftPair], reader: Labeller, findings: Sequence[str], policy: Uncertain
) -> tuple[list[Labels], dict[str, np.ndarray]]:
    """The references' labels, and the arrays. Labellers read the text as it was written, with its punctuation."""
    drafted = clinical.read_labels(reader, [case.draft for case in cases])
    ceiling = clinical.read_labels(reader, [case.reference for case in cases])
    expected = [case.labels or read for case, read in zip(cases, ceiling, strict=True)]
    unread = np.array(
        [
            [not case.draft, not case.reference and labels == clinical.UNLABELLED]
            for case, labels in zip(cases, expected, strict=True)
        ],
        dtype=int,
    )
    sides = {"drafted": drafted, "expected": expected, "ceiling": ceiling}
    # Against a reference without labels, a draft's findings are neither right nor wrong.
    arrays = {name: clinical.positives(rows, findings, policy) * (1 - unread[:, 1:]) for name, rows in sides.items()}
    return expected, arrays | {"unread": unread}


def _content(cases: Sequence[DraftPair]) -> dict[str, np.ndarray]:
    drafts, references = [case.draft for case in cases], [case.reference for case in cases]
    return {
        "patient": _numbered([case.patient_id for case in cases]),
        "visit": np.array([[case.follow_up == status for status in (False, True)] for case in cases], dtype=int),
        "attributes": _each(clinical.attribute_counts, drafts, references),
        "direction": _each(clinical.direction_counts, drafts, references),
        "compares": np.hstack([_each(makes_comparison, drafts), _each(makes_comparison, references)]),
    }


def _origin(cases: Sequence[DraftPair], corpus: Corpus | None) -> dict[str, str]:
    """The signature's account of the studies. The format of real data is left out, since it changes no score."""
    if corpus is None:
        unknown = dict.fromkeys(("data", "split", "studies", "sections", "unit"), "unknown")
        return unknown | {"studies": str(len(cases)), "priors": "unknown" if cases[0].follow_up is None else "column"}
    provenance, split = corpus.provenance, corpus.by_id[cases[0].id].split
    whole = len(corpus.split(split))
    return {
        "data": f"synthetic,{provenance.format}" if provenance.synthetic else "corpus",
        "split": split,
        "studies": str(whole) if len(cases) == whole else f"partial,{len(cases)}/{whole}",
        "sections": provenance.sections,
        "unit": provenance.unit,
        "priors": provenance.priors,
    }
