"""The whole product on a simulated accelerator, and proof that the simulation notices what a real one would."""

import inspect
import textwrap
from contextlib import nullcontext

import pytest
import torch

from recap import Pipeline, Prior
from recap.core.studies.store import load_corpus
from recap.core.training.devices import default_device
from recap.metrics import scoring
from recap.metrics.nlg.meteor import MeteorUnavailable
from recap.phantom.archive import IMAGES, REPORTS
from stage1 import encoder
from stage2.decoding.beam_search import beam_search
from stage2.decoding.sampling import sample
from stage2.training import train_stage2
from tests.conftest import run_recap
from tests.simulated_device import DeviceError, is_on_device, on_simulated_device, simulated_device, step_waits, waits  # noqa: F401
from tests.tiny import tiny_options

QUICK = ("limit=8", "max_length=8", "stage1.epochs=1", "stage2.epochs=1", "encoder.token_grid=3")
# Between them, these take both sides of every setting that chooses a route for tensors.
VARIANTS = {
    "frozen": (
        *("stage1.tune_encoder=false", "stage1.thresholds=expected_f1", "stage2.select_by=loss", "encoder.views=2"),
        *("encoder.finding_grid=3", "history.priors=2", "history.elapsed=true", "history.partial_dropout=0.5"),
        *("generation.guidance=0.5", "generation.no_repeat_ngram=3", "precision=fast", "stage2.dropout=0.1"),
    ),
    "tuned": (
        *("stage2.tune_encoder=true", "stage1.augmentation=paper", "stage1.progression_head=study"),
        *("encoder.pooling=pooler", "encoder.finding_grid=null", "stage1.thresholds=fixed", "compatibility=true"),
        *("stage2.constraints.similarity=1", "stage2.constraints.contrastive=1", "stage2.constraints.structural=1"),
        "stage2.micro_batch_size=4",
    ),
}


@pytest.fixture(scope="module", autouse=True)
def _without_meteor():
    def unavailable(*_):
        raise MeteorUnavailable("left out of this test.")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scoring, "meteor_counts", unavailable)
        yield


@pytest.fixture(scope="module")
def corpus_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("devices")
    with on_simulated_device():
        run_recap("phantom-archive", "--out", folder / "archive", "--patients", 12)
        source, reports = folder / "archive" / IMAGES, folder / "archive" / REPORTS
        run_recap("prepare", "dicom", source, "--reports", reports, "--out", folder / "corpus")
    return folder / "corpus"


@pytest.fixture(scope="module")
def follow_up(phantom_corpus):
    """The arguments of `Pipeline.report`."""
    corpus = load_corpus(phantom_corpus)
    study = next(study for study in corpus.split("test") if study.prior_id)
    prior = corpus.prior_of(study)
    return {"image": study.image, "priors": [Prior(image=prior.image, report=prior.report)]}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_model_trains_drafts_takes_corrections_and_explains(variant, corpus_folder, follow_up, tmp_path, step_waits):  # noqa: F811
    options = tiny_options(*QUICK, *VARIANTS[variant])
    with on_simulated_device() as device:
        assert default_device() == device
        run_recap("run", corpus_folder, *options, "--out", tmp_path / "run")
        for stage in ("stage1", "stage2"):
            run_recap(stage, corpus_folder, *options, "--init", tmp_path / "run", "--out", tmp_path / "tuned")
        pipeline = Pipeline.from_pretrained(tmp_path / "run")
        assert all(
            map(is_on_device, [*pipeline._model.generator.parameters(), *pipeline._model.predictor.parameters()])
        )
        draft = pipeline.report(**follow_up, observations={"Edema": "positive"}, explain=True)
    assert {"Stage 1", "Stage 2"} <= step_waits.keys() and not any(step_waits.values()), step_waits
    assert draft.follow_up and draft.explanation.heat_maps
    assert [each.name for each in draft.observations if each.corrected] == ["Edema"]


def test_a_draft_on_the_device_is_the_one_on_the_cpu(tiny_run, follow_up):
    expected = Pipeline.from_pretrained(tiny_run).report(**follow_up)
    with on_simulated_device():
        draft = Pipeline.from_pretrained(tiny_run).report(**follow_up)
    assert draft.report == expected.report
    assert [each.status for each in draft.observations] == [each.status for each in expected.observations]


