"""Scores the built-in labeller against CheXbert's labels and Open-i's MeSH terms, and times it.

    python benchmarks/labeller.py DATA [--splits val test]

DATA holds `iu_xray/` (annotation.json, id2tag.csv) and `openi/ecgen-radiology/`.
"""

import argparse
import csv
import json
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch
from xml.etree import ElementTree

from recap.core.studies.observations import FINDINGS, POSITIVE, UNCERTAIN, Labels
from recap.core.text.cleaners import CLEANERS
from recap.reports.labellers import load_labeller, reading
from recap.reports.labellers.reading import read_sentence

MESH_PREFIXES = {
    "Cardiomegaly": ("Cardiomegaly", "Cardiac Shadow/enlarged"),
    "Lung Opacity": ("Opacity", "Airspace Disease", "Infiltrate"),
    "Lung Lesion": ("Nodule", "Mass"),
    "Edema": ("Pulmonary Edema",),
    "Consolidation": ("Consolidation",),
    "Pneumonia": ("Pneumonia",),
    "Atelectasis": ("Pulmonary Atelectasis",),
    "Pneumothorax": ("Pneumothorax",),
    "Pleural Effusion": ("Pleural Effusion",),
    "Fracture": ("Fractures, Bone",),
}


@dataclass(frozen=True)
class LabelledReport:
    """A report, and the findings that the reference standard gives it."""

    report: str
    present: frozenset[str]


def chexbert_cases(data: Path, studies: Iterable[dict[str, str]]) -> list[LabelledReport]:
    with (data / "iu_xray" / "id2tag.csv").open(newline="") as file:
        rows = {row["Id"]: row for row in csv.DictReader(file)}
    return [
        LabelledReport(study["report"], frozenset(name for name in FINDINGS if float(rows[study["id"]][name] or 0)))
        for study in studies
    ]


def mesh_cases(data: Path, studies: Iterable[dict[str, str]]) -> list[LabelledReport]:
    cases = []
    for study in studies:
        number = study["id"].split("_")[0].removeprefix("CXR")
        root = ElementTree.parse(data / "openi" / "ecgen-radiology" / f"{number}.xml").getroot()
        sections = {section.get("Label"): section.text or "" for section in root.iter("AbstractText")}
        terms = [term.text or "" for term in root.iterfind("MeSH/major")]
        present = (name for name, prefixes in MESH_PREFIXES.items() if any(t.startswith(prefixes) for t in terms))
        cases.append(LabelledReport(f"{sections['FINDINGS']}\n\n{sections['IMPRESSION']}", frozenset(present)))
    return cases


def positives(labels: Labels) -> set[str]:
    return {name for name, label in zip(FINDINGS, labels, strict=True) if label in (POSITIVE, UNCERTAIN)}


def f1(true_positives: int, false_positives: int, false_negatives: int) -> float:
    return 2 * true_positives / max(2 * true_positives + false_positives + false_negatives, 1)


def print_table(title: str, cases: Sequence[LabelledReport], findings: Sequence[str]) -> None:
    found = [positives(labels) for labels in load_labeller().label([case.report for case in cases])]
    print(f"\n{title}, {len(cases):,} reports\n{'':28}  both  ours only  theirs only     F1")
    counts = []
    for name in findings:
        pairs = [(name in ours, name in case.present) for ours, case in zip(found, cases, strict=True)]
        row = pairs.count((True, True)), pairs.count((True, False)), pairs.count((False, True))
        counts.append(row)
        print(f"{name:28}{row[0]:6}{row[1]:11}{row[2]:13}{f1(*row):7.3f}")
    macro = sum(f1(*row) for row in counts) / len(counts)
    print(f"macro F1 {macro:.3f}, micro F1 {f1(*map(sum, zip(*counts, strict=True))):.3f}")


def print_agreements(data: Path, studies: Sequence[dict[str, str]]) -> None:
    print_table("Against CheXbert, findings", chexbert_cases(data, studies), FINDINGS[:-1])
    print_table("Against MeSH, findings + impression", mesh_cases(data, studies), list(MESH_PREFIXES))


def share_unchanged(reports: Sequence[str], clean: Callable[[str], str]) -> float:
    labeller = load_labeller()
    pairs = zip(labeller.label(reports), labeller.label([clean(report) for report in reports]), strict=True)
    return sum(raw == cleaned for raw, cleaned in pairs) / len(reports)


def reports_per_second(reports: Sequence[str]) -> float:
    """In CPU time, the best of five passes, each from an empty sentence cache."""
    seconds = []
    for _ in range(5):
        read_sentence.cache_clear()
        start = time.process_time()
        load_labeller().label(reports)
        seconds.append(time.process_time() - start)
    return len(reports) / min(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--splits", nargs="+", choices=["train", "val", "test"], default=["val", "test"])
    arguments = parser.parse_args()
    annotation = json.loads((arguments.data / "iu_xray" / "annotation.json").read_text())
    studies = [study for split in arguments.splits for study in annotation[split]]
    print(f"{load_labeller().name} on {' + '.join(arguments.splits)}; uncertain counts as positive")
    print_agreements(arguments.data, studies)

    reports = [study["report"] for study in studies]
    shares = (f"{name} {share_unchanged(reports, clean):.1%}" for name, clean in CLEANERS.items())
    print(f"\nReports whose 14 labels are the same after cleaning: {', '.join(shares)}")
    with patch.object(reading, "read_sentence", read_sentence.__wrapped__):
        uncached = reports_per_second(reports)
    print(f"Reports a second: {uncached:,.0f} without the sentence cache, {reports_per_second(reports):,.0f} with it")


if __name__ == "__main__":
    main()
