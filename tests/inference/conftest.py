import pytest

from recap.core.studies.store import load_corpus
from tests.conftest import run_recap
from tests.tiny import tiny_options

SETTINGS = ("stage2.grounded=true", "stage2.reads_indication=true", "stage2.writes_impression=true")


@pytest.fixture(scope="session")
def grounded_run(phantom_corpus, tmp_path_factory):
    """A tiny grounded run that reads an indication and writes an impression."""
    folder = tmp_path_factory.mktemp("grounded")
    rows = [["id", "patient_id", "image", "date", "split", "report"]]
    for study in load_corpus(phantom_corpus).studies:
        impression = "No acute disease." if study.labels[-1] else study.report.split(". ")[1]
        report = f"INDICATION: Cough.\nFINDINGS: {study.report}\nIMPRESSION: {impression}"
        rows.append([study.id, study.patient_id, study.image, study.time[:10], study.split, f'"{report}"'])
    (folder / "studies.csv").write_text("\n".join(map(",".join, rows)))
    run_recap("prepare", "csv", folder / "studies.csv", "--out", folder / "corpus")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("recap.experiments.runs.base.BaseRun._complete_controls", lambda run: None)
        run_recap("run", folder / "corpus", *tiny_options(*SETTINGS), "--out", folder)
    return folder
