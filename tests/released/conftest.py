from tests.experiments.runs.conftest import _without_meteor  # noqa: F401
