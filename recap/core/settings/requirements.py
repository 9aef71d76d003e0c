"""Settings that take effect only beside others. Ablations are no part of this: they keep the full model's settings."""

from collections.abc import Mapping
from typing import Any

from recap.core.settings.schema import SCRATCH


def idle_settings(values: Mapping[str, Any]) -> dict[str, str]:
    """Of `values`, by dotted key, each setting that has no effect, with what it needs."""
    get, scratch = values.get, values["encoder.name"] == SCRATCH
    tuned = any(get(f"{section}.tune_encoder") for section in ("stage1", "stage2", "training"))
    counts = ("graph.min_", "graph.temporal_unit")
    requirements: list[tuple[tuple[str, ...], object, str]] = [
        (("encoder.scratch.",), scratch, "encoder.name=scratch"),
        (("encoder.tuned_layers",), tuned, "tune_encoder=true in some stage"),
        (
            ("stage1.augmentation", "stage1.encoder_learning_rate"),
            get("stage1.tune_encoder"),
            "stage1.tune_encoder=true",
        ),
        (("stage1.size_head",), get("encoder.finding_grid"), "encoder.finding_grid"),
        (("stage1.folds",), not get("stage1.tune_encoder"), "stage1.tune_encoder=false"),
        (
            ("stage1.mention_rate", "stage1.finding_rate"),
            get("stage1.thresholds") != "fixed",
            "stage1.thresholds=prevalence or expected_f1",
        ),
        # An ablation without Stage 1 tunes a scratch encoder in Stage 2.
        (("stage2.encoder_learning_rate",), get("stage2.tune_encoder") or scratch, "stage2.tune_encoder=true"),
        (("stage2.constraints.temperature",), get("stage2.constraints.contrastive"), "stage2.constraints.contrastive"),
        (counts, not get("graph.triples"), "a counted graph, without graph.triples"),
        (
            ("generation.compose", "generation.agreement_weight"),
            get("generation.samples"),
            "generation.samples above 0",
        ),
        (("generation.agreement_weight",), not get("stage2.grounded"), "stage2.grounded=false"),
        # A grounded model always composes.
        (("generation.compose",), get("generation.compose") or not get("stage2.grounded"), "stage2.grounded=false"),
        (("generation.detail_confidence", "generation.hedge_margin"), get("stage2.grounded"), "stage2.grounded=true"),
        (("constraints.temperature",), get("constraints.contrastive"), "constraints.contrastive"),
        (("lora.alpha", "lora.dropout"), get("lora.rank"), "lora.rank"),
        (
            ("language_model.max_prior_length",),
            get("inputs") in ("prior_report", "both"),
            "inputs=prior_report or both",
        ),
    ]
    return {key: needs for keys, met, needs in requirements if not met for key in values if key.startswith(keys)}
