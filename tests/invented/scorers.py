"""Tiny models with random weights, laid out as those that BERTScore and RadGraph-F1 fetch."""

import json

import torch
import transformers as hf

WORDS = "[PAD] [UNK] [CLS] [SEP] [MASK] a b . , no small large left right effusion edema mild the lungs are clear"


def write_bert(folder, config):
    folder.mkdir(parents=True)
    (folder / "vocab.txt").write_text("\n".join(WORDS.split()))
    (folder / "tokenizer_config.json").write_text('{"model_max_length": 64}')
    torch.manual_seed(0)
    hf.AutoModel.from_config(config).save_pretrained(folder)


def write_distilbert(folder):
    write_bert(folder, hf.DistilBertConfig(vocab_size=32, dim=16, n_heads=2, hidden_dim=16, initializer_range=0.3))


def write_radgraph(folder):
    from radgraph.allennlp.data import Vocabulary
    from radgraph.allennlp.modules.text_field_embedders import BasicTextFieldEmbedder
    from radgraph.allennlp.modules.token_embedders import PretrainedTransformerMismatchedEmbedder
    from radgraph.dygie.models.dygie import DyGIE

    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    write_bert(folder / "bert", hf.BertConfig(vocab_size=32, **sizes))
    bert = {"model_name": str(folder / "bert"), "max_length": 8}  # Longer texts are read in pieces.
    vocabulary = Vocabulary()
    vocabulary.add_tokens_to_namespace(["", "Observation::definitely present"], f"{folder.name}__ner_labels")
    vocabulary.add_tokens_to_namespace(["modify"], f"{folder.name}__relation_labels")
    vocabulary.save_to_files(str(folder / "vocabulary"))
    events = {"trigger_spans_per_word": 0.3, "argument_spans_per_word": 0.8, "loss_weights": {}}
    modules = {"ner": {}, "coref": {"spans_per_word": 0.3, "max_antecedents": 9}, "relation": {"spans_per_word": 0.5}}
    model = {
        "modules": modules | {"events": events},
        "feature_size": 4,
        "max_span_width": 2,
        "target_task": "relation",
        "feedforward_params": {"num_layers": 1, "hidden_dims": 8, "dropout": 0.0},
        "loss_weights": {"ner": 1.0, "relation": 1.0, "coref": 0.0, "events": 0.0},
    }
    unread = {"type": "dygie", "initializer": {}, "module_initializer": {}}
    config = {
        "dataset_reader": {"max_span_width": 2, "token_indexers": {"bert": bert}},
        "model": model | unread | {"embedder": {"token_embedders": {"bert": bert}}},
    }
    (folder / "config.json").write_text(json.dumps(config))
    embedder = BasicTextFieldEmbedder({"bert": PretrainedTransformerMismatchedEmbedder(**bert)})
    weights = DyGIE(vocab=vocabulary, embedder=embedder, **model).state_dict()
    for name, tensor in weights.items():
        if name.startswith(("_ner.", "_relation.")) and name.endswith("bias"):
            tensor.fill_(1.0 if name.startswith("_ner.") else 0.0)  # Otherwise it finds no entity.
        elif name.startswith("_relation.") and tensor.is_floating_point():
            tensor.normal_()
    torch.save(weights, folder / "weights.th")
