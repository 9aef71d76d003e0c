"""What each part of the history gives a model's drafts of follow-ups, and whether swapping the studies reverses them.

python -m benchmarks.history MODEL CORPUS
"""

import argparse
import json
from pathlib import Path

import numpy as np

from recap.core.studies.observations import Progression, observations_of
from recap.core.studies.store import load_corpus
from recap.experiments.runs.generation import draft_cases
from recap.metrics.clinical import direction_counts, positives
from recap.metrics.ratios import rates
from recap.models.registry import load_model
from recap.reports.labellers.comparisons import makes_comparison, read_progressions
from recap.reports.labellers.rules import RuleLabeller
from stage2.data.cases import Case, PriorRecord

OPPOSITE = {Progression.BETTER: Progression.WORSE, Progression.WORSE: Progression.BETTER}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("corpus", type=Path)
    arguments = parser.parse_args()
    model, corpus = load_model(arguments.model), load_corpus(arguments.corpus)
    studies = [study for study in corpus.split("test") if study.prior_id]
    images, findings = model.cached_images(corpus, studies, arguments.corpus / "cache"), corpus.provenance.findings
    cases = [Case.of(corpus, study) for study in studies]
    histories = {
        "whole": cases,
        "image alone": [case.without("prior_reports") for case in cases],
        "report alone": [case.without("prior_images") for case in cases],
        "none": [case.without("priors") for case in cases],
    }
    expected, drafts = positives([study.labels for study in studies], findings, "positive"), {}
    for name, given in histories.items():
        texts = drafts[name] = [each.text for each in draft_cases(model, given, images)]
        said = positives(RuleLabeller().label(texts), findings, "positive")
        right, stated = np.sum(
            [direction_counts(text, study.report) for text, study in zip(texts, studies, strict=True)], 0
        )
        figures = {
            "clinical_macro_f1": rates((said * expected).sum(0), said.sum(0), expected.sum(0))[-1].mean(),
            "direction": right / stated if stated else None,
            "drafts_that_compare": np.mean(list(map(makes_comparison, texts))),
        }
        print(json.dumps({"history": name, "follow_ups": len(texts), **figures}))

    swapped = [
        Case(case.prior.image, PriorRecord(study.image, study.report, observations_of(study.labels)))
        for case, study in zip(cases, studies, strict=True)
    ]
    outcomes = {change: [] for change in OPPOSITE}
    for forward, backward in zip(drafts["whole"], draft_cases(model, swapped, images), strict=True):
        for finding, change in read_progressions(forward).by_finding.items():
            if change in OPPOSITE:
                outcomes[change].append(read_progressions(backward.text).by_finding.get(finding) == OPPOSITE[change])
    for change, turned in outcomes.items():
        print(json.dumps({"swapped": change, "findings": len(turned), "reversed": np.mean(turned)}))


if __name__ == "__main__":
    main()
