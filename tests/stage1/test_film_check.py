import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

from benchmarks.film_check import noise, print_refusals
from recap import Pipeline
from recap.core.checksums import write_checksums
from recap.core.errors import RecapError
from recap.core.images.loading import load_image
from recap.core.studies.store import load_corpus, save_corpus
from recap.core.training.weights import digest_weights
from stage1.film_check import INVERTED, LATERAL, NOT_A_CHEST, ON_ITS_SIDE, UPSIDE_DOWN, FilmCheck
from tests.tiny import tiny_options


def side_view(film):
    """The phantom draws no laterals. This stands in for one: a single lung, with air above and on one side."""
    width, height = film.size
    return film.crop((-width // 3, -height // 3, width // 2, height)).resize(film.size)


@pytest.fixture(scope="module")
def frontals(phantom_corpus):
    return [study.image for study in load_corpus(phantom_corpus).split("train")]


@pytest.fixture(scope="module")
def unseen(phantom_corpus):
    return [load_image(study.image) for study in load_corpus(phantom_corpus).split("test")[:10]]


@pytest.fixture(scope="module")
def check(frontals):
    return FilmCheck.fit(frontals, [side_view(load_image(path)) for path in frontals[:20]], seed=0, steps=90)


CHANGES = {
    "none": (lambda film: film, None),
    "mirrored": (ImageOps.mirror, None),
    "larger and oblong": (lambda film: film.resize((500, 420)), None),
    "tinted": (lambda film: ImageOps.colorize(film, "navy", "ivory"), None),
    "16 bits": (lambda film: Image.fromarray(np.asarray(film).astype(np.uint16) * 257), None),
    "turned left": (lambda film: film.rotate(90), ON_ITS_SIDE),
    "turned right": (lambda film: film.rotate(270), ON_ITS_SIDE),
    "turned over": (lambda film: film.rotate(180), UPSIDE_DOWN),
    "inverted": (ImageOps.invert, INVERTED),
    "both": (lambda film: ImageOps.invert(film.rotate(180)), f"{UPSIDE_DOWN} and {INVERTED}"),
    "lateral": (side_view, LATERAL),
    "blank": (lambda film: Image.new("L", film.size), NOT_A_CHEST),
    "four pixels a side": (lambda film: film.resize((1, 1)).resize((4, 4)), NOT_A_CHEST),
}


@pytest.mark.parametrize("name", CHANGES)
def test_an_unseen_film_passes_or_is_refused_with_the_cause(check, unseen, name):
    change, cause = CHANGES[name]
    assert {check.fault(change(film)) for film in unseen} == {cause}


def test_noise_is_refused_and_counted(check, capsys):
    print_refusals(check.fault, {"static": noise(seed=0)["Gaussian noise"]})
    assert capsys.readouterr().out.split(maxsplit=1) == ["static", f"100 of  100 refused  100 {NOT_A_CHEST}\n"]


def test_a_saved_check_gives_the_same_answers(check, unseen, tmp_path):
    check.save(tmp_path)
    loaded = FilmCheck.load(tmp_path)
    assert digest_weights(loaded) == digest_weights(check)
    assert [loaded.fault(unseen[0].rotate(degrees)) for degrees in (0, 180)] == [None, UPSIDE_DOWN]


def test_the_seed_alone_decides_the_fit_and_other_randomness_is_left_alone(frontals):
    def fitted(seed):
        return digest_weights(FilmCheck.fit(frontals[:3], [], seed=seed, steps=1))

    first = fitted(1)
    torch.rand(1)
    state = torch.get_rng_state()
    assert first == fitted(1) != fitted(2)
    assert torch.equal(torch.get_rng_state(), state)


def test_a_check_that_has_learned_little_lets_good_films_pass(frontals, unseen):
    check = FilmCheck.fit(frontals[:8], [], seed=0, steps=3)
    assert {check.fault(film) for film in unseen} == {None}


def test_there_must_be_a_film_to_learn_from():
    with pytest.raises(RecapError, match="no frontal radiograph"):
        FilmCheck.fit([], [], seed=0)


@pytest.fixture(scope="module")
def checking_model(check, tiny_run, tmp_path_factory):
    model = shutil.copytree(tiny_run / "model", tmp_path_factory.mktemp("checking") / "model")
    check.save(model / "stage1")
    write_checksums(model)
    return model


def test_a_turned_film_is_refused_unless_forced(cli, checking_model, tiny_run, unseen, tmp_path):
    unseen[0].rotate(90).save(turned := tmp_path / "turned.png")
    refused = cli("report", checking_model, turned)
    assert refused.status == 2 and ON_ITS_SIDE in refused.err and "--force" in refused.err and not refused.out
    for kind in ("text", "json", "html", "fhir"):
        assert ON_ITS_SIDE in cli("report", checking_model, turned, "--force", "--format", kind).out
    assert json.loads(cli("report", tiny_run, turned, "--format", "json").out)["report"]  # It has no check.


def test_the_pipeline_checks_the_prior_too_and_force_passes_a_photograph(checking_model, unseen):
    pipeline = Pipeline.from_pretrained(checking_model)
    draft = pipeline.report(unseen[0], prior_image=ImageOps.invert(unseen[5]), prior_report="Small left effusion.")
    assert not draft.follow_up and INVERTED in draft.warnings[0]
    sunset = ImageOps.colorize(Image.linear_gradient("L"), "red", "yellow")
    with pytest.raises(RecapError, match="in colour"):
        pipeline.report(sunset)
    assert any("Forced: the image is in colour" in each for each in pipeline.report(sunset, force=True).warnings)


def test_training_on_real_films_fits_and_saves_the_check(cli, check, phantom_corpus, tmp_path, monkeypatch):
    corpus = load_corpus(phantom_corpus)
    save_corpus(replace(corpus, provenance=replace(corpus.provenance, synthetic=False)), tmp_path / "corpus")
    given = []
    monkeypatch.setattr("stage1.training._FEWEST_FILMS", 10)
    monkeypatch.setattr(FilmCheck, "fit", lambda frontals, laterals, seed: given.extend(frontals) or check)
    assert cli("stage1", tmp_path / "corpus", *tiny_options("stage1.max_steps=1"), "--out", tmp_path).status == 0
    assert given == [study.image for study in corpus.split("train")]
    assert digest_weights(FilmCheck.load(tmp_path / "stage1")) == digest_weights(check)
