"""An invented MIMIC-CXR download of any size, with the real one's layout and quirks. No text or image in it is real.

The quirks: study ids in random order, studies on one day, StudyTime as a float, blank views, `validate`, shuffled rows,
wrapped lines, reports without findings or without headers, and reports in another project than the images.
"""

import csv
import gzip
import io
import json
import random
import textwrap
import zipfile
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import pairwise
from pathlib import Path

from PIL import Image

REAL_STUDIES, REAL_IMAGES = 227_827, 377_110

# Each finding's words in a report, and its name in Chest ImaGenome.
FINDINGS = {
    "pleural effusion": "pleural effusion",
    "atelectasis": "atelectasis",
    "consolidation": "consolidation",
    "pulmonary edema": "pulmonary edema/hazy opacity",
    "pneumothorax": "pneumothorax",
    "opacity": "lung opacity",
}
CHANGES = {"improved": "has decreased", "worsened": "has increased", "no change": "is unchanged"}
SIZES = ("small", "moderate", "large", "trace", "mild", "extensive", "subtle", "patchy", "dense", "hazy")
PLACES = ("base", "apex", "hilum", "midzone", "lower lobe", "upper lobe", "costophrenic angle", "retrocardiac region")
OPENINGS = (
    "There is",
    "Again there is",
    "The film shows",
    "We note",
    "This view reveals",
    "One can see",
    "Today there is",
)
PARTS = ("heart", "mediastinum", "aortic knob", "trachea", "hilar outline", "diaphragm", "rib cage", "thoracic spine")
STATES = ("normal", "unremarkable", "within normal limits", "partly obscured", "of the usual shape", "slightly rotated")
DEVICES = ("endotracheal tube", "feeding tube", "central line", "chest drain", "pacemaker lead", "PICC")
LANDMARKS = ("carina", "cavoatrial junction", "clavicle", "gastric bubble", "aortic arch", "sternal notch")
METADATA = (
    *("dicom_id", "subject_id", "study_id", "PerformedProcedureStepDescription", "ViewPosition", "Rows", "Columns"),
    *("StudyDate", "StudyTime", "ProcedureCodeSequence_CodeMeaning", "ViewCodeSequence_CodeMeaning"),
    "PatientOrientationCodeSequence_CodeMeaning",
)


@dataclass
class Visit:
    patient: str
    id: str
    split: str  # As the release spells it.
    time: datetime
    prior: "Visit | None"
    views: dict = field(default_factory=dict)  # By DICOM id; the first is frontal or blank.
    findings: str = ""  # Empty if the report has no such section.
    impression: str = ""
    abnormal: str = ""
    changes: dict = field(default_factory=dict)  # ImaGenome's comparison, by the report's name of the finding.
    modifiers: list = field(default_factory=list)  # (size, finding, place)

    @property
    def image(self):
        return next(iter(self.views))

    @property
    def stem(self):
        return f"p{self.patient[:2]}/p{self.patient}/s{self.id}"


@dataclass
class Download:
    """`write_download` writes the release and the reports. Each method adds a data set and returns its path."""

    folder: Path
    release: Path
    reports: Path
    visits: list

    def write_scene_graphs(self, *, zipped=True):
        path = self.folder / "chest-imagenome/1.0.0/silver_dataset" / ("scene_graph.zip" if zipped else "scene_graph")
        graphs = ((f"scene_graph/{each.image}_SceneGraph.json", json.dumps(scene_graph(each))) for each in self.visits)
        write_members(path, graphs)
        return path

    def write_radgraph(self):
        path = self.folder / "radgraph/1.0.0/MIMIC-CXR_graphs.json"
        entries = (f'"{each.stem}.txt": {json.dumps(radgraph_entry(each))}' for each in self.visits)
        return _write(path, "{" + ",\n".join(entries) + "}")

    def write_abn(self):
        """Its own split ignores the official one, and even the patients."""
        content = {"train": [], "val": [], "test": []}
        for number, visit in enumerate(each for each in self.visits if each.findings and each.abnormal):
            paths = [f"files/{visit.stem}/{image}.dcm" for image in visit.views]
            row = {"id": f"s{visit.id}", "report": visit.abnormal, "label": number % 13, "image_path": paths}
            content[("train", "val", "train", "test")[number % 4]].append(row)
        return _write(self.folder / "mimic-abn/cluster_annotation.json", json.dumps(content))

    def write_longitudinal(self, *, copies=1):
        """As its authors pair them: by date alone, so that some pairs of one day are backwards."""
        folder = self.folder / "longitudinal"
        for split, name in (("train", "train"), ("validate", "val"), ("test", "test")):
            visits = [each for each in self.visits if each.findings and each.split == split]
            visits.sort(key=lambda each: (each.patient, each.time.date(), each.id))
            rows = [
                {
                    "id": visit.image,
                    "study_id": int(visit.id),
                    "subject_id": int(visit.patient),
                    "report": visit.findings,
                    "image_path": [f"{visit.stem}/{visit.image}.jpg"],
                    "split": name,
                    "time": int(f"{visit.time:%Y%m%d}"),
                    **dict.fromkeys(("ids", "mask", "context", "context_mask"), (0, 1, 0)),
                    "context_image": [f"{before.stem}/{list(before.views)[-1]}.jpg"],
                    "context_report": before.findings,
                }
                for before, visit in pairwise(visits)
                if before.patient == visit.patient
            ]
            _write(folder / f"mimic-context{name}.json", json.dumps(dict(enumerate(rows))) * copies)
        return folder

    def write_ms_cxr_t(self):
        names = {"consolidation": "consolidation", "edema": "pulmonary edema", "pleural_effusion": "pleural effusion"}
        names |= {"pneumonia": "opacity", "pneumothorax": "pneumothorax"}
        spelt = {"improved": "improving", "worsened": "worsening", "no change": "stable", None: ""}
        header = ["dicom_id", "previous_dicom_id", "study_id", "previous_study_id", "subject_id"]
        rows = [header + [f"{name}_{kind}" for name in names for kind in ("progression", "label_quality")]]
        for visit in self.visits:
            changes = [spelt[visit.changes.get(finding)] for finding in names.values()]
            if any(changes):
                ids = [f"{each.stem}/{each.image}" for each in (visit, visit.prior)]
                cells = [cell for change in changes for cell in (change, change and "one_expert")]
                rows.append([*ids, visit.id, visit.prior.id, visit.patient, *cells])
        return _write(self.folder / "ms-cxr-t/1.0.0/MS_CXR_T_temporal_image_classification_v1.0.0.csv", _csv(rows))


