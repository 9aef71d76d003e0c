"""The manual's links, commands and examples. test_extending.py runs extending.md's, and test_api.py serve.md's."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import typer

from recap import phantom
from recap.cli import app
from recap.core.settings.loading import load_settings
from recap.core.studies.store import load_corpus

ROOT = Path(__file__).parents[1]
MANUAL = [ROOT / "README.md", ROOT / "data" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
pages = pytest.mark.parametrize("page", [*MANUAL, ROOT / "CHANGELOG.md"], ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page, language):
    return [code for kind, code in FENCED.findall(page.read_text()) if kind == language]


def commands(page, program):
    """The arguments of each line that starts the program, by itself or through a launcher."""
    lines = "".join(blocks(page, "")).replace("\\\n", " ").splitlines()
    starts = (re.search(rf"(?:^|\.venv/bin/| -m ){program} (.*)", line) for line in lines)
    return [shlex.split(start[1], comments=True) for start in starts if start]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pages
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), f"{target}#{anchor}"


def test_the_source_files_that_the_manual_names_exist():
    text = "".join(page.read_text() for page in MANUAL)
    named = re.findall(r"\b(?:recap|stage[12]|graph_builder|benchmarks|tests)/[\w/]+\.(?:py|toml|sh)\b", text)
    named += [f"benchmarks/{name}.py" for name in re.findall(r"-m benchmarks\.(\w+)", text)]
    assert len(named) > 20 and [name for name in named if not (ROOT / name).exists()] == []


@pytest.mark.parametrize(
    "arguments", [each for page in MANUAL for each in commands(page, "recap")], ids=lambda each: " ".join(each[:2])
)
def test_a_command_has_only_options_and_settings_that_exist(arguments):
    name, *rest = arguments
    command = typer.main.get_command(app).commands[name]
    if hasattr(command, "commands"):
        command = command.commands[rest.pop(0)]
    given, surplus, _ = command.make_parser(typer.Context(command)).parse_args(rest)
    assert given and not surplus
    if "--preset" in rest:
        overrides = [rest[index + 1] for index, word in enumerate(rest) if word == "--set"]
        load_settings(rest[rest.index("--preset") + 1], overrides)


def test_make_has_every_target_and_variable():
    makefile = (ROOT / "Makefile").read_text()
    words = {word for page in MANUAL for arguments in commands(page, "make") for word in arguments}
    patterns = [rf"\$\({word.split('=')[0]}\)" if "=" in word else rf"^{word}:" for word in words]
    assert len(words) > 10 and [each for each in patterns if not re.search(each, makefile, re.MULTILINE)] == []


@pytest.fixture
def workplace(tiny_run, phantom_corpus, tmp_path, monkeypatch):
    """A working directory with the files that the manual's examples name."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(tiny_run, "runs/demo")
    current, prior, *_ = load_corpus(phantom_corpus).studies
    shutil.copy(current.image, "current.png")
    shutil.copy(prior.image, "prior.png")
    Path("prior.txt").write_text("FINDINGS: Small left pleural effusion.")


@pytest.mark.parametrize("page", ["README.md", "docs/report.md"])
def test_the_python_examples_print_a_draft(page, workplace, capsys):
    (example,) = blocks(ROOT / page, "python")
    exec(example, {})
    assert capsys.readouterr().out.strip().endswith(".")


def test_the_python_example_of_scoring_runs():
    (example,) = blocks(ROOT / "docs" / "scoring.md", "python")
    exec(example, names := {})
    assert list(names["scores"].per_study["rouge_l"]) == pytest.approx([6 / 7, 1])


def test_the_commands_that_draft_one_study_run(cli, workplace):
    explained, corrected = (each for each in commands(ROOT / "docs" / "report.md", "recap") if "current.png" in each)
    assert cli(*explained).status == 0 and "<html" in Path("draft.html").read_text()
    assert cli(*corrected).status == 0


def test_the_phantoms_example_writes_a_corpus_and_its_source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (example,) = blocks(ROOT / "docs" / "phantom.md", "python")
    exec(example.replace("1540", "12"), names := {})
    assert names["write_corpus"] is phantom.write_corpus
    assert len({study.patient_id for study in load_corpus(Path("data/phantom")).studies}) == 12
    assert Path("data/phantom-source/annotation.json").exists()
