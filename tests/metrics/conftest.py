import pytest

from recap.core.studies.corpus import Corpus, Provenance
from recap.core.studies.study import Study, StudyImage


@pytest.fixture
def corpus_of():
    """Builds a corpus from dicts of a study's fields. The rest are those of a test study of a patient of its own."""

    def build(*studies, imageless=None, **provenance):
        defaults = {"split": "test", "images": (StudyImage("/absent.png"),), "report": "No fracture."}
        return Corpus(
            studies=[Study(**{**defaults, "patient_id": study["id"], **study}) for study in studies],
            provenance=Provenance(**{"format": "csv", "labels": "file:labels.csv", **provenance}),
            imageless_training_reports=imageless or {},
        )

    return build
