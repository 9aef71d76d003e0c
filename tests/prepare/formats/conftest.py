import pytest

from recap.core.studies.store import load_corpus


@pytest.fixture
def prepare(run, tmp_path):
    """The corpus that the test file's own `run` writes."""

    def prepare(*lines, **keywords):
        outcome = run(*lines, **keywords)
        assert outcome.status == 0, outcome.err
        return load_corpus(tmp_path / "c")

    return prepare
