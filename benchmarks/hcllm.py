"""Keeps HC-LLM's figures in benchmarks/results/hcllm, and prints tables from those files.

python -m benchmarks.hcllm compare NAME RECAP_RUN HCLLM_RUN   # two finished runs on one corpus
python -m benchmarks.hcllm variants RUN/tables                # from `recap tables` with an HC-LLM preset
python -m benchmarks.hcllm page                               # the tables alone
"""

import resource
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import typer

from recap.core.console import run_command
from recap.core.files import read_json, write_json
from recap.core.studies.store import load_corpus
from recap.experiments.runs.folder import TRAININGS, RunFolder
from recap.experiments.tables.comparing import compare as compare_runs
from recap.experiments.tables.formats import markdown, markdown_code
from recap.experiments.tables.layouts import all_tables
from recap.experiments.tables.results import Results
from recap.experiments.tables.table import Line, ResultsTable

RESULTS = Path(__file__).resolve().parent / "results" / "hcllm"

_SCORES = {"bleu_4": "B-4", "rouge_l": "R-L", "ce_macro_f1": "Macro F1", "ce_micro_f1": "Micro F1"}
_COSTS = {"parameters": "Parameters", "seconds": "Seconds a report", "memory": "Memory"}
_TIMED_STUDIES = 5

app = typer.Typer(add_completion=False, help=__doc__)


def _costs(run: Path) -> dict[str, Any]:
    """In a process of its own, whose peak memory is then this model's."""
    import torch

    from recap.models.registry import load_model
    from stage2.data.cases import Case

    torch.set_num_threads(1)
    manifest, model = read_json(RunFolder(run).manifest), load_model(run)
    corpus = load_corpus(run / manifest["corpus"]["path"])
    studies, seconds = corpus.split("test"), []
    for study in studies[:: max(1, len(studies) // _TIMED_STUDIES)][:_TIMED_STUDIES]:
        started = time.process_time()  # Other work on the machine does not count.
        model.draft([Case.of(corpus, study)])
        seconds.append(time.process_time() - started)
    trainings = (RunFolder(run).record(step) for step in TRAININGS)
    return {
        "parameters": model.parameter_count(),
        "seconds": round(statistics.median(seconds), 3),
        "memory": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024,
        "steps": [record.results["steps"] for record in trainings if record],
        **{key: manifest[key] for key in ("settings", "versions", "hardware")},
    }


@app.command()
def compare(name: str, recap_run: Path, hcllm_run: Path) -> None:
    compare_runs([recap_run, hcllm_run], against="hcllm").save(RESULTS / f"{name}.json")
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        costs = dict(zip(("RECAP+", "HC-LLM"), pool.map(_costs, (recap_run, hcllm_run)), strict=True))
    write_json(RESULTS / "costs" / f"{name}.json", costs)
    page()


@app.command()
def variants(tables: Path) -> None:
    results = Results.load(tables / "results.json")
    if Path(name := results.settings["language_model.name"]).is_dir():
        results.settings["language_model.name"] = Path(name).name
    results.save(RESULTS / "variants.json")
    page()


def _comparison(names: list[str]) -> str:
    lines, notes, signatures = [], {}, []
    for name in names:
        results, costs = Results.load(RESULTS / f"{name}.json"), read_json(RESULTS / "costs" / f"{name}.json")
        group = f"{name} ({', '.join([*results.marks, format(results.studies['all'], ',')])} studies)"
        for row in results.rows:
            if row.published or row.name not in (*costs, "Shuffled images (HC-LLM)", "Constant report"):
                continue
            cost, shown = costs.get(row.name), [None, None, None]
            if cost:
                shown = [f"{cost['parameters'] / 1e6:.1f}M", f"{cost['seconds']:.2f}", f"{cost['memory'] / 1e9:.1f} GB"]
            scores = [row.figures["all"][key] for key in _SCORES]
            lines.append(Line(row.name, [*scores, row.differences.get("all", {}).get("ce_macro_f1"), *shown], group))
        notes |= dict.fromkeys(remark for remark in results.remarks if remark.startswith("HC-LLM"))
        notes[f"It trained for {costs['HC-LLM']['steps'][0]:,} steps on {name}."] = None
        signatures.append(f"Signature of {name}: {markdown_code(results.signature)}\n")
    columns = [*_SCORES.values(), "Macro F1 minus HC-LLM's", *_COSTS.values()]
    table = ResultsTable("comparison", "RECAP and HC-LLM", "Model", columns, lines, list(notes))
    return "\n".join([markdown(table, level=3, signed=False), *signatures])


@app.command()
def page() -> None:
    names = sorted(path.stem for path in (RESULTS / "costs").glob("*.json"))
    parts = [_comparison(names)] if names else []
    if (path := RESULTS / "variants.json").is_file():
        tables = (table for table in all_tables(Results.load(path)) if isinstance(table, ResultsTable))
        shown = (table for table in tables if table.name in ("inputs", "constraints", "history"))
        parts += [markdown(table, level=3, signed=False) for table in shown]
    print("\n".join(parts))


if __name__ == "__main__":
    run_command(app)
