"""A report is read alike by `prepare csv`, by `prepare dicom` and as a prior."""

import csv
import random
import textwrap

from recap.core.studies.observations import FINDINGS, POSITIVE
from recap.inference.draft import Prior
from recap.inference.intake.single import read_arguments
from recap.prepare.formats import read_source
from recap.prepare.options import ReaderOptions
from recap.prepare.records import Record
from recap.reports.labellers import load_labeller
from tests.invented.dicom import visit, write_image

HEADERS = {
    "findings": ["findings", "finding", "report", "radiographic findings"],
    "impression": ["impression", "opinion", "conclusion", "impression/recommendation"],
    "history": ["history", "clinical details", "indication", "reason for exam"],
    "comparison": ["comparison", "comparison study"],
}
SENTENCES = ["The lungs are clear.", "PNEUMOTHORAX: Large on the left.", "Heart: normal.", "A mass of 4.5 cm is seen."]
OTHERS = {"impression": "Edema.", "history": "Known pneumonia.", "comparison": "None."}


def spelt(findings, rng):
    names = ["findings", *rng.sample(sorted(OTHERS), rng.randrange(4))]
    rng.shuffle(names)
    case, gap = rng.choice([str.upper, str.title, str.capitalize, str.lower]), rng.choice([" ", "  ", "\n", "\n\n"])
    texts, width = OTHERS | {"findings": findings}, rng.randrange(30, 200)
    parts = [f"{case(rng.choice(HEADERS[name]))}:{gap}{textwrap.fill(texts[name], width)}" for name in names]
    report = rng.choice([" ", "\n", "\n\n", "\n  "]).join(parts)
    return report.replace("\n", rng.choice(["\n", "\r\n", "_x000D_\n", "<br>"]))


def read_everywhere(reports, folder):
    """For each report, its text by each entrance."""
    with (folder / "ris.csv").open("w", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(["id", "AccessionNumber", "patient_id", "image", "report"])
        for number, report in enumerate(reports, 100):
            patient = {"PatientID": f"P{number}", "PatientName": f"Mock^Case{number}"}
            image = write_image(
                folder / "pacs" / str(number), **visit(number, "20240101") | patient, AccessionNumber=str(number)
            )
            writer.writerow([number, number, f"P{number}", image, report])
    sources = [
        read_source("csv", folder / "ris.csv", ReaderOptions()),
        read_source("dicom", folder / "pacs", ReaderOptions(reports=folder / "ris.csv")),
    ]
    prepared = [{each.id: each.report for each in source.records if isinstance(each, Record)} for source in sources]
    for number, report in enumerate(reports, 100):
        priors = read_arguments(image, None, [Prior(report=report)], force=True).priors
        yield [*(texts.get(str(number), "") for texts in prepared), priors[0].report if priors else ""]


def test_however_sections_are_spelt_spaced_and_ordered_every_entrance_gives_the_findings(tmp_path):
    rng = random.Random(0)
    findings = [" ".join(rng.sample(SENTENCES, rng.randint(1, 4))) for _ in range(200)]
    reports = [spelt(text, rng) for text in findings]
    for report, expected, texts in zip(reports, findings, read_everywhere(reports, tmp_path), strict=True):
        assert texts == [expected] * 3, report


def test_the_shared_reports(shared, tmp_path):
    with (shared / "cases" / "reports.csv").open(newline="") as stream:
        rows = list(csv.DictReader(stream))
    for row, texts in zip(rows, read_everywhere([row["report"] for row in rows], tmp_path), strict=True):
        for text, labels in zip(texts, load_labeller().label(texts), strict=True):
            present = [name for name, label in zip(FINDINGS[:-1], labels, strict=False) if label == POSITIVE]
            assert (",".join(present) or ("none" if text else "excluded")) in row["present"].split(" or "), row


def test_a_terminals_colours_hide_no_header(tmp_path):
    (texts,) = read_everywhere(["History: Cough.\n\x1b[1mReport:\x1b[0m The lungs are clear."], tmp_path)
    assert texts == ["The lungs are clear."] * 3
