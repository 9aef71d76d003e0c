"""Small stand-ins with the layouts of Swin-B and LLaMA-2, and a run of `hcllm-cpu` on them."""

import pytest
import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast, SwinConfig, SwinForImageClassification

from recap.core.settings.loading import load_any_settings
from recap.core.studies.store import load_corpus
from recap.metrics import scoring
from recap.metrics.nlg.meteor import MeteorUnavailable
from tests.conftest import run_recap


def _unavailable(*_):
    raise MeteorUnavailable("left out of this test.")


@pytest.fixture(scope="module", autouse=True)
def _without_meteor():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scoring, "meteor_counts", _unavailable)
        yield


@pytest.fixture(scope="module", autouse=True)
def _own_cache(tmp_path_factory):
    """Training notes there where the stand-ins lie."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
        yield


@pytest.fixture(scope="session")
def corpus(phantom_corpus):
    return load_corpus(phantom_corpus)


@pytest.fixture(scope="session")
def stand_ins(corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stand_ins")
    pieces = Tokenizer(models.BPE(unk_token="<unk>"))
    pieces.pre_tokenizer, pieces.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    trainer = trainers.BpeTrainer(vocab_size=400, special_tokens=["<unk>", "<s>", "</s>"], show_progress=False)
    pieces.train_from_iterator(corpus.training_reports(), trainer)
    # Like LLaMA's, it has no padding token.
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=pieces, unk_token="<unk>", bos_token="<s>", eos_token="</s>")
    tokenizer.save_pretrained(folder / "llama")
    torch.manual_seed(0)
    llama = LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=32,
        intermediate_size=48,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        max_position_embeddings=512,
        initializer_range=0.2,
    )
    LlamaForCausalLM(llama).save_pretrained(folder / "llama")
    # Four stages, from 224 pixels to 7 by 7 tokens, under a classifier.
    swin = SwinConfig(embed_dim=4, depths=[1, 1, 1, 1], num_heads=[1, 1, 2, 2], mlp_ratio=1.0)
    SwinForImageClassification(swin).save_pretrained(folder / "swin")
    return folder


@pytest.fixture(scope="session")
def on_stand_ins(stand_ins):
    return [f"language_model.name={stand_ins / 'llama'}", f"encoder.name={stand_ins / 'swin'}", "precision=fp32"]


@pytest.fixture(scope="session")
def quick(on_stand_ins):
    """Overrides of `hcllm-cpu`."""
    return [*on_stand_ins, "limit=12", "training.max_steps=2", "generation.max_length=8"]


@pytest.fixture(scope="session")
def options(quick):
    return lambda *more: ["--preset", "hcllm-cpu", *(word for each in (*quick, *more) for word in ("--set", each))]


@pytest.fixture(scope="session")
def build(corpus, phantom_corpus, quick):
    """An untrained task."""
    from recap.models.hcllm.training import build_task

    return lambda *more: build_task(corpus, load_any_settings("hcllm-cpu", [*quick, *more]), phantom_corpus / "cache")


@pytest.fixture(scope="session")
def hcllm_run(phantom_corpus, options, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hcllm") / "run"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scoring, "meteor_counts", _unavailable)
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
        run_recap("run", phantom_corpus, *options(), "--out", folder)
    return folder
