"""Small invented downloads of csv, openi, iu-kaggle and chexpert-plus. No text or image in them is real.

`write_download(format_name, folder)` returns the SOURCE for `recap prepare`, which needs no options. All four hold the
same visits, but IU has no patients, so there every study is a first visit.
"""

import csv
import random
import tarfile
from dataclasses import dataclass
from datetime import date, timedelta
from xml.sax.saxutils import escape

from PIL import Image, ImageDraw

FORMATS = ("csv", "openi", "iu-kaggle", "chexpert-plus")
VIEWS = ("Lateral", "Frontal")  # Lateral first, so that a reader must look at the view.


@dataclass(frozen=True)
class Visit:
    number: int  # In no order of time.
    patient: int
    order: int
    day: date
    findings: str
    impression: str


def invent_visits(patients=12, seed=0):
    """Three visits a patient, shuffled."""
    rng, visits = random.Random(seed), []
    numbers = rng.sample(range(100, 100 + 30 * patients), 3 * patients)
    for patient in range(1, patients + 1):
        day = date(2019, 1, 13) + timedelta(days=patient)
        finding, side = rng.choice(["pleural effusion", "consolidation", "atelectasis"]), rng.choice(["left", "right"])
        for order in (1, 2, 3):
            day += timedelta(days=rng.randint(3, 200))
            change = "is seen" if order == 1 else rng.choice(["has increased", "has decreased", "is unchanged"])
            size, heart = rng.choice(["small", "moderate", "large"]), rng.choice(["normal in size", "enlarged"])
            findings = f"A {size} {side} {finding} {change}. The heart is {heart}, as imaged. No pneumothorax."
            visits.append(Visit(numbers.pop(), patient, order, day, findings, f"{side.title()} {finding}."))
    rng.shuffle(visits)
    return visits


def write_download(format_name, folder, *, patients=12, seed=0):
    writers = {"csv": _csv, "openi": _openi, "iu-kaggle": _iu_kaggle, "chexpert-plus": _chexpert_plus}
    folder.mkdir(parents=True, exist_ok=True)
    return writers[format_name](folder, invent_visits(patients, seed))


def pack_openi(folder, target):
    """The same download as Open-i's two archives."""
    target.mkdir(parents=True, exist_ok=True)
    with tarfile.open(target / "NLMCXR_reports.tgz", "w:gz") as archive:
        archive.add(folder / "ecgen-radiology", "ecgen-radiology")
    with tarfile.open(target / "NLMCXR_png.tgz", "w:gz") as archive:
        archive.add(folder / "NLMCXR_png", ".")
    return target


def write_rows(path, rows):
    with path.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.DictWriter(stream, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    return path


def _draw(path, visit):
    path.parent.mkdir(parents=True, exist_ok=True)
    image, left = Image.new("L", (32, 32), 60), 18 if "left" in visit.findings else 2
    ImageDraw.Draw(image).ellipse((left, 24 - 4 * visit.order, left + 12, 30), fill=200)
    for column, code in enumerate(path.name[:20].encode() + str(visit.number).encode()):  # No two are copies.
        image.putpixel((column, 0), code)
    image.save(path)


def _csv(folder, visits):
    rows = []
    for visit in visits:
        for view in VIEWS:
            name = f"images/{visit.number}_{view[:3]}.png"
            _draw(folder / name, visit)
            report = f"INDICATION: Cough.\nFINDINGS: {visit.findings}\nIMPRESSION: {visit.impression}"
            ids = {"id": visit.number, "patient_id": visit.patient}
            rows.append({**ids, "date": visit.day, "time": "09:30", "view": view, "image": name, "report": report})
    return write_rows(folder / "studies.csv", rows)


def _openi(folder, visits):
    (folder / "ecgen-radiology").mkdir()
    for visit in visits:
        stems = [f"CXR{visit.number}_IM-0001-{index}001" for index in (1, 2)]
        for stem in stems:
            _draw(folder / "NLMCXR_png" / f"{stem}.png", visit)
        texts = {"COMPARISON": "", "FINDINGS": visit.findings, "IMPRESSION": visit.impression}
        abstract = "".join(f'<AbstractText Label="{k}">{escape(text)}</AbstractText>' for k, text in texts.items())
        images = "".join(f'<parentImage id="{stem}"/>' for stem in stems)
        (folder / "ecgen-radiology" / f"{visit.number}.xml").write_text(
            f'<eCitation><uId id="CXR{visit.number}"/><MedlineCitation><Article><Abstract>{abstract}</Abstract>'
            f"</Article></MedlineCitation><MeSH><major>invented</major></MeSH>{images}</eCitation>"
        )
    return folder


def _iu_kaggle(folder, visits):
    projections = []
    for visit in visits:
        for index, view in enumerate(VIEWS, 1):
            name = f"{visit.number}_IM-0001-{index}001.dcm.png"
            _draw(folder / "images" / "images_normalized" / name, visit)
            projections.append({"uid": visit.number, "filename": name, "projection": view})
    write_rows(folder / "indiana_projections.csv", projections)
    reports = [
        {"uid": v.number, "MeSH": "invented", "findings": v.findings, "impression": v.impression} for v in visits
    ]
    write_rows(folder / "indiana_reports.csv", reports)
    return folder


def _chexpert_plus(folder, visits):
    rows = []
    for visit in visits:
        split, patient = "valid" if visit.patient <= 2 else "train", f"patient{visit.patient:05}"
        for index, view in enumerate(VIEWS, 1):
            stem = f"{split}/{patient}/study{visit.number}/view{index}_{view.lower()}"
            _draw(folder / "PNG" / f"{stem}.png", visit)
            rows.append(
                {
                    "path_to_image": f"{stem}.jpg",
                    "frontal_lateral": view,
                    "ap_pa": "AP" if view == "Frontal" else "",
                    "deid_patient_id": patient,
                    "patient_report_date_order": visit.order,
                    "report": f"FINDINGS:\n{visit.findings}\nIMPRESSION:\n{visit.impression}",
                    "section_findings": f"\n{visit.findings}\n",
                    "section_impression": visit.impression,
                    "age": 40 + visit.patient,
                    "split": split,
                }
            )
    write_rows(folder / "df_chexpert_plus_240401.csv", rows)
    return folder
