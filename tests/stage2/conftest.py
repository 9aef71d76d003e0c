import pytest
import torch

from graph_builder.building import build_graph
from recap.core.studies.store import load_corpus
from recap.core.text.vocabulary import Vocabulary
from stage1.encoder import VisionEncoder
from stage2.data.cases import gold_case
from stage2.generator import ReportGenerator
from tests.tiny import tiny_settings


@pytest.fixture(scope="session")
def corpus(phantom_corpus):
    return load_corpus(phantom_corpus)


@pytest.fixture(scope="session")
def studies(corpus):
    chosen = corpus.split("train")[:6]
    assert 0 < sum(study.prior_id is not None for study in chosen) < 6
    return chosen


@pytest.fixture(scope="session")
def cases(corpus, studies):
    return [gold_case(corpus, study) for study in studies]


@pytest.fixture(scope="session")
def make_generator(corpus):
    """An untrained Stage 2 whose weights are large enough for every input to matter."""
    vocabulary = Vocabulary.build(corpus.training_reports(), cleaner="clinical", min_count=2)
    graph = build_graph(corpus, vocabulary, tiny_settings().graph)

    def make(*overrides):
        settings = tiny_settings("stage2.initial_deviation=0.3", *overrides)
        torch.manual_seed(0)
        encoder = VisionEncoder.from_settings(settings.encoder)
        return ReportGenerator(encoder, vocabulary, graph if settings.ablation.uses_graph else None, settings).eval()

    return make
