"""Train-test leakage: whether a model was trained on the patients that it is to be judged on.

A model keeps one-way fingerprints of its training studies. None is of an id alone: ids can be tried one by one, and
unrelated corpora share such ids as "1". So a patient is recognised by any study that both corpora hold.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from recap.core.console import warn
from recap.core.files import content_digests, damage_reported, digest, read_versioned, write_versioned
from recap.core.studies.corpus import Corpus
from recap.core.studies.study import Study
from recap.models.training_data import TrainingData

FORMAT_VERSION = 1
FINGERPRINTS_FILE = "fingerprints.json"


def _of_images(studies: Sequence[Study], cache: Path | None) -> list[str]:
    return [content and digest(content) for content in content_digests([Path(s.image) for s in studies], cache)]


def _of_text(study: Study) -> str:
    """It outlasts resizing or masking the image."""
    return digest([study.patient_id, study.id, study.time, study.report])


def fingerprints_of(studies: Sequence[Study], cache: Path | None) -> set[str]:
    """A wording that several patients share could be guessed, and may meet the same ids elsewhere by chance."""
    patients = Counter(report for report, _ in {(study.report, study.patient_id) for study in studies})
    telling = [study for study in studies if study.report and patients[study.report] == 1]
    return {*_of_images(studies, cache), *map(_of_text, telling)} - {""}


def write_fingerprints(model: Path, fingerprints: Collection[str]) -> None:
    write_versioned(model / FINGERPRINTS_FILE, {"fingerprints": sorted(fingerprints)}, version=FORMAT_VERSION)


def read_fingerprints(model: Path) -> set[str]:
    """Empty for an imported model, and for one of the first release."""
    if not (path := model / FINGERPRINTS_FILE).is_file():
        return set()
    with damage_reported(path):
        return set(read_versioned(path, version=FORMAT_VERSION)["fingerprints"])


def was_trained_on(model: Path, corpus: Corpus) -> bool:
    """Then the split is the corpus's own, which `prepare` has checked or a publisher has fixed."""
    data = TrainingData.load(model)
    return data is not None and data.content_hash == corpus.content_hash


def seen_in_training(model: Path, corpus: Corpus, studies: Sequence[Study], cache: Path | None) -> list[Study]:
    """Those of `studies` whose patient has any study in `corpus` that the model was trained on."""
    if not (known := read_fingerprints(model)):
        if not was_trained_on(model, corpus):
            warn(f"{model} has no record of its training studies, so nothing shows that these patients are new to it.")
        return []
    patients = {study.patient_id for study in studies}
    theirs = [study for study in corpus.studies if study.patient_id in patients]
    images = zip(theirs, _of_images(theirs, cache), strict=True)
    seen = {study.patient_id for study, image in images if image in known or _of_text(study) in known}
    return [study for study in studies if study.patient_id in seen]