def plant(monkeypatch, function, sound, faulty):
    """Changes a piece of the function's source, for one test."""
    function = inspect.unwrap(function)
    source, namespace = textwrap.dedent(inspect.getsource(function)), dict(function.__globals__)
    assert sound in source
    exec(source.replace(sound, faulty), namespace)
    monkeypatch.setattr(function, "__code__", inspect.unwrap(namespace[function.__name__]).__code__)


@pytest.mark.parametrize(
    ("function", "sound", "faulty", "message"),
    [
        (sample, ".log(), device)", ".log(), 'cpu')", "two devices"),
        (beam_search, ".cpu().nonzero()", ".numpy().nonzero()", "NumPy"),
        (beam_search, "ranked[row, rank]", "ranked.double()[row, rank]", "float64"),
    ],
    ids=["noise left behind", "numpy", "float64"],
)
def test_an_error_planted_in_decoding_is_found(function, sound, faulty, message, tiny_run, follow_up, monkeypatch):
    plant(monkeypatch, function, sound, faulty)
    with on_simulated_device(), pytest.raises(DeviceError, match=message):
        Pipeline.from_pretrained(tiny_run).report(**follow_up)


def test_heads_left_on_the_cpu_are_found(corpus_folder, tmp_path, monkeypatch):
    plant(monkeypatch, train_stage2, "predictor.to(device)", "pass")
    with on_simulated_device(), pytest.raises(DeviceError, match="two devices"):
        run_recap("run", corpus_folder, *tiny_options(*QUICK), "--out", tmp_path / "run")


def test_a_planted_pool_that_does_not_divide_is_found(corpus_folder, tmp_path, monkeypatch):
    def pool(patches, grid):
        return torch.nn.functional.adaptive_avg_pool2d(patches.mT.unflatten(2, (4, 4)), grid).flatten(2).mT

    monkeypatch.setattr(encoder, "_pool_patches", pool)
    with on_simulated_device(), pytest.raises(DeviceError, match="from 4 to 3"):
        run_recap("run", corpus_folder, *tiny_options(*QUICK), "--out", tmp_path / "run")


@pytest.mark.parametrize(
    ("code", "allowed"),
    [
        ("there + here", False),
        ("there + here[0]", True),
        ("here[0].add_(there[0])", False),
        ("torch.stack([there[0], here[0]])", False),
        ("there[here.long()]", True),
        ("here[there.long()]", False),
        ("there[:] = here", True),
        ("there[[0, 1]] = here", False),
        ("here.copy_(there).numpy()", True),
        ("there.view(1, 2).detach().numpy()", False),
        ("there.cpu().double().numpy()", True),
        ("there.double().cpu()", False),
        ("here.double().to(there.device)", False),
        ("there.normal_(generator=torch.Generator())", False),
    ],
)
def test_the_rules_are_those_of_torch(code, allowed, simulated_device):  # noqa: F811
    names = {"torch": torch, "here": torch.ones(2), "there": torch.ones(2, device=simulated_device)}
    with nullcontext() if allowed else pytest.raises(DeviceError):
        exec(code, names)
    assert is_on_device(names["there"]) and not is_on_device(names["here"])


@pytest.mark.parametrize(
    ("code", "count"),
    [
        ("there[0].item(), bool(there[0]), float(there[0]), there.tolist(), there.cpu()", 5),
        ("there.nonzero(), there[there > 0], there.unique()", 3),
        ("there[[0]], there[here.long()], here.to(there), torch.tensor([1], device=there.device)", 4),
        ("there.copy_(here); there[:] = here", 2),
        ("there[0], there[there.long()], there.sum(), here.tolist(), here.to(there.device, non_blocking=True)", 0),
    ],
)
def test_the_waits_are_those_of_cuda(code, count, simulated_device):  # noqa: F811
    names = {"torch": torch, "here": torch.ones(2), "there": torch.ones(2, device=simulated_device)}
    with waits() as found:
        exec(code, names)
    assert len(found) == count
