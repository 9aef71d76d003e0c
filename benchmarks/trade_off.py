"""Wording against findings on validation, as Stage 1's thresholds move, for each way of choosing the draft.

python -m benchmarks.trade_off MODEL CORPUS PLOT.png [--protocol r2gen]
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

from matplotlib.figure import Figure

from recap.core.studies.store import load_corpus
from recap.experiments.runs.generation import in_batches
from recap.metrics.predictions import as_predictions
from recap.metrics.scoring import score
from recap.models.recap_model import RecapModel
from recap.models.registry import load_model
from stage2.data.cases import Case
from stage2.decoding.mbr import mbr_ranked

FACTORS = (0.75, 1.0, 1.5, 2.0, 4.0)  # Of each finding's threshold.
WAYS = ("Beam search", "Best candidate", "Composed")
AXES = {"ce_macro_f1": "Clinical macro F1", "bleu_4": "BLEU-4", "rouge_l": "ROUGE-L"}

Curves = dict[str, list[dict[str, float]]]


def measure(model: RecapModel, corpus_path: Path, protocol: str) -> Curves:
    corpus, predictor, generator = load_corpus(corpus_path), model.predictor, model.generator
    studies = corpus.split("val")
    images, generation = model.cached_images(corpus, studies, corpus_path / "cache"), model.settings.generation
    assert predictor is not None and images is not None, "It needs a Stage 1 on a frozen encoder."
    chosen, drafts, curves = predictor.thresholds, {}, {way: [] for way in WAYS}
    for factor in FACTORS:
        *findings, normal = chosen.positive
        predictor.thresholds = replace(chosen, positive=(*(factor * each for each in findings), normal))
        assessed = zip(studies, predictor.assess_studies(images, corpus, studies), strict=True)
        cases = [generator.inputs.visible(Case.of(corpus, study).assessed(found)) for study, found in assessed]
        new = [case for case in cases if case not in drafts]
        found = in_batches(lambda batch: generator.candidates(batch, images, samples=generation.samples), new, 64)
        for case, own in zip(new, found, strict=True):
            drafts[case] = (
                own[0],
                mbr_ranked(own, case, generation.agreement_weight)[0],
                generator.best_first(case, own)[0],
            )
        for way, texts in zip(WAYS, zip(*(drafts[case] for case in cases), strict=True), strict=True):
            figures = score(as_predictions(studies, texts), corpus=corpus, protocol=protocol, meteor=False).as_dict()
            curves[way].append({key: round(figures[key], 3) for key in AXES})
            print(json.dumps({"thresholds": factor, "draft": way, **curves[way][-1]}), flush=True)
    return curves


def draw(curves: Curves, path: Path) -> None:
    plot = Figure(figsize=(9, 3.6), layout="constrained")
    across, *upwards = AXES
    for axes, key in zip(plot.subplots(1, len(upwards)), upwards, strict=True):
        for way, points in curves.items():
            axes.plot([each[across] for each in points], [each[key] for each in points], marker="o", label=way)
        for factor, point in zip(FACTORS, curves[WAYS[-1]], strict=True):
            axes.annotate(f"×{factor:g}", (point[across], point[key]), xytext=(4, 5), textcoords="offset points")
        axes.set(xlabel=AXES[across], ylabel=AXES[key])
        axes.margins(0.12)
    plot.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=len(WAYS), frameon=False)
    plot.suptitle("Validation split, as the findings' thresholds are multiplied")
    plot.savefig(path, dpi=100, metadata={"Software": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "corpus", "plot"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--protocol", default="r2gen")
    arguments = parser.parse_args()
    draw(measure(load_model(arguments.model), arguments.corpus, arguments.protocol), arguments.plot)


if __name__ == "__main__":
    main()
