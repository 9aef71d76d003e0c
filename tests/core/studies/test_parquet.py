from dataclasses import replace

from recap.core.studies.corpus import Corpus, Provenance
from recap.core.studies.parquet import read_studies, write_studies
from recap.core.studies.study import Box, Study, StudyImage

PLAIN = Study(id="a", patient_id="p", split="train", images=(StudyImage("/images/a.png"),), report="")
LABELLED = replace(PLAIN, id="b", finding_labels={"Emphysema": 1, "Edema": 0, "Hernia": -1})
BOXED = replace(LABELLED, id="c", boxes=(Box("Emphysema", 0.1, 0.2, 0.4, 0.75),))


def test_labels_of_any_name_and_boxes_survive(tmp_path):
    write_studies([PLAIN, LABELLED, BOXED], tmp_path / "studies.parquet", home=tmp_path)
    assert read_studies(tmp_path / "studies.parquet", home=tmp_path) == [PLAIN, LABELLED, BOXED]


def test_they_count_in_the_content_hash():
    provenance = Provenance(format="csv", labels="table")
    corpora = [Corpus(studies=[replace(study, id="a")], provenance=provenance) for study in (PLAIN, LABELLED, BOXED)]
    assert len({corpus.content_hash for corpus in corpora}) == 3
