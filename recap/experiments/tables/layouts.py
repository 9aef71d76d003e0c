"""Which rows, columns and notes each table has. `all_tables` lists them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import get_args

from recap.core.settings.hcllm import HcllmSettings
from recap.core.settings.loading import updated
from recap.core.studies.study import SPLITS
from recap.experiments.tables import columns
from recap.experiments.tables.plans import plan_of
from recap.experiments.tables.plans.hcllm_plan import variants_of
from recap.experiments.tables.results import CEILING, Figure, Results, Role, Row, Subset
from recap.experiments.tables.table import Cell, LeftOut, Line, ResultsTable
from recap.metrics.added import title_of
from recap.metrics.ratios import RATES
from recap.metrics.summary import describe_overlap

_SUBSETS: dict[Subset, str] = {"all": "All studies", "follow_ups": "Follow-ups", "first_visits": "First visits"}
_VISITS: tuple[Subset, ...] = ("follow_ups", "first_visits")
_OURS = ("model", "ablation", "control")
_INPUTS = {True: "Longitudinal", False: "Single", None: None}
_HCLLM_TITLES = {"inputs": "Inputs", "constraints": "Constraints", "history": "Testing without history"}
_HCLLM_COLUMNS = columns.headings(*columns.NLG, *columns.PER_EXAMPLE)
_NO_FOLLOW_UPS = "the test split has no follow-ups"
_DETAILS = (
    "Details counts a draft's sides, sizes, numbers, natures, device names and onsets. Contradicted is the share that "
    "differ, where the reference gives the finding a detail of that kind."
)
_ABLATIONS = "w/o OP: the image alone. w/o Obs: no observations or graph. w/o Pro: no prior study. w/o PrR: no graph."


def _cell(key: str, figure: Figure | None) -> Cell:
    return round(figure.value) if figure is not None and key in columns.COUNTS else figure


def _table(
    results: Results, name: str, title: str, corner: str, heads: Sequence[str], lines: Sequence[Line]
) -> ResultsTable:
    """Without the columns that are empty throughout."""
    kept = [index for index in range(len(heads)) if any(line.cells[index] is not None for line in lines)]
    lines = [replace(line, cells=[line.cells[index] for index in kept]) for line in lines]
    return ResultsTable(
        name, title, corner, [heads[index] for index in kept], lines, (), results.marks, results.signature
    )


def _noted(table: ResultsTable, results: Results, rows: Sequence[Row], *notes: str) -> ResultsTable:
    figures = [cell for line in table.lines for cell in line.cells if isinstance(cell, Figure)]
    added = [note for note in notes if note]
    if any(figure.low is not None for figure in figures):
        added.append(f"In brackets: 95% intervals from {results.resamples:,} resamples of patients.")
    if seeded := {row.name: row.seeds for row in rows if row.seeds > 1}:
        each = ", ".join(f"{name}: {count}" for name, count in seeded.items())
        seeds = f"{max(seeded.values())} seeds" if len(set(seeded.values())) == 1 else f"seeds ({each})"
        spread = " ± their standard deviation" * any(figure.deviation is not None for figure in figures)
        added.append(f"Trained rows are the mean of {seeds}{spread}.")
    if any(row.name.startswith("RECAP+") for row in rows):
        added.append("RECAP+ is the method of Hou et al. (2023) with our additions; RECAP is their method alone.")
    if any(row.published for row in rows):
        added.append(f"Published rows were not measured here. {results.published_source}")
    if any(row.role == "ablation" for row in rows):
        added.append(_ABLATIONS)
    if any(row.role == "control" and "oracle" in row.name for row in rows):
        added.append("The oracle is given the reference's findings: it is no system.")
    if any(row.name == CEILING for row in rows):
        added.append("The ceiling is what each reference scores when it is read as a draft.")
    added += [f"{row.name} is {describe_overlap(row.seen_in_training)}" for row in rows if row.seen_in_training]
    if "synthetic" in results.marks:
        added.append("Synthetic data: these figures say nothing of real patients.")
    if results.trial:
        added.append("A trial on a few studies: do not quote it.")
    return replace(table, notes=added)


def _scores(
    results: Results,
    name: str,
    title: str,
    keys: Mapping[str, str],
    *notes: str,
    roles: Collection[str] = get_args(Role),
    subsets: Sequence[Subset] = ("all",),
    differences: bool = False,
) -> ResultsTable:
    """A line for each row that has any of the figures."""
    lines, shown = [], []
    for subset in subsets:
        count = results.studies[subset]
        group = f"{_SUBSETS[subset]} ({count:,})" if subsets != ("all",) else ""
        for row in results.rows:
            figures = (row.differences if differences else row.figures).get(subset, {})
            if row.role in roles and figures.keys() & keys.keys():
                lines.append(Line(row.label, [_cell(key, figures.get(key)) for key in keys], group))
                shown.append(row)
    return _noted(_table(results, name, title, "Model", list(keys.values()), lines), results, shown, *notes)


def _method(results: Results, average: str = "macro averages") -> str:
    fields = results.fields
    return (
        f"Protocol {fields['protocol']}. Clinical scores are {average} over {len(results.support)} findings, "
        f"uncertain as {fields['uncertain']}; drafts labelled by {fields['draft_labeller']}, "
        f"references by {fields['reference_labeller']}."
    )


def _with_added(results: Results, table: str) -> tuple[dict[str, str], str]:
    """The table's columns, and a note on those that the user added."""
    note = " ".join(f"{title_of(key)} is {definition}." for key, definition in results.added.items())
    return columns.shown_in(table) | {key: title_of(key) for key in results.added}, note


