"""What the first release wrote, in ../shared/released/1, keeps opening. Its README gives the terms."""

import json
import os
import re
import shutil

import pytest

from graph_builder.graph import ProgressionGraph
from recap import Pipeline
from recap.core.errors import RecapError
from recap.core.settings.hcllm import HcllmSettings
from recap.core.settings.loading import as_flat, flatten, without_removed
from recap.core.settings.stored import EARLIER_BEHAVIOUR, read_any_settings, stored_settings
from recap.core.studies.store import load_corpus
from recap.experiments.runs.folder import RunFolder
from recap.metrics.predictions import read_predictions


@pytest.fixture
def released(shared, tmp_path):
    folder = shutil.copytree(shared / "released" / "1", tmp_path / "1", copy_function=shutil.copyfile)
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o700)
    for image in folder.glob("corpus/images/*"):
        os.utime(image, (0, 0))
    return folder


def test_the_corpus_opens_with_every_study_label_and_prior(released):
    corpus, manifest = load_corpus(released / "corpus"), json.loads((released / "corpus" / "corpus.json").read_text())
    assert corpus.content_hash == manifest["content_hash"] == "8f8941796b5b35b3"  # It covers all three.
    assert len(corpus.studies) == len(list(released.glob("corpus/images/*")))


def test_the_graph_opens_with_every_node_and_word_list(released):
    stored, graph = json.loads((released / "graph.json").read_text()), ProgressionGraph.load(released / "graph.json")
    assert graph.as_triples() == stored["triples"]
    assert {word for words in stored["triples"].values() for word in words} <= set(graph.nodes)


def test_the_model_gives_the_same_drafts(cli, released):
    assert cli("generate", released / "model", released / "corpus", "--out", released / "now.csv").status == 0
    assert read_predictions(released / "now.csv") == read_predictions(released / "drafts.csv")


def test_the_model_serves_as_init(cli, released):
    trial = ["--limit", 2, "--set", "stage1.max_steps=1", "--set", "stage2.max_steps=1", "--set", "max_length=8"]
    for command in ("stage1", "stage2"):
        where = ["--init", released / "model", "--out", released / "tuned"]
        assert cli(command, released / "corpus", "--preset", "demo", *trial, *where).status == 0
    assert Pipeline.from_pretrained(released / "tuned").report(min(released.glob("corpus/images/*"))).observations


@pytest.mark.parametrize(
    "name", ["stage2/network.safetensors", "stage1/heads.safetensors", "stage1/encoder/model.safetensors"]
)
def test_the_model_has_no_checksums_but_an_interrupted_copy_is_refused(released, name):
    sound = (released / "model" / name).read_bytes()
    (released / "model" / name).write_bytes(sound[: len(sound) // 2].ljust(len(sound), b"\0"))
    with pytest.raises(RecapError, match=f"{name} is damaged"):
        Pipeline.from_pretrained(released / "model")


def test_stored_settings_owe_nothing_to_todays_defaults(released):
    stored = json.loads((released / "model" / "settings.json").read_text())
    del stored["format_version"]
    assert as_flat(read_any_settings(released / "model")) == EARLIER_BEHAVIOUR["recap"] | without_removed(
        flatten(stored)
    )
    del stored["compatibility"]
    with pytest.raises(RecapError, match="lacks compatibility"):
        stored_settings(stored, released)
    baseline = HcllmSettings().model_dump(mode="json")
    assert baseline["generation"].pop("ban_false_priors")
    assert not stored_settings(baseline, released).generation.ban_false_priors


def test_the_run_gives_the_same_figures_and_a_review(cli, released):
    def rows(table):
        found = re.findall(r"^\|([^|]*)\|(.*\d.*)$", table, re.MULTILINE)
        return {(name.strip(" *"), *re.findall(r"\d*\.\d+", cells)) for name, cells in found}

    table = cli("table", released / "run")
    stored = (released / "table.md").read_text().replace("RECAP", "RECAP+")  # The run has our additions.
    assert table.status == 0 and rows(table.out) >= rows(stored) != set()
    assert cli("review", released / "run", "--out", released / "review").status == 0


def test_the_run_resumes_without_training_and_then_notices_other_pixels(cli, released):
    command, run = (
        ["run", released / "corpus", "--preset", released / "run/run.json", "--out", released / "run"],
        RunFolder(released / "run"),
    )
    with (run.model / "README.md").open("a") as card:
        card.write("\nMy note.\n")
    outcome = cli(*command, "--set", "generation.samples=0", "--set", "generation.beams=1")
    assert outcome.status == 0 and "Stage 1: already done" in outcome.err and "Stage 2: already done" in outcome.err
    assert "failed" not in outcome.err and "--redo" not in outcome.err
    assert run.control("reference").metrics.exists() and (run.model / "README.md").read_text().endswith("My note.\n")
    image = released / "corpus" / "images" / f"{load_corpus(released / 'corpus').split('train')[0].id}.png"
    image.write_bytes(image.read_bytes()[:-1] + b"x")
    assert "the train images' content was" in cli(*command).err


def test_redo_trains_the_run_again_if_its_images_are_newer(cli, released):
    command = ["stage1", released / "corpus", "--preset", released / "run/run.json", "--out", released / "run"]
    os.utime(min(released.glob("corpus/images/*")), (2**32, 2**32))
    assert "already done" in (outcome := cli(*command)).err and "add --redo" in outcome.err
    assert "Stage 1 runs again" in cli(*command, "--redo").err
