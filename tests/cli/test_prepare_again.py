"""What `prepare` and `label` may replace, and what they leave behind."""

import os
import shutil
import subprocess
from unittest.mock import Mock

import numpy as np
import pytest

from recap.core import files
from recap.core.images.cache import ImageCache
from recap.core.studies.store import load_corpus, save_corpus
from recap.reports.labellers.chexbert.cache import LabelCache
from tests.invented.dicom import ALPHA, BETA, visit, write_image
from tests.invented.tables import write_download


@pytest.fixture
def table(tmp_path):
    return write_download("csv", tmp_path / "source", patients=3)


@pytest.fixture
def prepare(cli, table, tmp_path):
    return lambda *options, source=table: cli("prepare", "csv", source, "--out", tmp_path / "c", *options)


@pytest.mark.parametrize("recorded", [True, False], ids=["now", "first release"])
def test_only_the_same_sources_corpus_is_replaced(prepare, table, tmp_path, recorded):
    prepare()
    folder, corpus = tmp_path / "c", load_corpus(tmp_path / "c")
    if not recorded:
        shutil.rmtree(folder)
        save_corpus(corpus, folder)
    (folder / "notes.txt").write_text("mine")
    other = write_download("csv", tmp_path / "other", patients=4)
    refused = prepare(source=other)
    assert refused.status == 2 and str(table) in refused.err and load_corpus(folder) == corpus
    assert prepare("--sections", "impression", source=table.parent).status == 0
    assert prepare("--overwrite", source=other).status == 0
    assert (len(load_corpus(folder).studies), (folder / "notes.txt").read_text()) == (12, "mine")


def test_a_source_is_the_same_wherever_the_reader_found_it_but_not_a_folder_above(cli, prepare, table, tmp_path):
    source = write_download("openi", tmp_path / "iu", patients=1)
    assert [cli("prepare", "openi", source, "--out", tmp_path / "iu-corpus").status for _ in range(2)] == [0, 0]
    assert prepare(source=write_download("csv", table.parent / "below", patients=1)).status == 0
    assert "something else" in prepare(source=table.parent).err


def test_labels_replace_only_the_same_tables_labels(cli, table, tmp_path):
    def label(source, out, *options):
        return cli("label", source, "--text-column", "report", "--out", out, *options).status

    before, out, other = table.read_bytes(), tmp_path / "labels.csv", shutil.copy(table, tmp_path / "other.csv")
    assert (label(table, table), table.read_bytes()) == (2, before)
    assert [label(table, out), label(table, out), label(other, out), label(other, out, "--overwrite")] == [0, 0, 2, 0]


def test_what_a_killed_prepare_left_is_swept(prepare, tmp_path, monkeypatch):
    with subprocess.Popen(["true"]) as ended:
        ended.wait()
    with monkeypatch.context() as killed:  # It gets as far as the manifest, and cleans nothing up.
        killed.setattr(os, "getpid", lambda: ended.pid)
        killed.setattr(files, "remove", lambda _: None)
        killed.setattr("recap.core.studies.store.write_versioned", Mock(side_effect=KeyboardInterrupt))
        prepare()
    assert list(tmp_path.glob(".c.*/studies.parquet"))
    prepare()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["c", "source"]


def test_a_removed_patient_leaves_every_cache(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    reports, folder = ["Small left effusion.", "No pneumothorax."], tmp_path / "c"
    paths = [
        write_image(tmp_path / "pacs" / f"IM{n}", AccessionNumber=f"00{n}", **visit(n, "20240101", patient=patient))
        for n, patient in ((1, ALPHA), (2, BETA))
    ]
    (tmp_path / "ris.csv").write_text(f"AccessionNumber,report\n001,{reports[0]}\n002,{reports[1]}")
    arguments = ("prepare", "dicom", tmp_path / "pacs", "--reports", tmp_path / "ris.csv", "--out", folder)
    assert cli(*arguments).status == 0
    rows = {str(path): np.full(4, 1234.5 * n, np.float32) for n, path in enumerate(paths, 1)}
    shape = {"kind": "test", "recipe": 0, "shape": (4,), "dtype": np.float32}
    ImageCache(folder / "cache", rows, **shape, compute=lambda names: np.stack([rows[name] for name in names]))
    LabelCache("test").write(dict.fromkeys(reports, (1,)))
    (folder / "contact_sheet.png").write_text("both patients")
    paths[1].unlink()
    assert cli(*arguments).status == 0
    cached = b"".join(path.read_bytes() for path in (folder / "cache").rglob("*") if path.is_file())
    assert [rows[str(path)].tobytes() in cached for path in paths] == [True, False]
    assert not list(tmp_path.rglob("*headers.jsonl"))
    assert list(LabelCache("test").read(reports)) == reports[:1] and not (folder / "contact_sheet.png").exists()
    assert not any(path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir(), *tmp_path.glob("home/*/*")))