def main_table(results: Results, *, ablations: bool = False) -> ResultsTable:
    rows = [row for row in results.rows if row.role != "ablation" or (ablations and not row.published)]
    title = f"Report quality on {results.studies['all']:,} studies"
    shown = results.model_copy(update={"rows": rows})
    keys, added = _with_added(results, "main")
    return _scores(shown, "table1", title, keys, _method(results), added, *results.remarks)


def paired_table(
    results: Results, name: str = "paired", subsets: Sequence[Subset] = ("all",)
) -> ResultsTable | LeftOut:
    title = f"Paired tests against {results.against}{', by visit' * (subsets == _VISITS)}"
    if subsets == _VISITS and not all(results.studies[subset] for subset in subsets):
        return LeftOut(name, title, "the test split lacks first visits or follow-ups")
    note = (
        f"Each figure is the row minus {results.against}, on the same resamples. F1 is the clinical macro F1. "
        "The p-values are two-sided and not corrected for testing several figures."
    )
    keys, added = _with_added(results, "paired")
    table = _scores(results, name, title, keys, note, added, subsets=subsets, differences=True)
    return table if table.lines else LeftOut(name, title, "there is no other row")


def _unmeasured(results: Results, name: str, subsets: Sequence[Subset]) -> ResultsTable | LeftOut:
    title = f"What the papers do not measure{', by visit' * (subsets == _VISITS)}"
    if subsets == _VISITS and not all(results.studies[subset] for subset in subsets):
        return LeftOut(name, title, "the test split lacks first visits or follow-ups")
    note = (
        "Side, severity and direction are accuracies on findings that both reports mention; the last columns count "
        "those cases. False priors and repetition are shares of drafts, and lower is better."
    )
    keys = columns.shown_in("unmeasured") | columns.COUNTS
    return _scores(results, name, title, keys, note, _DETAILS * _has_details(results), subsets=subsets)


def _has_details(results: Results) -> bool:
    return any("details_stated" in row.figures.get("all", {}) for row in results.rows)


def details_table(results: Results) -> ResultsTable | LeftOut:
    title = "Details and hedges"
    if not _has_details(results):
        return LeftOut("details", title, "an earlier release made these scores")
    note = (
        "Side, severity and nature are the share right, or stated at all, of the shared findings to which the "
        "reference gives one. Unconfirmed details are all that the reference lacks. P is the precision of findings."
    )
    return _scores(results, "details", title, columns.shown_in("details"), note, _DETAILS)


def _counts(
    results: Results, name: str, title: str, corner: str, counts: Mapping[str, list[int]]
) -> ResultsTable | LeftOut:
    if not counts:
        return LeftOut(name, title, "the corpus has no follow-ups")
    lines = [Line(label, row) for label, row in counts.items()]
    return _noted(_table(results, name, title, corner, SPLITS, lines), results, [])


def _stage1(results: Results, name: str, title: str, keys: Mapping[str, str], note: str) -> ResultsTable | LeftOut:
    table = _scores(results, name, title, keys, note)
    return table if table.lines else LeftOut(name, title, "no test study has a progression label")


def _per_finding(results: Results) -> ResultsTable:
    rows = [row for row in results.rows if row.role == "model" and "ce_macro_f1" in row.figures.get("all", {})]
    lines = []
    for row in rows:
        figures = row.figures["all"]
        for finding, support in results.support.items():
            cells: list[Cell] = [figures.get(f"{finding}.{rate}") for rate in RATES]
            lines.append(Line(finding, [*cells, None if row.published else support], row.label))
        lines.append(Line("Macro average", [*(figures[key] for key in columns.MACRO), None], row.label))
    table = _table(results, "table11", "Each finding in the drafts", "Finding", ["P", "R", "F1", "Support"], lines)
    return _noted(table, results, rows, _method(results))


