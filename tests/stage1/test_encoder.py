import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModel, Dinov2Config, Dinov2Model

from recap.core.errors import RecapError
from recap.core.settings.schema import EncoderSettings
from recap.core.studies.store import load_corpus
from stage1.encoder import VisionEncoder
from stage1.heads import HeadTargets, ObservationHeads, loss_sums
from stage1.image_sources import CachedImages, LiveImages, image_paths
from stage1.predictor import study_logits
from tests.tiny import tiny_settings


@pytest.fixture
def encoder():
    torch.manual_seed(0)
    return VisionEncoder.from_settings(tiny_settings().encoder).eval()


def test_a_published_encoder_keeps_its_normalisation_and_outputs(tmp_path):
    config = Dinov2Config(hidden_size=16, num_hidden_layers=2, num_attention_heads=2, image_size=56, patch_size=14)
    Dinov2Model(config).save_pretrained(tmp_path / "hub")
    (tmp_path / "hub" / "preprocessor_config.json").write_text('{"image_mean": [0, 0.2, 0.4], "image_std": [1, 1, 2]}')
    settings = EncoderSettings(name=str(tmp_path / "hub"), image_size=28, pooling="class_mean_max")
    VisionEncoder.from_settings(settings).save(tmp_path / "saved")

    pixels = torch.randint(0, 256, (2, 28, 28, 3), dtype=torch.uint8)
    normalised = ((pixels / 255 - torch.tensor([0, 0.2, 0.4])) / torch.tensor([1, 1, 2])).permute(0, 3, 1, 2)
    expected = AutoModel.from_pretrained(tmp_path / "hub")(normalised).last_hidden_state
    torch.testing.assert_close(VisionEncoder.load(tmp_path / "saved", settings)(pixels).tokens, expected)


def test_a_missing_tensor_is_an_error(encoder, tmp_path):
    encoder.save(tmp_path)
    tensors = load_file(tmp_path / "model.safetensors")
    del tensors["layernorm.weight"]
    save_file(tensors, tmp_path / "model.safetensors")
    with pytest.raises(RecapError, match=r"lacks layernorm\.weight"):
        VisionEncoder.load(tmp_path, encoder.settings)


def test_cached_features_equal_live_ones_and_are_computed_once(encoder, phantom_corpus, tmp_path):
    corpus = load_corpus(phantom_corpus)
    paths = image_paths(corpus, corpus.split("test"))
    live = LiveImages(encoder)(paths)
    CachedImages(encoder, paths, folder=tmp_path, precision="fp32")
    encoder.register_forward_hook(lambda *_: pytest.fail("the encoder ran again"))
    cached = CachedImages(encoder, paths, folder=tmp_path, precision="fp32")(paths)
    torch.testing.assert_close((cached.summary, cached.tokens), (live.summary, live.tokens))


def test_the_progression_loss_does_not_reach_the_encoder(encoder, phantom_corpus):
    corpus = load_corpus(phantom_corpus)
    studies, heads = corpus.split("train")[:8], ObservationHeads(encoder)
    sums = loss_sums(
        study_logits(heads, LiveImages(encoder), corpus, studies), HeadTargets.of(studies), detection_weight=3
    )
    sums["progression"].backward()
    assert heads.progression.weight.grad.any()
    assert all(parameter.grad is None for parameter in encoder.parameters())
