"""How often a draft follows a correction, and leaves what it says of every other finding as it was.

    python -m benchmarks.corrections MODEL CORPUS [--split test] [--corrections 200]

The kinds take turns: a common finding is turned on, a drafted one is turned off, or is given another side or size.
The built-in labeller reads both drafts. A denial that had to go, as "no consolidation" beside a pneumonia that the
user has added, is counted apart.
"""

import argparse
import json
from collections import defaultdict
from itertools import cycle
from pathlib import Path

import numpy as np

from recap.core.studies.observations import FINDINGS, NEGATIVE, POSITIVE, UNCERTAIN
from recap.core.studies.store import load_corpus
from recap.models.registry import load_model
from recap.reports.details import SIZES, read_details
from recap.reports.labellers.rules import mentions
from recap.reports.laterality import NO_LATERALITY
from stage2.data.cases import Case
from stage2.data.evidence import positive_findings
from stage2.decoding.corrections import Corrections

COMMON = 0.025  # Of the training studies.
KINDS = ("on", "off", "side", "size")


def statements(draft: str, but: str) -> tuple[set[object], set[object]]:
    """What it says is there, with each detail and change, and what it denies."""
    others = [each for each in mentions(draft) if each.finding != but]
    denials = {each for each in others if each.label == NEGATIVE and not each.progression}
    details = {(key, values) for key, values in read_details(draft).items() if key[0] != but}
    return {*others, *details} - denials, {each.finding for each in denials}


def choices(kind: str, case: Case, common: list[str]) -> list[tuple[str, Corrections]]:
    present = sorted(positive_findings(case))
    if kind in ("on", "off"):
        names = present if kind == "off" else [name for name in common if name not in present]
        return [(name, Corrections({name: kind == "on"})) for name in names]
    able = [name for name in present if name not in (NO_LATERALITY if kind == "side" else ("Support Devices",))]
    return [
        (name, Corrections(details={(name, kind): (value,)}))
        for name in able
        for value in (("left", "right") if kind == "side" else SIZES)
        if (name, kind, value) not in case.details
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--corrections", type=int, default=200)
    parser.add_argument("--show", action="store_true", help="Print each failure's two drafts.")
    arguments = parser.parse_args()
    model, corpus, rng = load_model(arguments.model), load_corpus(arguments.corpus), np.random.default_rng(0)
    rates = np.mean([[label in (POSITIVE, UNCERTAIN) for label in study.labels] for study in corpus.split("train")], 0)
    common = [finding for finding, rate in zip(FINDINGS[:-1], rates, strict=False) if rate >= COMMON]
    studies = corpus.split(arguments.split)
    images = model.cached_images(corpus, studies, arguments.corpus / "cache")
    cases = [Case.of(corpus, studies[row]) for row in rng.permutation(len(studies))]
    assessed = cycle(zip(cases, (each.case for each in model.assess(cases, images)[0]), strict=True))

    outcomes = defaultdict(list)
    for number in range(arguments.corrections):
        kind = KINDS[number % len(KINDS)]
        tried = (pair for pair, _ in zip(assessed, cases, strict=False))
        case, options = next((case, found) for case, seen in tried if (found := choices(kind, seen, common)))
        finding, corrections = options[rng.integers(len(options))]
        before, after = (model.draft_consistent(case, each, images)[0].text for each in (Corrections(), corrections))
        (stated, denied), (now_stated, now_denied) = statements(before, finding), statements(after, finding)
        followed, kept = not corrections.unmet(after), stated == now_stated and now_denied <= denied
        for group in ("all", kind):
            outcomes[group].append((followed, kept, followed and kept, followed and kept and denied == now_denied))
        if arguments.show and not (followed and kept and denied == now_denied):
            print(corrections, before, after, "", sep="\n")
    for group, rows in outcomes.items():
        names = ("followed", "others_unchanged", "both", "both_and_no_denial_lost")
        print(
            json.dumps({"kind": group, "cases": len(rows), **dict(zip(names, map(int, np.sum(rows, 0)), strict=True))})
        )


if __name__ == "__main__":
    main()