def write_download(folder, *, studies=80, images=None, seed=0, zipped=True, compressed=True):
    """Exactly `studies` reports and `images` images, by default in the real proportion."""
    folder, rng = Path(folder), random.Random(seed)
    visits = _visits(rng, studies, images or round(studies * REAL_IMAGES / REAL_STUDIES))
    release = folder / "mimic-cxr-jpg/2.1.0"
    reports = folder / "mimic-cxr/2.1.0" / ("mimic-cxr-reports.zip" if zipped else "reports")
    write_members(reports, ((f"files/{visit.stem}.txt", _report(rng, visit)) for visit in visits))
    _write_images(rng, release / "files", visits)
    rows = [(visit, image) for visit in visits for image in visit.views]
    rng.shuffle(rows)
    metadata = [METADATA]
    for visit, image in rows:
        clock = float(f"{visit.time:%H%M%S.%f}")
        when, size = (f"{visit.time:%Y%m%d}", clock), (rng.randrange(2000, 3056), rng.randrange(2000, 3056))
        metadata.append(
            [image, visit.patient, visit.id, "CHEST", visit.views[image], *size, *when, "CHEST", "", "Erect"]
        )
    splits = [["dicom_id", "study_id", "subject_id", "split"]]
    splits += [[image, visit.id, visit.patient, visit.split] for visit, image in rows]
    for kind, table in (("metadata", metadata), ("split", splits)):
        content, name = _csv(table).encode(), f"mimic-cxr-2.0.0-{kind}.csv"
        (release / (name + ".gz" * compressed)).write_bytes(gzip.compress(content, 1) if compressed else content)
    return Download(folder, release, reports, visits)


def write_members(path, members):
    """(name, text) pairs, into a zip archive or a folder, as the path's suffix says."""
    if path.suffix != ".zip":
        for name, text in members:
            _write(path / name, text)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members:
            archive.writestr(name, text)


def relationship(image, prior_image, comparison, finding, region="left lung"):
    return {
        "subject_id": f"{image}_{region}",
        "object_id": f"{prior_image}_{region}",
        "bbox_name": region,
        "relationship_names": [f"comparison|yes|{comparison}", "severity|yes|mild"],
        "attributes": [f"anatomicalfinding|yes|{finding}", "nlp|yes|abnormal"],
    }


def scene_graph(visit):
    changes = visit.changes.items()
    return {
        "image_id": visit.image,
        "patient_id": int(visit.patient),
        "study_id": int(visit.id),
        "viewpoint": visit.views[visit.image],
        "StudyDateTime": f"{visit.time:%Y-%m-%d %H:%M:%S} UTC",
        "objects": [{"object_id": f"{visit.image}_left lung", "bbox_name": "left lung", "x1": 120, "y1": 20}],
        "relationships": [
            relationship(visit.image, visit.prior.image, change, FINDINGS[name]) for name, change in changes
        ],
    }


def radgraph_entry(visit):
    entities = {}
    for size, finding, place in visit.modifiers:
        first = len(entities) + 1
        related = (
            (size, "OBS-DP", [["modify", str(first + 1)]]),
            (finding.split()[-1], "OBS-DP", [["located_at", str(first + 2)]]),
            (place, "ANAT-DP", []),
        )
        for number, (tokens, label, relations) in enumerate(related, first):
            span = {"start_ix": number, "end_ix": number + tokens.count(" ")}
            entities[str(number)] = {"tokens": tokens, "label": label, **span, "relations": relations}
    return {"text": visit.findings, "entities": entities, "data_source": "MIMIC-CXR", "data_split": "inference"}


