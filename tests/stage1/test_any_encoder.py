import pytest
import torch
import transformers as hf

from recap.core.errors import RecapError
from recap.core.settings.schema import EncoderSettings
from stage1.encoder import VisionEncoder

SMALL = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}
VISION = {**SMALL, "image_size": 32, "patch_size": 8}
TEXT = {**SMALL, "vocab_size": 8, "bos_token_id": 0, "eos_token_id": 1}
# Each with its patches a side and its width.
LAYOUTS = {
    "swin": (lambda: hf.SwinConfig(image_size=32, embed_dim=8, depths=[1, 1], num_heads=[1, 2], window_size=2), 4, 16),
    "siglip": (lambda: hf.SiglipConfig(vision_config=VISION, text_config=TEXT), 4, 16),
    "clip": (lambda: hf.CLIPConfig(vision_config=VISION, text_config=TEXT), 4, 16),
    "convnext": (lambda: hf.ConvNextConfig(num_stages=2, hidden_sizes=[4, 12], depths=[1, 1]), 4, 12),
    "registers": (lambda: hf.Dinov2WithRegistersConfig(**VISION, num_register_tokens=8), 4, 16),
}


def published(folder, config, **changes):
    hf.AutoModel.from_config(config).save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text('{"size": {"shortest_edge": 36}, "crop_size": {"height": 32}}')
    return EncoderSettings(**{"name": str(folder), "image_size": "own", "pooling": "class_mean_max", **changes})


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_encoder_is_read_at_its_own_size_and_survives_saving(layout, tmp_path):
    config, side, width = LAYOUTS[layout]
    settings = published(tmp_path / "hub", config(), finding_grid=2)
    encoder = VisionEncoder.from_settings(settings)
    pixels = torch.randint(0, 256, (2, 32, 32, 3), dtype=torch.uint8)
    features = encoder(pixels)
    assert (encoder.image_size, features.tokens.shape, features.patches.shape) == (
        32,
        (2, 1 + side**2, width),
        (2, 4, width),
    )
    torch.testing.assert_close(features.patches.mean(dim=1), features.tokens[:, 1:].mean(dim=1))
    encoder.save(tmp_path / "saved")
    torch.testing.assert_close(VisionEncoder.load(tmp_path / "saved", settings)(pixels).tokens, features.tokens)


def test_only_the_last_blocks_are_tuned(tmp_path):
    encoder = VisionEncoder.from_settings(published(tmp_path, hf.Dinov2Config(**VISION), tuned_layers=1))
    tuned = {name for name, parameter in encoder.backbone.named_parameters() if parameter.requires_grad}
    assert tuned == {
        name for name, _ in encoder.backbone.named_parameters() if ".1." in name or name.startswith("layernorm")
    }
    with pytest.raises(RecapError, match="has 2 blocks"):
        VisionEncoder.from_settings(published(tmp_path, hf.Dinov2Config(**VISION), tuned_layers=3))


@pytest.mark.parametrize("config", [hf.BertConfig(**TEXT), hf.ViTMAEConfig(**VISION)], ids=["text", "masking"])
def test_a_model_that_does_not_encode_whole_images_is_refused(config, tmp_path):
    with pytest.raises(RecapError, match="must encode whole images"):
        VisionEncoder.from_settings(published(tmp_path, config))
