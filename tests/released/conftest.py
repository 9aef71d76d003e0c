from tests.runs.conftest import _without_meteor  # noqa: F401
