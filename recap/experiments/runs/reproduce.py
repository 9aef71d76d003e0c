"""The paper's experiment, from the publishers' files to scores beside the published ones."""

import math
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recap.core.console import note
from recap.core.errors import RecapError
from recap.core.files import write_versioned
from recap.core.outputs import Output
from recap.core.processes import on_main_process
from recap.core.settings.loading import as_flat, load_settings, parse_overrides, updated
from recap.core.settings.stored import preset_or_run
from recap.core.studies.corpus import Corpus
from recap.core.studies.store import split_counts
from recap.experiments.runs.folder import FORMAT_VERSION, HARMLESS_SETTINGS, RunFolder, StepRecord
from recap.experiments.runs.migration import is_legacy
from recap.experiments.runs.recap_run import RecapRun
from recap.experiments.runs.reproduce_inputs import ReproductionInputs, check_inputs, ensure_corpus
from recap.experiments.runs.summary import describe_run
from recap.models.registry import save_model
from recap.prepare.inspection.published import published_for

if TYPE_CHECKING:
    from recap.models.recap_model import RecapModel

_COLUMNS = {
    **{f"bleu_{order}": f"B-{order}" for order in range(1, 5)},
    "meteor": "MTR",
    "rouge_l": "R-L",
    "ce_macro_precision": "P",
    "ce_macro_recall": "R",
    "ce_macro_f1": "F1",
}
# These change no result, or are judged elsewhere.
_NOT_DEVIATIONS = ("labeller", "precision", "generation.batch_size", *HARMLESS_SETTINGS)


@dataclass(frozen=True, kw_only=True)
class Reproduction:
    """Our scores beside the paper's, and what could explain a difference."""

    scores: Mapping[str, float | None]
    published: Mapping[str, float]
    signature: str
    validation_perplexity: float | None  # Of an imported checkpoint.
    deviations: Sequence[str]

    def as_text(self) -> str:
        def row(name: str, values: Mapping[str, float | None]) -> str:
            return f"{name:<20}" + "".join("    n/a" if each is None else f"{each:7.3f}" for each in values.values())

        lines = [" " * 20 + "".join(f"{title:>7}" for title in _COLUMNS.values())]
        lines += [row("This run", self.scores), row("RECAP (published)", self.published), ""]
        if self.validation_perplexity is not None:
            lines += [_describe_perplexity(self.validation_perplexity), ""]
        return "\n".join([*lines, "Deviations from the paper:", *(f"- {each}" for each in self.deviations)])


def reproduce(
    inputs: ReproductionInputs,
    out: Path,
    *,
    corpus: Path,
    preset: str,
    overrides: Sequence[str] = (),
    redo: bool = False,
    overwrite: bool = False,
) -> str:
    """Do every step not yet done. Returns the report that it saves in RUN/test."""
    if "labeller" in parse_overrides(overrides):
        raise RecapError("One CheXbert labels both references and drafts. Name it with --labeller, not with --set.")
    settings = updated(load_settings(preset_or_run(preset), overrides), {"labeller": inputs.labeller})
    folder = RunFolder(out)
    outputs = [Output(folder.test / f"reproduction.{kind}", "reproduction", overwrite) for kind in ("json", "txt")]

    def check() -> None:
        for output in outputs:
            if is_legacy(folder.record("score")):
                output.adopt()
            output.check()
        check_inputs(inputs, settings)

    def write() -> None:
        with outputs[0].file() as scratch:
            write_versioned(scratch, asdict(result), version=FORMAT_VERSION)
        outputs[1].write_text(text + "\n")

    on_main_process(check)
    with folder.locked():
        on_main_process(lambda: ensure_corpus(inputs, corpus, redo=redo, overwrite=overwrite))
        if inputs.checkpoint is None:
            run, perplexity = RecapRun(corpus, settings, out, redo=redo, overwrite=overwrite), None
        else:
            run = _ImportedRun(corpus, settings, out, redo=redo, overwrite=overwrite)
            perplexity = run.take(inputs.checkpoint, _import_overrides(inputs, overrides))
        metrics = run.complete()
        result = Reproduction(
            scores={key: metrics[key] for key in _COLUMNS},
            published=_published_row(inputs.format),
            signature=metrics["signature"],
            validation_perplexity=perplexity,
            deviations=list(_deviations(inputs, run, metrics)),
        )
        text = f"{describe_run(metrics)}\n\n{result.as_text()}"
        on_main_process(write)
    return text


