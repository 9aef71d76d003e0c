import json
import shutil

import pytest
import torch

from recap import Pipeline


@pytest.fixture
def folder(shared, tmp_path):
    """The checkpoints, without the files that hold the answers."""
    unwanted = shutil.ignore_patterns("expected.json", "results.json", "images")
    copy = shutil.copytree(shared / "parity", tmp_path / "original", ignore=unwanted, copy_function=shutil.copyfile)
    for path in [copy, *copy.iterdir()]:
        path.chmod(0o755)
    return copy


def edit_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def edit_checkpoint(path, change):
    tensors = torch.load(path, weights_only=True)
    change(tensors)
    torch.save(tensors, path)


def test_the_vocabulary_may_come_from_a_corpus(cli, folder, parity_corpus, tmp_path):
    assert cli("import", folder, "--out", tmp_path / "a").status == 0
    (folder / "annotation.json").unlink()
    outcome = cli("import", folder, "--out", tmp_path / "b")
    assert outcome.status == 2 and "--corpus" in outcome.err
    assert cli("import", folder, "--corpus", parity_corpus, "--out", tmp_path / "b").status == 0
    assert (tmp_path / "a" / "vocabulary.json").read_bytes() == (tmp_path / "b" / "vocabulary.json").read_bytes()


def test_a_vocabulary_of_the_wrong_size_is_refused(cli, folder, tmp_path):
    outcome = cli("import", folder, "--set", "min_count=3", "--set", "max_length=64", "--out", tmp_path / "model")
    assert outcome.status == 2 and "the checkpoint's has 104" in outcome.err
    assert not (tmp_path / "model").exists()


def test_sizes_come_from_the_configuration(cli, folder, shared, tmp_path):
    def drop_last_layers(tensors):
        for name in [name for name in tensors if "decoder.layers.2." in name or "rgcn.layers.2." in name]:
            del tensors[name]

    edit_checkpoint(folder / "stage2" / "pytorch_model.bin", drop_last_layers)
    edit_json(folder / "stage2" / "config.json", lambda config: config.update(decoder_layers=2, num_rgcnlayer=2))
    assert cli("import", folder, "--set", "max_length=9", "--out", tmp_path / "model").status == 0
    draft = Pipeline.from_pretrained(tmp_path / "model").report(min((shared / "parity" / "images").iterdir()))
    assert 0 < len(draft.raw_report.split()) <= 8


@pytest.mark.parametrize(
    ("edit", "file", "change", "message"),
    [
        (edit_checkpoint, "stage2/pytorch_model.bin", lambda all: all.pop("controller.0.weight"), "reasoner.gate"),
        (edit_checkpoint, "stage1/pytorch_model.bin", lambda all: all.pop("observation_det.bias"), "detection.bias"),
        (edit_checkpoint, "stage1/pytorch_model.bin", lambda all: all.pop("visual_extractor.layernorm.bias"), "ViT"),
        (edit_checkpoint, "stage1/pytorch_model.bin", lambda all: all.update(code=shutil.which), "more than tensors"),
        (edit_json, "vit/config.json", lambda config: config.update(num_hidden_layers=1), "ViT"),
        (edit_json, "triples.json", lambda triples: triples["Edema:Positive"].insert(0, "chest"), "differ in chest"),
        (edit_json, "stage2/config.json", lambda config: config.pop("topk"), "lacks topk"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused(cli, folder, tmp_path, edit, file, change, message):
    edit(folder / file, change)
    outcome = cli("import", folder, "--out", tmp_path / "model")
    assert outcome.status == 2 and message in outcome.err
