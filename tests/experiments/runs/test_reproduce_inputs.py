import zipfile

import pytest

from recap.core.errors import RecapError
from recap.core.studies.store import load_corpus
from recap.experiments.runs.reproduce_inputs import ReproductionInputs, ensure_corpus
from recap.prepare.mimic.reports import find_reports
from tests.invented.mimic import write_download


def test_a_finished_download_and_a_corrected_report_are_noticed(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "physionet").mkdir()
    release, folder = write_download(tmp_path / "physionet", studies=12).release, tmp_path / "corpus"
    with zipfile.ZipFile(find_reports(None, release)) as zipped:
        zipped.extractall(tmp_path / "texts")
    inputs = ReproductionInputs(format="mimic-cxr", source=release, reports=tmp_path / "texts", labeller="rules")
    late = {path: path.read_bytes() for path in sorted(release.rglob("*.jpg"))[-6:]}
    for path in late:
        path.unlink()
    ensure_corpus(inputs, folder)
    ensure_corpus(inputs, folder)
    partial = len(load_corpus(folder).studies)

    for path, content in late.items():
        path.write_bytes(content)
    with pytest.raises(RecapError, match="otherwise: images"):
        ensure_corpus(inputs, folder)
    ensure_corpus(inputs, folder, redo=True)
    assert len(load_corpus(folder).studies) > partial

    report = min((tmp_path / "texts").rglob("s*.txt"))
    report.write_bytes(report.read_bytes().swapcase())  # Of the same size.
    with pytest.raises(RecapError, match="otherwise: reports"):
        ensure_corpus(inputs, folder)