class _ImportedRun(RecapRun):
    """Drafts and scores with the authors' weights, in place of training."""

    def take(self, checkpoint: Path, overrides: Sequence[str]) -> float:
        """Import `checkpoint` as the run's model. Returns its validation perplexity."""
        from recap.core.training.devices import default_device
        from recap.models.importing.original import import_original

        folder, before = self.folder, self.folder.record("import")
        if folder.record("stage1") or folder.record("stage2") or (folder.model.exists() and before is None):
            raise RecapError(f"{folder.path} holds another model. Give the checkpoint another --out.")
        # The reports that it was trained on, where they came with it, are the surer source of its vocabulary.
        reports = None if (checkpoint / "annotation.json").is_file() else self.corpus
        model = import_original(checkpoint, reports, overrides)
        self.settings = updated(model.settings, {"labeller": self.settings.labeller})
        folder.write_record("import", StepRecord({}))
        on_main_process(lambda: save_model(model.save, self.trained_output(folder.model)))
        folder.write_record("import", StepRecord({}, True))
        model.generator.to(default_device())
        perplexity = validation_perplexity(model, self.corpus)
        note(_describe_perplexity(perplexity))
        return perplexity

    def train(self) -> None:
        note("Stage 1: imported.")
        note("Stage 2: imported.")


def validation_perplexity(model: "RecapModel", corpus: Corpus) -> float:
    """Of the validation reports, given their own observations and progressions."""
    from stage1.image_sources import LiveImages
    from stage2.data.cases import gold_case
    from stage2.training import mean_nll

    studies = corpus.split("val")[: model.settings.limit]
    cases, reports = [gold_case(corpus, study) for study in studies], [study.report for study in studies]
    return math.exp(mean_nll(model.generator, cases, reports, LiveImages(model.generator.encoder)))


def _describe_perplexity(perplexity: float) -> str:
    return (
        f"Validation perplexity: {perplexity:.2f}. A value over 100 suggests that the rebuilt vocabulary's ids "
        "are not the checkpoint's, and that the scores say nothing of it."
    )


def _import_overrides(inputs: ReproductionInputs, overrides: Sequence[str]) -> list[str]:
    """A checkpoint records neither of these."""
    paper = load_settings(f"paper-{inputs.format}")
    return [f"min_count={paper.min_count}", f"max_length={paper.max_length}", *overrides]


def _count_deviations(corpus: Corpus) -> Iterator[str]:
    counts, published = split_counts(corpus).values(), published_for(corpus)
    if published is None:
        return
    for name, key in (("samples", "studies"), ("follow-ups", "follow_ups")):
        ours = "/".join(f"{split[key]:,}" for split in counts)
        theirs = "/".join(f"{count:,}" for count in published.counts[name])
        if ours != theirs:
            yield f"The splits have {ours} {name}; the paper's have {theirs}."


def _deviations(inputs: ReproductionInputs, run: RecapRun, metrics: Mapping[str, Any]) -> Iterator[str]:
    yield from _count_deviations(run.corpus)
    yield "Findings come from recap's section parser, not from R2Gen's annotation file."
    yield "Priors are read from Chest ImaGenome by recap's rules; the authors' program for that is not published."
    if inputs.has_stand_in_chexbert:
        yield f"The labeller {inputs.chexbert_file} is smaller than BERT-base: a stand-in, not the published CheXbert."
    if metrics["meteor"] is None:
        yield "METEOR is missing, because Java failed while scoring. Delete metrics.json and run again."
    paper, used = as_flat(load_settings(f"paper-{inputs.format}")), as_flat(run.settings)
    if inputs.checkpoint is None:
        if run.settings.graph.triples is None:
            yield "The graph's sentence labels come from the built-in labeller; the authors' are not published."
            yield "The graph's stop words are recap's own list."
        yield "Dropout and the ban on repeated trigrams follow BART-base; the paper does not state them."
    else:
        own = (inputs.checkpoint / "annotation.json").is_file()
        yield f"The vocabulary is rebuilt from {'annotation.json' if own else 'this corpus'}; the checkpoint has none."
        paper |= {key: used[key] for key in used if key.endswith(".epochs")}  # Nothing is trained.
    if run.settings.precision == "fast":
        yield "The model runs in reduced precision where the hardware has it (precision=fast)."
    for key, value in used.items():
        if value != paper[key] and not key.endswith(_NOT_DEVIATIONS):
            yield f"{key} is {value}; the paper's setting is {'none' if paper[key] is None else paper[key]}."


def _published_row(data_set: str) -> dict[str, float]:
    """RECAP's own, of its Table 1."""
    published = tomllib.loads(files("recap.experiments.tables").joinpath("published.toml").read_text(encoding="utf-8"))
    table = published[data_set]["tables"][0]
    return dict(zip(table["columns"], table["rows"]["RECAP"], strict=True))
