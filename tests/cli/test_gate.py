"""Every command either writes nothing, or refuses to replace a file that it did not write."""

import shutil
from importlib.metadata import version

import pytest
import typer

from recap import phantom
from recap.cli import app
from recap.core.studies.store import load_corpus
from tests.tiny import tiny_options

COMMANDS = typer.main.get_command(app).commands
READERS = {"settings"}
# For each command that writes: where the user's file lies, and the arguments.
WRITERS = {
    "demo": ("out/corpus/studies.parquet", "--patients 20 --out {out}"),
    "prepare": ("out/studies.parquet", "r2gen {source} --out {out}"),
    "phantom-archive": ("out/README.dcm", "--out {out}"),
    "inspect": ("corpus/contact_sheet.png", "{tmp}/corpus"),
    "label": ("out", "{drafts} --text-column reference --out {out}"),
    "graph": ("out", "{corpus} --out {out}"),
    "stage1": ("out/stage1/thresholds.json", "{corpus} {tiny} --redo --out {out}"),
    "stage2": ("out/model/settings.json", "{corpus} {tiny} --stage1 {run} --redo --out {out}"),
    "run": ("out/test/predictions.csv", "{corpus} {tiny} --redo --out {out}"),
    "reproduce": ("out/test/reproduction.txt", "{source} --redo --out {out}"),
    "generate": ("out", "{run} {corpus} --out {out}"),
    "score": ("out/metrics.json", "{drafts} --out {out}"),
    "evaluate": ("out", "{run} {corpus} --out {out}"),
    "review": ("out/index.html", "{run} --out {out}"),
    "table": ("out", "{run} --out {out}"),
    "tables": ("out/tables/results.json", "{corpus} {tiny} --out {out}"),
    "report": ("out.txt", "{run} {image} --out {out}.txt"),
    "serve": ("out/studies.csv", "{run} --port 0 --keep {out}"),
    "import": ("out/settings.json", "{source} --out {out}"),
}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    phantom.write_source(folder := tmp_path_factory.mktemp("gate") / "source", patients=20, seed=1)
    return folder


def options_of(command):
    """Of a group, those that each of its commands has."""
    members = getattr(COMMANDS[command], "commands", {command: COMMANDS[command]}).values()
    return set.intersection(*({name for parameter in each.params for name in parameter.opts} for each in members))


def test_the_version_is_that_of_the_package(cli):
    assert cli("--version").out == f"recap {version('recap-cxr')}\n"


def test_every_command_is_listed_as_writing_or_not():
    assert COMMANDS.keys() == READERS | WRITERS.keys()
    assert [command for command in WRITERS if "--overwrite" not in options_of(command)] == []
    assert [command for command in READERS if "--out" in options_of(command)] == []


@pytest.mark.parametrize("command", WRITERS)
def test_a_users_file_is_refused_by_name_and_left_intact(cli, command, source, phantom_corpus, tiny_run, tmp_path):
    place, arguments = WRITERS[command]
    if command == "inspect":
        shutil.copytree(phantom_corpus, tmp_path / "corpus", ignore=shutil.ignore_patterns("cache"))
    theirs = tmp_path / place
    theirs.parent.mkdir(parents=True, exist_ok=True)
    theirs.write_text("Years of work.")
    known = {"tmp": tmp_path, "out": tmp_path / "out", "source": source, "corpus": phantom_corpus, "run": tiny_run}
    known |= {"drafts": tiny_run / "test" / "predictions.csv", "image": load_corpus(phantom_corpus).studies[0].image}
    words = [tiny_options() if word == "{tiny}" else [word.format(**known)] for word in arguments.split()]

    outcome = cli(command, *(word for some in words for word in some))
    assert outcome.status == 2 and theirs.read_text() == "Years of work."
    assert str(tmp_path / place.split("/")[0]) in outcome.err and "--overwrite" in outcome.err
