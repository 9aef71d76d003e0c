"""A two-layer LLaMA that knows only a corpus's training reports, on which all of HC-LLM's variants train in minutes.

python -m benchmarks.small_language_model CORPUS FOLDER    # then --set language_model.name=FOLDER
"""

import random
from pathlib import Path

import torch
import typer
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

from recap.core.console import note, run_command
from recap.core.studies.store import load_corpus
from recap.core.text.cleaners import clean_clinical
from recap.core.text.readable import readable
from recap.core.training.schedule import learning_rate_factor

_WIDTH, _POSITIONS, _BATCH_SIZE, _LEARNING_RATE = 64, 256, 8, 5e-3


def main(corpus: Path, folder: Path, steps: int = 600) -> None:
    loaded, texts = load_corpus(corpus), []
    for study in loaded.split("train"):  # As hcllm-cpu prompts, without the image.
        history = (
            f" Prior report: {readable(clean_clinical(prior.report))}" if (prior := loaded.prior_of(study)) else ""
        )
        texts.append(f"{history}\nX-ray report: {readable(clean_clinical(study.report))}")
    pieces = Tokenizer(models.BPE())
    pieces.pre_tokenizer, pieces.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    pieces.train_from_iterator(
        texts, trainers.BpeTrainer(vocab_size=768, special_tokens=["<s>", "</s>"], initial_alphabet=alphabet)
    )
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=pieces, bos_token="<s>", eos_token="</s>")
    rows = [torch.tensor(tokenizer.encode(f"<s>{text}</s>")[:_POSITIONS]) for text in texts]

    torch.manual_seed(0)
    sizes = {"hidden_size": _WIDTH, "intermediate_size": 2 * _WIDTH, "max_position_embeddings": _POSITIONS}
    model = LlamaForCausalLM(
        LlamaConfig(vocab_size=len(tokenizer), num_hidden_layers=2, num_attention_heads=4, **sizes)
    )
    optimizer, chance = torch.optim.AdamW(model.parameters(), fused=True), random.Random(0)
    for step in range(steps):
        labels = torch.nn.utils.rnn.pad_sequence(chance.choices(rows, k=_BATCH_SIZE), True, -100)
        loss = model(input_ids=labels.clamp_min(0), labels=labels).loss
        loss.backward()
        factor = learning_rate_factor(step, total_steps=steps, warmup_share=0.05)
        optimizer.param_groups[0]["lr"] = _LEARNING_RATE * factor
        optimizer.step()
        optimizer.zero_grad()
    note(f"Loss at the last step: {loss.item():.3f}")
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


if __name__ == "__main__":
    run_command(lambda: typer.run(main))
