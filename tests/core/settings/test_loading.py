from pathlib import Path

import pytest

from recap.core.errors import RecapError
from recap.core.settings.loading import load_any_settings, load_settings
from recap.core.settings.options import preset_names
from recap.core.settings.reference import reference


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


@pytest.mark.parametrize(
    ("preset", "override", "needs"),
    [
        ("cpu", "encoder.scratch.width=32", "encoder.name=scratch"),
        ("cpu", "encoder.tuned_layers=2", "tune_encoder=true"),
        ("cpu", "stage1.augmentation=shift", "stage1.tune_encoder=true"),
        ("cpu", "stage2.encoder_learning_rate=0.1", "stage2.tune_encoder=true"),
        ("demo", "stage1.folds=3", "stage1.tune_encoder=false"),
        ("paper-mimic-cxr", "stage1.finding_rate=2", "stage1.thresholds=prevalence"),
        ("paper-mimic-cxr", "generation.compose=true", "generation.samples"),
        ("hcllm-cpu", "lora.alpha=4", "lora.rank"),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused_by_name(preset, override, needs):
    with pytest.raises(RecapError, match=f"{override.partition('=')[0]} would do nothing here: it needs {needs}"):
        load_any_settings(preset, [override])


def test_a_preset_file_is_held_to_its_own_combination_and_not_to_an_overrides(tmp_path):
    assert load_settings("cpu", ["generation.samples=0"]).generation.compose
    (tmp_path / "own.toml").write_text("[generation]\ncompose = true")
    with pytest.raises(RecapError, match=r"generation\.compose would do nothing"):
        load_settings(str(tmp_path / "own.toml"))
    assert load_settings(str(tmp_path / "own.toml"), ["generation.samples=4"]).generation.compose


def test_a_preset_that_the_first_release_printed_still_loads(tmp_path):
    (tmp_path / "own.toml").write_text("stage1.max_grad_norm = 1.0\nseed = 4")
    assert load_settings(str(tmp_path / "own.toml")).seed == 4


def test_the_help_lists_every_preset(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "400")
    assert set(preset_names()) <= set(cli("run", "--help").out.replace(",", " ").split())


def test_the_reference_is_that_of_the_schema():
    assert (Path(__file__).parents[3] / "docs" / "settings.md").read_text(encoding="utf-8") == reference()
