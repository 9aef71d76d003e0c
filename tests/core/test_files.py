import os

import pytest

from recap.core import files
from recap.core.errors import RecapError
from recap.core.files import atomic_file, decode_text, read_versioned, write_versioned


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "file.txt"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_file(path) as scratch:
        scratch.write_text("half of the ne")
        raise KeyboardInterrupt
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("file.txt", "old")]


def test_a_newer_format_is_refused(tmp_path):
    write_versioned(tmp_path / "file.json", {"value": 1}, version=2)
    assert read_versioned(tmp_path / "file.json", version=2)["value"] == 1
    with pytest.raises(RecapError, match="Upgrade recap"):
        read_versioned(tmp_path / "file.json", version=1)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_text_reads_the_same_in_any_usual_encoding(encoding):
    assert decode_text("Café sign, 3×4 mm.".encode(encoding)) == "Café sign, 3×4 mm."


def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with pytest.raises(RecapError, match="is a pipe"), atomic_file(pipe) as scratch:
        scratch.write_text("lost")
    assert pipe.is_fifo()


@pytest.mark.parametrize("text", ["[" * 100_000 + "]" * 100_000, "1" * 5_000], ids=["deep", "long"])
def test_json_beyond_the_parsers_limits_gets_a_message(tmp_path, text):
    (tmp_path / "odd.json").write_text(text)
    with pytest.raises(RecapError, match=r"odd\.json is nested too deeply"):
        read_versioned(tmp_path / "odd.json", version=1)


def test_a_file_is_hashed_again_only_when_it_changes_even_if_size_and_date_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_CLOCK_TICK_NS", -(10**9))
    (image := tmp_path / "image").write_bytes(b"name")
    before, missing = files.content_digests([image, tmp_path / "missing"], tmp_path)
    with monkeypatch.context() as patch:
        patch.delattr(files, "digest_file")
        assert files.content_digests([image], tmp_path) == [before]
    status = image.stat()
    while image.stat().st_ctime_ns == status.st_ctime_ns:
        image.write_bytes(b"mask")
        os.utime(image, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert files.content_digests([image], tmp_path) != [before]
    assert missing == ""
