"""A model from a folder in the original's layout: stage1/, stage2/, triples.json and annotation.json."""

import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from safetensors.torch import save_file
from torch import Tensor

from graph_builder.graph import ProgressionGraph
from recap.core.errors import RecapError, some_of
from recap.core.files import read_json, write_json
from recap.core.settings.schema import Settings
from recap.core.studies.corpus import Corpus
from recap.core.text.vocabulary import Vocabulary
from recap.core.training.weights import assign_weights
from recap.models.importing import tensors
from recap.models.importing.configuration import imported_settings, read_config, vit_config
from recap.models.recap_model import RecapModel
from stage1.backbones import Normalisation, load_backbone
from stage1.encoder import VisionEncoder
from stage1.heads import ObservationHeads
from stage1.predictor import ObservationPredictor
from stage1.thresholds import Thresholds
from stage2.generator import ReportGenerator


def import_original(folder: Path, corpus: Corpus | None = None, overrides: Iterable[str] = ()) -> RecapModel:
    config_path = folder / "stage2" / "config.json"
    if not config_path.is_file():
        raise RecapError(
            f"{config_path} does not exist. The folder must hold stage1/ and stage2/ (each with config.json and "
            "pytorch_model.bin), triples.json and, unless you give --corpus, annotation.json."
        )
    config = read_config(config_path)
    vit = vit_config(folder, str(config.get("pretrained_visual_extractor", Settings().encoder.name)))
    settings = imported_settings(config, config_path, vit, overrides)
    if not settings.stage2.tune_encoder or settings.ablation != Settings().ablation:
        raise RecapError("stage2.tune_encoder and ablation describe training; an import cannot set them.")

    stage1_path, stage2_path = (tensors.checkpoint_path(folder / stage) for stage in ("stage1", "stage2"))
    stage1, stage2 = tensors.read_checkpoint(stage1_path), tensors.read_checkpoint(stage2_path)
    network = tensors.network_tensors(stage2)
    if "embedding.weight" not in network:
        raise RecapError(f"{stage2_path} lacks lm_head.weight, so it is not a checkpoint of RECAP's Stage 2.")
    reports = corpus.training_reports() if corpus else _training_reports(folder / "annotation.json")
    vocabulary = _vocabulary(reports, settings, rows=len(network["embedding.weight"]))
    graph = _graph(Path(settings.graph.triples or folder / "triples.json"), config, settings, vocabulary)

    encoder = _encoder(tensors.under(tensors.STAGE1_VIT, stage1), vit, settings, stage1_path)
    heads = ObservationHeads(encoder)
    unscaled = dict(heads.named_buffers())
    assign_weights(heads, unscaled | tensors.head_tensors(stage1), source=stage1_path)

    tuned_encoder = _encoder(tensors.under(tensors.STAGE2_VIT, stage2), vit, settings, stage2_path)
    generator = ReportGenerator(tuned_encoder, vocabulary, graph, settings)
    assign_weights(generator.network, network, source=stage2_path)
    return RecapModel(ObservationPredictor(encoder, heads, Thresholds()).eval(), generator.eval())


def _training_reports(path: Path) -> list[str]:
    if not path.is_file():
        raise RecapError(
            f"{path} does not exist, and the checkpoint does not hold its vocabulary. "
            "Put the annotation.json that it was trained on there, or give --corpus."
        )
    annotation = read_json(path)
    try:
        return [str(row["report"]) for row in annotation["train"]]
    except (KeyError, TypeError):
        raise RecapError(f"{path} must hold a list `train` of rows that each have a `report`.") from None


def _vocabulary(reports: Sequence[str], settings: Settings, *, rows: int) -> Vocabulary:
    vocabulary = Vocabulary.build(reports, cleaner=settings.cleaner, min_count=settings.min_count)
    if len(vocabulary) != rows:
        raise RecapError(
            f"The vocabulary rebuilt from {len(reports):,} training reports (min_count={settings.min_count}, "
            f"cleaner={settings.cleaner}) has {len(vocabulary):,} entries, but the checkpoint's has {rows:,}. Give the "
            "reports that it was trained on; for MIMIC-ABN add --set min_count=3 --set max_length=64."
        )
    return vocabulary


def _graph(path: Path, config: Mapping[str, Any], settings: Settings, vocabulary: Vocabulary) -> ProgressionGraph:
    graph = ProgressionGraph.load(path).top(settings.graph.top_k)
    recorded = config["id2entity"]
    nodes = tuple(recorded[key] for key in sorted(recorded, key=int)) if isinstance(recorded, dict) else tuple(recorded)
    if graph.nodes != nodes:
        raise RecapError(
            f"{path} gives {len(graph.nodes)} nodes at top_k={settings.graph.top_k}, but the checkpoint was trained on "
            f"{len(nodes)} (they differ in {some_of(sorted(set(nodes) ^ set(graph.nodes))) or 'order'}). The authors' "
            "MIMIC-CXR script loads the MIMIC-ABN graph: name the right file with --set graph.triples=FILE."
        )
    if unknown := graph.words_outside(vocabulary):
        raise RecapError(
            f"The graph's words {some_of(unknown)} are not in the rebuilt vocabulary, so it cannot be the "
            "checkpoint's. Give the reports that it was trained on."
        )
    return graph


def _encoder(weights: Mapping[str, Tensor], vit: Mapping[str, Any], settings: Settings, source: Path) -> VisionEncoder:
    # Only `from_pretrained` knows how this version of transformers has renamed version 4's tensors.
    with tempfile.TemporaryDirectory() as scratch:
        write_json(Path(scratch, "config.json"), {**vit, "model_type": "vit"})
        save_file({name: tensor.clone() for name, tensor in weights.items()}, Path(scratch, "model.safetensors"))
        try:
            backbone = load_backbone(scratch, needs_pooler=True, exact=True)
        except RecapError:
            raise RecapError(
                f"The ViT in {source} is incomplete, or does not fit {settings.encoder.name!r}. "
                "Put the right config.json in the folder vit/, or download the checkpoint again."
            ) from None
    return VisionEncoder(backbone, settings.encoder, Normalisation())
