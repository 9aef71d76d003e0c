import pytest

from recap.core.errors import RecapError
from recap.core.settings.loading import load_any_settings, load_settings, preset_names


@pytest.mark.parametrize("preset", preset_names())
def test_printed_settings_load_as_the_same_preset(cli, tmp_path, preset):
    (tmp_path / "mine.toml").write_text(cli("settings", "--preset", preset).out)
    assert load_any_settings(str(tmp_path / "mine.toml")) == load_any_settings(preset)


@pytest.mark.parametrize("preset", [name for name in preset_names() if not name.startswith("hcllm")])
def test_only_the_paper_presets_keep_the_originals_accidents(preset):
    settings = load_settings(preset)
    paper = preset.startswith("paper")
    assert (settings.compatibility, settings.cleaner == "mimic", settings.stage1.thresholds == "fixed") == (paper,) * 3


def test_the_paper_presets_differ_where_the_paper_does():
    cxr, abn = load_settings("paper-mimic-cxr"), load_settings("paper-mimic-abn")
    assert (cxr.min_count, cxr.max_length, cxr.stage1.epochs, cxr.stage2.epochs) == (10, 104, 5, 10)
    assert (abn.min_count, abn.max_length, abn.stage1.epochs, abn.stage2.epochs) == (3, 64, 10, 5)


def test_overrides_take_their_settings_type():
    overrides = ["stage2.learning_rate=1e-3", "compatibility=True", "encoder.token_grid=null", " ablation = none"]
    settings = load_settings("cpu", overrides)
    assert (settings.stage2.learning_rate, settings.compatibility, settings.encoder.token_grid) == (0.001, True, None)
    assert settings.ablation == "none"


@pytest.mark.parametrize(
    ("preset", "override", "message"),
    [
        ("cpus", "seed=1", "Did you mean 'cpu'"),
        ("cpu", "stage2.epoch=3", "Did you mean 'stage2.epochs'"),
        ("cpu", "top_k=3", "graph.top_k"),
        ("cpu", "stage2.epochs=many", "stage2.epochs cannot be 'many'"),
        ("cpu", "stage2.epochs=0", "greater than 0"),
        ("cpu", "stage2.learning_rate=nan", "finite"),
        ("cpu", "stage2.heads=7", "not a multiple"),
        ("cpu", "seed", "KEY=VALUE"),
        ("hcllm-cpu", "seed=1", "HC-LLM's, which has no stages"),
        ("hcllm-cpu", "stage2.epochs=1", "Unknown setting"),
        ("hcllm-cpu", "language_model.prompt=Report:", "must hold {image} and {history}"),
        ("hcllm-cpu", "lora.rank=4", "training.tune_encoder=true"),
        ("hcllm-cpu", "encoder.views=2", "frontal view alone"),
        ("hcllm-paper", "generation.max_length=50", "min_length 80 is above"),
    ],
)
def test_mistakes_are_named(preset, override, message):
    with pytest.raises(RecapError, match=message):
        load_settings(preset, [override])


@pytest.mark.parametrize("kind", ["recap", "hcllm"])
def test_what_a_preset_file_leaves_out_is_safe(tmp_path, kind):
    (tmp_path / "own.toml").write_text(f'kind = "{kind}"')
    settings = load_any_settings(str(tmp_path / "own.toml"))
    assert (settings.cleaner, settings.protocol, settings.generation.ban_false_priors) == ("clinical", "full", True)
    assert not getattr(settings, "compatibility", False)


@pytest.mark.parametrize("preset", ["paper-mimic-cxr", "paper-mimic-abn", "hcllm-paper"])
def test_the_paper_presets_state_the_papers_cleaner_protocol_and_decoding(preset):
    settings = load_any_settings(preset)
    assert (settings.cleaner, settings.protocol, settings.generation.ban_false_priors) == (
        "mimic",
        settings.kind,
        False,
    )
