import pytest

from tests.invented.mimic import write_download


@pytest.fixture(scope="session")
def download(tmp_path_factory):
    """Shared: tests may add data sets to it, but change nothing."""
    return write_download(tmp_path_factory.mktemp("physionet"), studies=120)


@pytest.fixture
def loose(tmp_path):
    """The same download, with nothing compressed, for a test to edit."""
    return write_download(tmp_path / "loose", studies=120, zipped=False, compressed=False)