def _visits(rng, studies, images):
    study_ids, patients = rng.sample(range(50_000_000, 60_000_000), studies), iter(rng.sample(range(10**7), studies))
    # The real split holds few patients out; a small download needs a larger share to have any.
    period, visits, count = 5 if studies < 5000 else 150, [], 0
    while study_ids:
        patient, prior = str(10**7 + next(patients)), None
        split = {1: "validate", 2: "test"}.get(count % period, "train")
        time = datetime(2110, 1, 1) + timedelta(seconds=rng.randrange(2 * 10**9), milliseconds=rng.randrange(1000))
        count += 1
        for _ in range(min(len(study_ids), rng.choice((1, 1, 1, 2, 3, 4, 6, 10)) if count > 3 else 5)):
            time += timedelta(minutes=rng.randrange(20, 500) if rng.random() < 0.3 else rng.randrange(1500, 400_000))
            prior = Visit(patient, str(study_ids.pop()), split, time, prior)
            prior.views[_dicom_id(rng)] = rng.choices(("PA", "AP", ""), (10, 14, 1))[0]
            _describe(rng, prior)
            visits.append(prior)
    for visit in rng.choices(visits, k=images - studies):
        visit.views[_dicom_id(rng)] = rng.choice(("LATERAL", "LATERAL", "LL"))
    return visits


def _dicom_id(rng):
    return "-".join(f"{rng.getrandbits(32):08x}" for _ in range(5))


def _describe(rng, visit):
    """About 65 words of findings. Most sentences are new to the download, so that no cache flatters a benchmark."""
    pick, abnormal = rng.choice, []
    present = rng.sample(list(FINDINGS), pick((0, 1, 1, 2, 2, 3)))

    def distance():
        return f"{rng.randrange(5, 120) / 10} cm {pick(('above', 'below', 'beside', 'behind'))} the {pick(LANDMARKS)}"

    for finding in present:
        size, place, tail = pick(SIZES), pick(PLACES), ""
        if visit.prior and rng.random() < 0.75:
            visit.changes[finding] = pick(list(CHANGES))
            tail = f" and {CHANGES[visit.changes[finding]]} since ___"
        visit.modifiers.append((size, finding, place))
        side = pick(("left", "right"))
        abnormal.append(f"{pick(OPENINGS)} {size} {finding} at the {side} {place}, which lies {distance()}{tail}.")
    absent = rng.sample([finding for finding in FINDINGS if finding not in present], 2)
    first, second, third = rng.sample(PARTS, 3)
    others = [
        f"No {pick(SIZES)} {absent[0]} or {absent[1]} is found near the {pick(PLACES)} or the {pick(PLACES)}.",
        f"The {first} is {pick(STATES)}, the {second} {pick(STATES)}, and the {third} {pick(STATES)}.",
        *[f"The {pick(DEVICES)} ends {distance()}."] * (rng.random() < 0.4),
    ]
    visit.abnormal = " ".join(abnormal)
    visit.impression = f"{pick(SIZES).capitalize()} {present[0]}." if present else "Nothing acute in the chest."
    if rng.random() < 0.7:  # As in the real reports, of which nearly a third have no findings.
        visit.findings = " ".join(rng.sample(abnormal + others, len(abnormal + others)))
    else:
        visit.impression = " ".join([*abnormal, *others[:1], visit.impression])


def _report(rng, visit):
    comparison = "Chest radiograph of ___." if visit.prior else "None."
    opening = ["EXAMINATION:  CHEST", "INDICATION:  ___ year old with cough // look for infection"]
    paragraphs = [*opening, "TECHNIQUE:  Chest radiograph.", f"COMPARISON:  {comparison}"]
    if visit.findings:
        header = rng.choices(("FINDINGS", "CHEST, TWO VIEWS", "FINDNGS"), (30, 2, 1))[0]
        paragraphs += [f"{header}:  {visit.findings}", f"{rng.choice(('IMPRESSION',) * 9 + ('CONCLUSION',))}: "]
    elif rng.random() < 0.85:
        paragraphs.append("IMPRESSION: ")
    wrap = textwrap.TextWrapper(79, initial_indent=" ", subsequent_indent=" ", break_on_hyphens=False).fill
    return " " * 33 + "FINAL REPORT\n" + "\n \n".join(map(wrap, [*paragraphs, visit.impression])) + "\n"


def _write_images(rng, folder, visits):
    """One picture, with a comment that makes no file a copy of another."""
    stream = io.BytesIO()
    Image.frombytes("L", (8, 8), rng.randbytes(64)).resize((48, 56)).save(stream, "JPEG", comment=b"#" * 1000)
    for visit in visits:
        study = folder / visit.stem
        study.mkdir(parents=True)
        for path in (study / f"{image}.jpg" for image in visit.views):
            path.write_bytes(stream.getvalue().replace(b"#" * 1000, rng.randbytes(1000)))


def _csv(rows):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def _write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path
