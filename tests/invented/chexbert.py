"""A small checkpoint in CheXbert's layout. Its weights are random: labels vary with the text, and mean nothing."""

import string

import torch

WORDS = "no the is are and of left right heart lungs clear normal pleural effusion edema pneumothorax opacity".split()  # noqa: SIM905
CHARACTERS = string.ascii_lowercase + string.digits
VOCABULARY = [
    *("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"),
    *WORDS,
    *CHARACTERS,
    *string.punctuation,
    *(f"##{character}" for character in CHARACTERS),
]


def invent_tensors(*, seed=0, width=32, layers=2):
    generator = torch.Generator().manual_seed(seed)
    tensors = {}

    def draw(*shape, deviation=1.0):
        return torch.randn(shape, generator=generator) * deviation

    def linear(name, outputs, inputs):
        tensors[f"{name}.weight"] = draw(outputs, inputs, deviation=2 / inputs**0.5)
        tensors[f"{name}.bias"] = draw(outputs, deviation=0.1)

    def norm(name):
        tensors[f"{name}.weight"] = 1 + draw(width, deviation=0.1)
        tensors[f"{name}.bias"] = draw(width, deviation=0.1)

    for name, rows, deviation in (("word", len(VOCABULARY), 1), ("position", 512, 0.3), ("token_type", 2, 0.1)):
        tensors[f"bert.embeddings.{name}_embeddings.weight"] = draw(rows, width, deviation=deviation)
    norm("bert.embeddings.LayerNorm")
    for layer in (f"bert.encoder.layer.{index}" for index in range(layers)):
        for name in ("self.query", "self.key", "self.value", "output.dense"):
            linear(f"{layer}.attention.{name}", width, width)
        norm(f"{layer}.attention.output.LayerNorm")
        linear(f"{layer}.intermediate.dense", 2 * width, width)
        linear(f"{layer}.output.dense", width, 2 * width)
        norm(f"{layer}.output.LayerNorm")
    linear("bert.pooler.dense", width, width)
    for index in range(14):
        linear(f"linear_heads.{index}", 4 if index < 13 else 2, width)
    return tensors


def write_checkpoint(folder, *, tensors=None, prefix="module.", position_ids=False):
    """Writes chexbert.pth, in torch's old file format, and vocab.txt beside it. Returns the checkpoint's path."""
    tensors = dict(tensors or invent_tensors())
    if position_ids:
        tensors["bert.embeddings.position_ids"] = torch.arange(512)[None]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "vocab.txt").write_text("".join(f"{word}\n" for word in VOCABULARY))
    content = {"epoch": 1, "model_state_dict": {prefix + name: tensor for name, tensor in tensors.items()}}
    torch.save(content, folder / "chexbert.pth", _use_new_zipfile_serialization=False)
    return folder / "chexbert.pth"
