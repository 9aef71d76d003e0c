"""A corpus in which each finding is a bright square, so that where it is can be learnt in a second."""

import numpy as np
import pytest
from PIL import Image

from recap.core.studies.corpus import Corpus, Provenance
from recap.core.studies.store import save_corpus
from recap.core.studies.study import Box, Study, StudyImage
from tests.conftest import run_recap
from tests.tiny import tiny_options

ROWS = {"Emphysema": 0.25, "Pleural Effusion": 0.75}
PRETRAINING = ("stage1.epochs=8", "stage1.validate_every=8", "stage1.batch_size=16", "stage1.augmentation=none")


def square_studies(folder, patients=150):
    """Emphysema is only ever drawn on the patient's left. "Hernia" is labelled at random, and "Edema" never."""
    rng, studies = np.random.default_rng(0), []
    folder.mkdir(parents=True)
    for number in range(2 * patients):
        pixels, boxes = rng.integers(0, 60, (32, 32), np.uint8), []
        for finding, top in ROWS.items():
            if rng.random() < 0.5:
                left = 0.75 if finding == "Emphysema" or rng.random() < 0.5 else 0.0
                boxes.append(Box(finding, left, top, left + 0.25, top + 0.25))
                pixels[int(32 * top) : int(32 * top) + 8, int(32 * left) : int(32 * left) + 8] = 255 * top + 60
        Image.fromarray(pixels).save(folder / f"{number}.png")
        labels = {finding: int(any(box.finding == finding for box in boxes)) for finding in ROWS}
        studies.append(
            Study(
                id=str(number),
                patient_id=f"p{number // 2}",
                split=("train", "train", "train", "val", "test")[number // 2 % 5],
                images=(StudyImage(str(folder / f"{number}.png")),),
                report="",
                prior_id=str(number - 1) if number % 2 else None,
                finding_labels=labels | {"Hernia": int(rng.random() < 0.5)},
                boxes=tuple(boxes),
            )
        )
    return studies


@pytest.fixture(scope="session")
def labelled_corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labelled") / "corpus"
    provenance = Provenance(format="csv", labels="table", sections="none", findings=(*ROWS, "Hernia", "Edema"))
    save_corpus(Corpus(studies=square_studies(folder / "images"), provenance=provenance), folder)
    return folder


@pytest.fixture(scope="session")
def pretrained(labelled_corpus):
    run_recap("stage1", labelled_corpus, *tiny_options(*PRETRAINING), "--out", labelled_corpus.parent / "run")
    return labelled_corpus.parent / "run"
