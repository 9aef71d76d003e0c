"""The Makefile's own recipes, from raw files to scores. make prints them, and they run in this process."""

import json
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.invented import mimic, tables
from tests.tiny import TINY

pytestmark = pytest.mark.usefixtures("without_controls")

ROOT = Path(__file__).resolve().parents[1]
QUICK = " ".join([*TINY, "max_length=12", "stage1.epochs=1", "stage2.epochs=1", "min_count=1"])
MIMIC_SOURCES = {
    "mimic-cxr": lambda download: download.release,
    "longitudinal-mimic": lambda download: download.release,
    "mimic-abn": lambda download: download.write_abn(),
    "ms-cxr-t": lambda download: download.write_ms_cxr_t(),
}


def recipes(target, **variables):
    """The arguments of each `recap` command that the target runs."""
    assignments = [f"{name}={value}" for name, value in variables.items()]
    make = ["make", "--dry-run", "--no-print-directory", "--assume-old=.venv/.installed", target, *assignments]
    printed = subprocess.run(make, cwd=ROOT, check=True, capture_output=True, text=True).stdout
    lines = printed.replace("\\\n", " ").splitlines()
    return [shlex.split(line)[1:] for line in lines if line.startswith(".venv/bin/recap")]


@pytest.mark.parametrize("form", ["csv", "openi", "iu-kaggle", "chexpert-plus", *MIMIC_SOURCES])
def test_make_all_takes_each_format_to_scores(cli, tmp_path, form):
    raw, run, options = tmp_path / "raw", tmp_path / "Ann's run", ""
    if form in MIMIC_SOURCES:
        download = mimic.write_download(raw, studies=60)
        source = MIMIC_SOURCES[form](download)
        options = "" if source == download.release else f"--images {download.release}"
    else:
        source = tables.write_download(form, raw)
    for command in recipes("all", FORMAT=form, SOURCE=source, PREPARE_ARGS=options, PRESET="demo", SET=QUICK, RUN=run):
        outcome = cli(*command)
        assert outcome.status == 0, outcome.err
    drafted = json.loads((run / "corpus" / "corpus.json").read_text())["counts"]["test"]["studies"]
    assert f"studies:{drafted}|" in json.loads((run / "test" / "metrics.json").read_text())["signature"]


def test_make_reproduce_passes_its_inputs_on():
    (command,) = recipes(
        "reproduce", SOURCE="a b", SCENE_GRAPHS="s.zip", RADGRAPH="r.json", CHEXBERT="c.pth", RUN="out"
    )
    assert command[:2] == ["reproduce", "a b"]
    assert dict(zip(command[2::2], command[3::2], strict=True)) == {
        "--out": "out",
        "--corpus": "out/corpus",
        "--scene-graphs": "s.zip",
        "--radgraph": "r.json",
        "--labeller": "chexbert:c.pth",
    }


def test_a_borrowed_stage1_is_not_trained():
    assert [command[0] for command in recipes("stage2")] == ["stage1", "stage2"]
    assert [command[0] for command in recipes("stage2", RUN_ARGS="--stage1 other")] == ["stage2"]


def test_make_pretrain_gives_what_init_takes():
    prepare, pretrain = recipes("pretrain", SOURCE="data/nih")
    assert prepare[:3] == ["prepare", "nih", "data/nih"]
    assert pretrain == ["stage1", "runs/cpu-pretrain/corpus", "--preset", "cpu-pretrain", "--out", "runs/cpu-pretrain"]
    for target in ("all", "stage2", "tables"):
        assert recipes(target, SOURCE="data/iu", INIT="a run")[-1][-2:] == ["--init", "a run"]