def _hcllm(results: Results) -> ResultsTable:
    keys, note = _HCLLM_COLUMNS, _method(results, "per-study averages")
    table = _scores(results, "hcllm", "Longitudinal report quality", keys, note, subsets=("follow_ups",))
    inputs = {row.label: _INPUTS[row.uses_prior] for row in results.rows}
    lines = [replace(line, cells=[inputs[line.label], *line.cells]) for line in table.lines]
    return replace(table, columns=["Inputs", *table.columns], lines=lines)


def _variants(results: Results, name: str, title: str, names: Sequence[str]) -> ResultsTable | LeftOut:
    """On the follow-ups, as in the paper."""
    rows = {row.name: row for row in results.rows if not row.published}
    if not results.studies["follow_ups"]:
        return LeftOut(name, title, _NO_FOLLOW_UPS)
    if not all(each in rows for each in names):
        return LeftOut(name, title, "no variants were trained (--ablations trains them)")
    shown = results.model_copy(update={"rows": [rows[each] for each in names]})
    notes = (_method(results, "per-study averages"), *results.remarks)
    return _scores(shown, name, title, _HCLLM_COLUMNS, *notes, subsets=("follow_ups",))


def _hcllm_tables(results: Results) -> list[ResultsTable | LeftOut]:
    full = updated(HcllmSettings(), results.settings)
    tables: list[ResultsTable | LeftOut] = [main_table(results)]
    for number, (name, title) in enumerate(_HCLLM_TITLES.items(), 1):
        shown = [*(each.settings for each in variants_of(full) if name in each.tables), full]
        names = [plan_of(settings).row_name for settings in shown]
        tables.append(_variants(results, name, f"{title}, after HC-LLM's Table {number}", names))
    tables += [_unmeasured(results, "unmeasured", ("all",)), details_table(results), paired_table(results)]
    return [*tables, paired_table(results, "paired-by-visit", _VISITS)]


def all_tables(results: Results) -> list[ResultsTable | LeftOut]:
    """Those of the model's own paper."""
    return {"recap": _recap_tables, "hcllm": _hcllm_tables}[results.settings.get("kind", "recap")](results)


def _recap_tables(results: Results) -> list[ResultsTable | LeftOut]:
    """Numbered as in Hou et al. (2023)."""
    paper, method = columns.headings(*columns.NLG, *columns.MACRO), _method(results)
    no_follow_ups = None if results.studies["follow_ups"] else _NO_FOLLOW_UPS
    trained = any(row.role == "ablation" and not row.published for row in results.rows)
    no_ablations = None if trained else "no ablations were trained (--ablations trains them)"
    temporal = columns.headings(*columns.PROGRESSION)
    progression = _scores(results, "table3", "Progression", temporal, method, subsets=("follow_ups",))
    visits = _scores(results, "table6", "Follow-ups and first visits", paper, method, roles=_OURS, subsets=_VISITS)
    stage1 = "Macro F1 of detection, of abnormal and of normal observations."
    tables: list[tuple[ResultsTable | LeftOut, str | None]] = [
        (main_table(results), None),
        (progression, no_follow_ups),
        (_scores(results, "table4", "Ablations", paper, method, roles=_OURS), no_ablations),
        (_counts(results, "table5", "Observations in each split", "Observation", results.observations), None),
        (visits, no_follow_ups),
        (_counts(results, "table7", "Progressions in each split", "Progression", results.progressions), None),
        (_stage1(results, "table9", "Stage 1's observations", columns.STAGE1, stage1), None),
        (
            _stage1(
                results, "table10", "Stage 1's progressions", columns.STAGE1_PROGRESSION, "F1 of each progression."
            ),
            no_follow_ups,
        ),
        (_per_finding(results), None),
        (_hcllm(results), no_follow_ups),
        (_unmeasured(results, "unmeasured", ("all",)), None),
        (_unmeasured(results, "unmeasured-by-visit", _VISITS), None),
        (details_table(results), None),
        (paired_table(results), None),
        (paired_table(results, "paired-by-visit", _VISITS), None),
    ]
    return [_numbered(LeftOut(table.name, table.title, reason) if reason else table) for table, reason in tables]


def _numbered(table: ResultsTable | LeftOut) -> ResultsTable | LeftOut:
    number = table.name.removeprefix("table")
    origin = f"RECAP's Table {number}" if number.isdigit() else "HC-LLM's Table 1" if number == "hcllm" else None
    return replace(table, title=f"{table.title}, after {origin}") if origin else table
