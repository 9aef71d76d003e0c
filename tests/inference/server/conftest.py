import socket
import tempfile

import httpx
import pytest

from recap import Pipeline
from recap.core.studies.store import load_corpus
from recap.inference.server.page.desk import Desk
from recap.inference.server.server import serving
from recap.inference.server.service import ModelIdentity, Service
from recap.phantom.examples import drawn_examples


@pytest.fixture(scope="session")
def service(tiny_run):
    return Service(Pipeline.from_pretrained(tiny_run), ModelIdentity.of("tiny", tiny_run / "model"))


@pytest.fixture(scope="session")
def desk(service):
    return Desk(service, drawn_examples())


@pytest.fixture(scope="session")
def running(desk):
    with serving(desk, socket.create_server(("127.0.0.1", 0))) as address:
        yield address


@pytest.fixture
def address(running, tmp_path, monkeypatch):
    """The server's. Every test that uses it also checks that no temporary file is left."""
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    yield running
    assert list(temporary.iterdir()) == []


@pytest.fixture(scope="session")
def client():
    with httpx.Client(timeout=120, trust_env=False) as client:
        yield client


@pytest.fixture(scope="session")
def pairs(phantom_corpus):
    corpus = load_corpus(phantom_corpus)
    return [(study, corpus.prior_of(study)) for study in corpus.studies if study.prior_id]
