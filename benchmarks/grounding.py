"""What the test drafts of some runs take from the prior report, as the built-in labeller reads them.

    python -m benchmarks.grounding CORPUS RUN...

A nature counts where the prior report, the reference and the draft all have the finding, and the first two its nature.
"""

import argparse
import json
from collections import Counter
from pathlib import Path

from recap.core.studies.observations import NEGATIVE
from recap.core.studies.store import load_corpus
from recap.experiments.runs.folder import RunFolder
from recap.metrics.predictions import read_predictions
from recap.reports.details import is_resolution, read_details
from recap.reports.labellers.reading import read_report
from recap.reports.labellers.rules import mentions


def present(report: str) -> set[str]:
    return {each.finding for each in mentions(report) if each.label != NEGATIVE}


def counts(draft: str, reference: str, prior: str) -> Counter[str]:
    drafted, expected, earlier = map(read_details, (draft, reference, prior))
    natures = [key for key in earlier if key[1] == "nature" and key in expected and key[0] in present(draft)]
    new = {finding for finding, kind in drafted if kind == "onset"}
    gone = {m.finding for reading in read_report(draft) for m in reading.mentions if is_resolution(m, reading)}
    return Counter(
        natures_in_prior=len(natures),
        natures_stated=sum(key in drafted for key in natures),
        natures_as_in_prior=sum(drafted.get(key) == earlier[key] for key in natures),
        new=len(new),
        new_but_in_prior=len(new & present(prior)),
        resolved=len(gone),
        resolved_but_not_in_prior=len(gone - present(prior)),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("runs", type=Path, nargs="+")
    arguments = parser.parse_args()
    corpus, total = load_corpus(arguments.corpus), Counter[str]()
    for run in arguments.runs:
        for row in read_predictions(RunFolder(run).predictions):
            if (prior := corpus.prior_of(study := corpus.by_id[row.id])) is not None:
                total.update(counts(row.hypothesis, study.report, prior.report))
    print(json.dumps(total))


if __name__ == "__main__":
    main()
