"""Writes the cohort to disk, as a corpus or as a data set still to be prepared."""

import csv
from collections.abc import Sequence
from pathlib import Path

from recap.core.files import write_json, write_text
from recap.core.outputs import Output
from recap.core.studies.corpus import Corpus, Provenance
from recap.core.studies.observations import FINDINGS
from recap.core.studies.store import load_corpus, save_corpus
from recap.core.studies.study import SPLITS, Study, StudyImage, View
from recap.phantom.cohort import FORMAT, Visit, cohort_visits
from recap.phantom.findings import PHANTOM_FINDINGS


def _image_name(visit: Visit) -> str:
    return f"{visit.id}.png"


def _write_images(visits: Sequence[Visit], folder: Path) -> None:
    folder.mkdir()
    for visit in visits:
        # Noise hardly compresses, and trying would take longer than the drawing.
        visit.draw().save(folder / _image_name(visit), compress_level=0)


def _study(visit: Visit, images: Path) -> Study:
    attributes = {
        f"{planted.finding} {name}": value
        for planted in visit.findings
        if planted.present
        for name, value in (("side", planted.side), ("size", planted.size), ("nature", planted.nature))
        if value is not None
    }
    return Study(
        id=visit.id,
        patient_id=visit.patient_id,
        split=visit.split,
        images=(StudyImage(str(images / _image_name(visit)), View.PA),),
        report=visit.report.text,
        sections={"findings": visit.report.text},
        time=visit.time.isoformat(),
        prior_id=visit.prior_id,
        labels=visit.report.labels,
        progressions=visit.report.progressions,
        finding_progressions=visit.report.finding_progressions,
        extra=attributes,
    )


def write_corpus(folder: Path, *, patients: int, seed: int, overwrite: bool = False) -> Corpus:
    """Write a complete corpus, with its images inside it."""
    visits = cohort_visits(patients=patients, seed=seed)
    provenance = Provenance(
        format=FORMAT,
        labels="phantom",
        priors="time",
        progressions="phantom",
        findings=PHANTOM_FINDINGS,
        synthetic=True,
        details={"patients": patients, "seed": seed},
    )
    with Output(folder, "phantom corpus", overwrite).folder() as scratch:
        _write_images(visits, scratch / "images")
        studies = [_study(visit, scratch / "images") for visit in visits]
        save_corpus(Corpus(studies=studies, provenance=provenance), scratch)
    return load_corpus(folder)


def _annotation(visit: Visit) -> dict[str, object]:
    return {
        "id": visit.id,
        "study_id": visit.id,
        "subject_id": visit.patient_id,
        "report": visit.report.text,
        "image_path": [_image_name(visit)],
        "split": visit.split,
    }


def _write_labels(visits: Sequence[Visit], path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as stream:
        table = csv.writer(stream, lineterminator="\n")
        table.writerow(["", "Id", *FINDINGS])
        table.writerows([row, visit.id, *visit.report.labels] for row, visit in enumerate(visits))


def write_source(folder: Path, *, patients: int, seed: int, overwrite: bool = False) -> None:
    """Write the same cohort as `recap prepare r2gen` reads it, with id2tag.csv and temporal_ids.json."""
    visits = cohort_visits(patients=patients, seed=seed)
    splits = {split: [visit for visit in visits if visit.split == split] for split in SPLITS}
    priors = {
        split: {
            visit.id: {"object_id": visit.prior_id, "predicate": visit.report.progressions}
            for visit in members
            if visit.prior_id
        }
        for split, members in splits.items()
    }
    with Output(folder, "phantom source", overwrite).folder() as scratch:
        _write_images(visits, scratch / "images")
        write_json(scratch / "annotation.json", {split: list(map(_annotation, splits[split])) for split in SPLITS})
        write_json(scratch / "temporal_ids.json", priors)
        _write_labels(visits, scratch / "id2tag.csv")
        write_text(scratch / "PHANTOM.txt", f"Synthetic data: {FORMAT}, {patients} patients, seed {seed}.\n")
