"""Settings under which both stages train in a second or two."""

from recap.core.settings.loading import load_settings

TINY = [
    "encoder.image_size=32",
    "encoder.token_grid=2",
    "encoder.scratch.width=16",
    "encoder.scratch.layers=1",
    "encoder.scratch.heads=2",
    "graph.min_word_count=2",
    "graph.min_spatial_count=2",
    "graph.min_temporal_count=2",
    "graph.top_k=4",
    "generation.samples=2",
    "history.partial_dropout=0",
    "max_length=40",
    "stage2.grounded=false",  # Grounding has a run of its own, since it leaves little of a barely trained model's text.
    "stage1.epochs=2",
    "stage1.validate_every=1",
    "stage2.epochs=4",
    "stage2.validate_every=2",
    "stage2.learning_rate=0.01",
    "stage2.width=24",
    "stage2.heads=2",
    "stage2.feed_forward_width=32",
    "stage2.positions=64",
]


def tiny_settings(*overrides):
    return load_settings("demo", [*TINY, *overrides])


def set_options(*overrides):
    """The size of the encoder from scratch is left out beside another encoder, where it would be refused."""
    is_named = any(override.startswith("encoder.name=") for override in overrides)
    tiny = [each for each in TINY if not (is_named and each.startswith("encoder.scratch."))]
    return [word for override in [*tiny, *overrides] for word in ("--set", override)]


def tiny_options(*overrides):
    return ["--preset", "demo", *set_options(*overrides)]
