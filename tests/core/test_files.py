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


SHORT = [
    "3 × 2 cm",
    "3×2 cm",
    "30°",
    "café",
    "José",
    "é",
    "the patient’s",
    "“tram track”",
    "“CAFÉ”",
    "5 µm ± 1",
    "a – b",
]
PADDING = "1,The heart is normal.\n" * 10_000  # More than a detector reads unless told to.


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_one_character_outside_ascii_reads_right(encoding):
    texts = [*SHORT, "", "BM: 3 × 2\r", "é\r\n\x1a", f"{PADDING}3 × 2 cm", f"{PADDING}José"]
    assert [decode_text(text.encode(encoding)) for text in texts] == texts


@pytest.mark.parametrize("stray", [b"\x92", b"\xe9", b"\xa0", b"\xb0", b"\x81", b"\xff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_stray_byte_does_not_garble_the_rest_of_utf8(encoding, stray):
    texts = [f"Seen: {text}." for text in (*SHORT, "≥ 5 mm", "≤3 cm²")]
    read = [decode_text(f"{text}\nNo".encode(encoding) + stray + b" change.") for text in texts]
    assert [text.partition("\n")[0] for text in read] == texts


@pytest.mark.parametrize("text", ["MÃ¼ller.png", "a\x85b", "模型"])
def test_valid_utf8_is_never_repaired(text):
    assert decode_text(text.encode()) == text


def test_a_binary_file_can_still_be_told_by_its_nulls():
    assert "\0" in decode_text(bytes(range(256)))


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
