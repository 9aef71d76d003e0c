import os
import shutil
import subprocess

import pytest

from recap.core import outputs
from recap.core.errors import RecapError
from recap.core.files import files_under
from recap.core.outputs import Output


def fill(output, **files):
    with output.folder() as scratch:
        for name, text in files.items():
            (scratch / "part").mkdir(exist_ok=True)
            (scratch / "part" / name).write_text(text)


def contents(folder):
    return {name: path.read_text() for name, path in files_under(folder).items() if not name.startswith(".recap")}


def test_only_what_recap_wrote_for_the_same_subject_is_replaced(tmp_path):
    path = tmp_path / "report.txt"
    path.write_text("a radiologist's")
    with pytest.raises(RecapError, match=r"report\.txt exists.*--overwrite"):
        Output(path, "one").write_text("draft")
    Output(path, "one", overwrite=True).write_text("draft")
    Output(path, "one").write_text("better draft")
    assert Output(path, "one").is_written()
    with pytest.raises(RecapError, match="for something else"):
        Output(path, "two").check()
    path.write_text("better draft, corrected")
    with pytest.raises(RecapError, match="has changed"):
        Output(path, "one").write_text("draft")
    assert path.read_text() == "better draft, corrected"


def test_a_file_that_appears_during_the_work_is_kept(tmp_path):
    with pytest.raises(RecapError), Output(tmp_path / "out", "one").file():
        (tmp_path / "out").write_text("theirs")
    assert (tmp_path / "out").read_text() == "theirs"


def test_a_folder_that_was_deleted_is_forgotten(tmp_path):
    for subject in ("one", "two"):
        Output(tmp_path / "out" / "file", subject).write_text("text")
        assert Output(tmp_path / "out" / "file", subject).is_written()
        assert not Output(tmp_path / "out" / "file", "two" if subject == "one" else "one").is_written()
        shutil.rmtree(tmp_path / "out")


def test_lines_resume_after_one_was_cut_short(tmp_path):
    path = tmp_path / "drafts.jsonl"
    first = Output(path, "batch")
    for line in ("one", "two", "three"):
        first.append_line(line)
    os.truncate(path, path.stat().st_size - 3)
    second = Output(path, "batch")
    assert second.lines() == ["one", "two"]
    second.append_line("3")
    assert path.read_text() == "one\ntwo\n3\n"
    path.write_text("one\ntwo\n3\nmy note")
    with pytest.raises(RecapError, match="has changed"):
        Output(path, "batch").append_line("four")


def test_a_folder_keeps_the_users_files_and_loses_only_its_own_old_ones(tmp_path):
    out = tmp_path / "out"
    fill(Output(out, "review"), a="1", b="1")
    (out / "part" / "notes").write_text("mine")
    fill(Output(out, "review"), a="2")
    assert contents(out) == {"part/a": "2", "part/notes": "mine"}
    assert Output(out, "review").is_written()
    with pytest.raises(RecapError, match="notes would be replaced"):
        fill(Output(out, "review"), notes="ours")
    with pytest.raises(RecapError, match="for something else"):
        fill(Output(out, "another review"), a="3")
    (out / "part" / "a").write_text("edited")
    with pytest.raises(RecapError, match="a has changed"):
        Output(out, "review").check()
    fill(Output(out, "review", overwrite=True), a="4")
    assert contents(out) == {"part/a": "4", "part/notes": "mine"}


def test_an_interrupted_folder_leaves_the_old_one_and_nothing_else(tmp_path):
    fill(Output(tmp_path / "model", "model"), a="old")
    with pytest.raises(KeyboardInterrupt), Output(tmp_path / "model", "model").folder() as scratch:
        (scratch / "b").write_text("new")
        raise KeyboardInterrupt
    assert [each.name for each in tmp_path.iterdir()] == ["model"]
    assert contents(tmp_path / "model") == {"part/a": "old"}


def test_a_strangers_folder_is_refused(tmp_path):
    (tmp_path / "thesis.tex").write_text("years of work")
    with pytest.raises(RecapError, match=r"thesis\.tex"):
        fill(Output(tmp_path, "model"), a="1")
    assert contents(tmp_path) == {"thesis.tex": "years of work"}


def test_a_folder_that_was_interrupted_while_it_was_replaced_is_still_ours(tmp_path, monkeypatch):
    out = tmp_path / "out"
    fill(Output(out, "model"), a="1", b="1")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(outputs, "make_folder", lambda _: 1 / 0)
        fill(Output(out, "model"), a="2")
    assert not Output(out, "model").is_written()
    fill(Output(out, "model"), a="3")
    assert contents(out) == {"part/a": "3"}


def test_all_that_is_written_is_private(tmp_path):
    fill(Output(tmp_path / "new" / "folder", "one"), a="1")
    Output(tmp_path / "other" / "file", "one").append_line("text")
    assert {path.stat().st_mode & 0o777 for path in tmp_path.rglob("*")} == {0o600, 0o700}


def test_the_scratch_of_a_killed_process_is_swept_and_that_of_a_living_one_is_not(tmp_path):
    with subprocess.Popen(["true"]) as ended:
        pass
    dead, living = (tmp_path / f".corpus.{process}.partial" for process in (ended.pid, os.getppid()))
    for scratch in (dead, living):
        scratch.mkdir()
        (scratch / "reports").write_text("text")
    fill(Output(tmp_path / "corpus", "one"), a="1")
    assert (dead.exists(), living.exists()) == (False, True)
