import numpy as np
import pytest
import torch

from recap.core.studies.observations import FINDINGS, Observation, Progression
from recap.core.studies.store import load_corpus
from stage1.calibration import Calibration
from stage1.encoder import VisionEncoder
from stage1.heads import HeadTargets, ObservationHeads
from stage1.heat_maps import heat_maps
from stage1.image_sources import LiveImages
from stage1.patch_heads import PatchPooling
from stage1.predictor import ObservationPredictor, Views, decide, view_logits
from stage1.thresholds import Probabilities, Thresholds, maximise_expected_f1
from tests.tiny import tiny_settings

EDEMA, EFFUSION, FRACTURE = map(FINDINGS.index, ("Edema", "Pleural Effusion", "Fracture"))


@pytest.fixture(scope="module")
def model(phantom_corpus):
    torch.manual_seed(0)
    encoder = VisionEncoder.from_settings(tiny_settings("encoder.views=2", "encoder.finding_grid=4").encoder).eval()
    paths = [study.image for study in load_corpus(phantom_corpus).studies[:3]]
    return ObservationHeads(encoder, per_finding=True), LiveImages(encoder), paths


def test_swapping_the_studies_swaps_better_and_worse(model):
    heads, images, (first, second, _) = model
    forward, backward = view_logits(heads, images, [Views(first, prior=second), Views(second, prior=first)]).change
    torch.testing.assert_close(forward[:, [1, 0, 2, 3]], backward)
    assert not torch.allclose(forward, backward)


def test_a_lateral_view_changes_its_own_study_alone(model):
    heads, images, (first, second, third) = model
    mixed = view_logits(heads, images, [Views(first), Views(second, third)]).classification
    plain = view_logits(heads, images, [Views(first), Views(second)]).classification
    torch.testing.assert_close(mixed[0], plain[0])
    torch.testing.assert_close(mixed[1:], view_logits(heads, images, [Views(second, third)]).classification)
    assert not torch.allclose(mixed[1], plain[1])


def test_one_clear_patch_is_not_averaged_away():
    scores = torch.zeros(1, 64, 1).index_fill(1, torch.tensor(9), 5.0)
    assert PatchPooling(64, 1)(scores).item() == pytest.approx(np.log((np.exp(20) + 63) / 64) / 4)


def test_a_heat_map_points_at_the_patch_that_the_head_reads(model):
    _, images, (path, *_) = model
    heads = ObservationHeads(images.encoder)
    with torch.no_grad():
        patches = images([path]).patches[0]
        heads.start_from_zero(None)
        heads.pooling.places[6, 13 + EDEMA] = 5
        heads.classification.weight[EDEMA] = 0.1 * (patches[6] - patches.mean(dim=0))
    maps = heat_maps(ObservationPredictor(images.encoder, heads, Thresholds()), path)
    assert np.unravel_index(maps[EDEMA].argmax(), (4, 4)) == (1, 2)
    assert maps[EDEMA].max() == 1 and not maps[FRACTURE].any()


def test_a_present_finding_moves_and_an_absent_one_can_only_resolve():
    present, change = np.zeros((1, 14)), np.tile([0.0, 0, 0, 1], (1, 13, 1))
    present[0, EDEMA] = 1
    change[0, [EDEMA, EFFUSION, FRACTURE]] = [[0.1, 0.2, 0.1, 0.6], [0.8, 0, 0, 0.2], [0, 0.9, 0, 0.1]]
    (found,) = decide(Probabilities(present, present, np.ones((1, 3)), change), Thresholds(), [0])
    assert found.finding_progressions == (("Edema", Progression.WORSE), ("Pleural Effusion", Progression.BETTER))
    assert found.progressions == (Progression.BETTER, Progression.WORSE)
    assert found.observations[:2] == (Observation("Edema", True), Observation("Pleural Effusion", False))


@pytest.fixture(scope="module")
def overconfident():
    """True probabilities, labels drawn from them, and what a head with logits three times too large would say."""
    rng = np.random.default_rng(0)
    logits = rng.normal(-2, 1.2, (3000, 14))
    truth = 1 / (1 + np.exp(-logits))
    return truth, (rng.random(truth.shape) < truth).astype(float), 1 / (1 + np.exp(-3 * logits))


def test_calibration_recovers_the_true_probabilities(overconfident):
    truth, labels, stated = overconfident
    calibration = Calibration.fit(stated[:300], labels[:300], labels[300:])
    assert np.abs(calibration(stated) - truth).mean() < 0.02 < np.abs(stated - truth).mean()
    assert Calibration.fit(stated, 0 * labels, labels) is None


def test_thresholds_from_300_studies_come_near_the_best_f1(overconfident, tmp_path):
    def targets(labels):
        return HeadTargets(torch.tensor(labels), torch.tensor(labels), torch.zeros(0, 3), torch.zeros(0, 13))

    def f1(called):
        return 2 * (called * labels)[:, :13].sum() / (called + labels)[:, :13].sum()

    truth, labels, stated = overconfident
    validation = Probabilities(np.ones((300, 14)), stated[:300], np.zeros((0, 3)))
    maximise_expected_f1(validation, targets(labels[:300]), targets(labels[300:])).save(tmp_path / "thresholds.json")
    thresholds = Thresholds.load(tmp_path / "thresholds.json")
    called = thresholds.calibration(stated) > thresholds.positive
    assert f1(called) > max(f1(truth > level) for level in np.linspace(0.05, 0.6, 23)) - 0.01 > f1(stated > 0.5)
