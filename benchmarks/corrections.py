"""How often a draft follows when a common finding is turned on or off.

    python -m benchmarks.corrections MODEL CORPUS [--split test] [--studies N]

Each study gets one finding turned on that Stage 1 left off, and one turned off if it has any. A redraft is itself
checked by the built-in labeller and tried again, so the share that was right at the first try is given too.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path

import numpy as np

from recap.core.studies.observations import FINDINGS, POSITIVE, UNCERTAIN
from recap.core.studies.store import load_corpus
from recap.metrics.nlg.text import repeats_itself
from recap.models.registry import load_model
from stage1.image_sources import LiveImages
from stage2.data.cases import Case
from stage2.decoding.corrections import Corrections
from stage2.decoding.mbr import disagreements

COMMON = 0.025  # Of the training studies.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--studies", type=int, default=200)
    arguments = parser.parse_args()
    model, corpus, rng = load_model(arguments.model), load_corpus(arguments.corpus), np.random.default_rng(0)
    rates = np.mean([[label in (POSITIVE, UNCERTAIN) for label in study.labels] for study in corpus.split("train")], 0)
    common = [finding for finding, rate in zip(FINDINGS[:-1], rates, strict=False) if rate >= COMMON]
    everyone = corpus.split(arguments.split)
    studies = [everyone[row] for row in rng.permutation(len(everyone))[: arguments.studies]]
    images = model.cached_images(corpus, studies, arguments.corpus / "cache") or LiveImages(model.generator.encoder)
    cases = [Case.of(corpus, study) for study in studies]

    trials = []
    for case, written in zip(cases, model.draft(cases, images), strict=True):
        present = {each.finding for each in written.case.observations if each.positive}
        for turn_on in (True, False):
            if choices := [finding for finding in common if (finding in present) != turn_on]:
                finding = str(rng.choice(choices))
                trials.append((case, written.case, finding, Corrections({finding: turn_on})))
    with model.autocast():
        first_tries = model.generator.write([corrections.apply(given) for _, given, _, corrections in trials], images)

    outcomes = defaultdict(list)
    for (case, given, finding, corrections), first in zip(trials, first_tries, strict=True):
        final = model.redraft(case, corrections, images).text if corrections.unmet(first) else first
        faults = disagreements(final, corrections.apply(given))
        outcome = (not corrections.unmet(final), not corrections.unmet(first), not faults, repeats_itself(final))
        for group in ("all", *(("on", f"{finding} on") if corrections.observations[finding] else ("off",))):
            outcomes[group].append(outcome)
    for group, rows in sorted(outcomes.items()):
        names = ("followed", "at_first_try", "all_findings_as_given", "repeats_itself")
        print(
            json.dumps(
                {"turned": group, "cases": len(rows), **dict(zip(names, np.mean(rows, 0).round(3), strict=True))}
            )
        )


if __name__ == "__main__":
    main()
