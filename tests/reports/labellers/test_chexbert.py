import subprocess
import sys
from fractions import Fraction

import pytest
import torch

from recap.core.errors import RecapError
from recap.reports.labellers import load_labeller
from recap.reports.labellers.chexbert.model import load_chexbert
from tests.invented.chexbert import VOCABULARY, invent_tensors, write_checkpoint

REPORTS = ["No pleural effusion.", "Left opacity and edema. " * 9, "", "The heart is normal.", "Tube at 4.5 cm \ud800"]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "recap"


def labeller(folder, **options):
    return load_labeller(f"chexbert:{write_checkpoint(folder, **options)}")


def test_the_encoder_is_bert_whatever_the_padding(tmp_path):
    from transformers import BertConfig, BertModel

    tensors = invent_tensors(width=128)
    sizes = {"hidden_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 256}
    saved = {name.removeprefix("bert."): tensor for name, tensor in tensors.items() if name.startswith("bert.")}
    bert = BertModel.from_pretrained(None, config=BertConfig(vocab_size=len(VOCABULARY), **sizes), state_dict=saved)
    rows = [[2, 9, 8, 30, 41, 3], [2, 3], [2, 50, 3]]
    alone = torch.stack([bert(torch.tensor([row])).last_hidden_state[0, 0] for row in rows])
    model = load_chexbert(write_checkpoint(tmp_path, tensors=tensors), torch.device("cpu"))
    assert torch.allclose(model.encode(rows), alone, atol=1e-4)


def test_labelling_is_silent_and_leaves_the_random_state_alone(tmp_path, capfd):
    before = torch.get_rng_state()
    labeller(tmp_path).label(REPORTS)
    assert torch.equal(torch.get_rng_state(), before) and capfd.readouterr() == ("", "")


def test_classes_are_blank_positive_negative_uncertain(tmp_path):
    tensors = invent_tensors()
    for index in range(14):
        tensors[f"linear_heads.{index}.bias"][index % 4] = 100
    assert labeller(tmp_path, tensors=tensors).label(["a"]) == [((None, 1, 0, -1) * 4)[:14]]


def test_every_layout_gives_the_same_labels_batched_or_alone(tmp_path):
    expected = labeller(tmp_path).label(REPORTS)
    assert len(set(expected)) == len(REPORTS)
    for prefix, position_ids in (("", False), ("", True), ("module.", True)):
        other = labeller(tmp_path / f"{prefix}{position_ids}", prefix=prefix, position_ids=position_ids)
        assert [other.label([report])[0] for report in REPORTS] == expected


def test_case_spacing_and_text_past_512_tokens_make_no_difference(tmp_path):
    reader = labeller(tmp_path)
    assert len(set(reader.label(["no edema .", " NO\n  Edema."]))) == 1
    assert len(set(reader.label(["no edema " * 255, "no edema " * 255 + "left effusion " * 300]))) == 1


def test_the_cache_repeats_the_labels_without_torch_and_holds_no_text(tmp_path, cache):
    expected = labeller(tmp_path).label(REPORTS)
    script = (
        "import sys; from recap.reports.labellers import load_labeller;"
        f"print(load_labeller({f'chexbert:{tmp_path}'!r}).label({REPORTS!r}), 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == f"{expected} False\n"
    (file,) = cache.iterdir()
    assert b"effusion" not in file.read_bytes()


def test_other_weights_have_another_name_and_cache(tmp_path):
    first = labeller(tmp_path)
    name, labels = first.name, first.label(REPORTS)
    second = labeller(tmp_path, tensors=invent_tensors(seed=1))
    assert second.name != name and second.label(REPORTS) != labels


def test_a_damaged_cache_costs_only_a_warning(tmp_path, cache, capsys):
    expected = labeller(tmp_path).label(REPORTS)
    next(cache.iterdir()).write_bytes(b"damaged" * 200)
    assert load_labeller(f"chexbert:{tmp_path}").label(REPORTS) == expected
    assert capsys.readouterr().err.count("without the cache") == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"linear_heads.13.weight": None}, "lacks linear_heads.13.weight"),
        ({"bert.embeddings.word_embeddings.weight": None}, "not CheXbert's"),
        ({"bert.embeddings.token_type_ids": torch.zeros(4)}, "unexpected tensors: bert.embeddings.token_type_ids"),
        ({"linear_heads.2.bias": torch.zeros(2)}, "wrong shape: linear_heads.2.bias"),
        ({"bert.encoder.layer.1.output.dense.bias": None}, "lacks bert.encoder.layer.1.output.dense.bias"),
        ({"bert.pooler.dense.weight": torch.zeros(3, 3)}, "wrong shape: bert.pooler.dense.weight"),
        ({"linear_heads.2.bias": Fraction(1, 2)}, "tensors alone"),
        ({"bert.embeddings.word_embeddings.weight": torch.zeros(9, 32)}, "was trained with 9"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused(tmp_path, change, message):
    tensors = {name: tensor for name, tensor in {**invent_tensors(), **change}.items() if tensor is not None}
    with pytest.raises(RecapError, match=message):
        labeller(tmp_path, tensors=tensors).label(["a"])


@pytest.mark.parametrize("length", [0, 10, 3000, -100])
def test_a_checkpoint_that_is_cut_short_is_refused(tmp_path, length):
    path = write_checkpoint(tmp_path)
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(RecapError, match="cut short"):
        load_labeller(f"chexbert:{path}").label(["a"])


def test_the_hub_is_asked_for_the_published_file(tmp_path, monkeypatch):
    served = {("StanfordAIMI/RRG_scorers", "chexbert.pth"): write_checkpoint(tmp_path).parent}
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *file: None)
    monkeypatch.setattr("recap.core.pretrained._commit", lambda *_: None)
    monkeypatch.setattr(
        "huggingface_hub.snapshot_download", lambda name, *, allow_patterns, **_: served[name, *allow_patterns]
    )
    assert load_labeller("chexbert").name == load_labeller(f"chexbert:{tmp_path}").name
    (tmp_path / "vocab.txt").unlink()
    with pytest.raises(RecapError, match=r"vocab.txt of google-bert/bert-base-uncased cannot be fetched.*beside"):
        load_labeller("chexbert")


@pytest.mark.parametrize(("name", "message"), [("chexbert:absent.pth", "does not exist"), ("chexbert:", "names no")])
def test_a_missing_checkpoint_fails_before_any_work(name, message):
    with pytest.raises(RecapError, match=message):
        load_labeller(name)
