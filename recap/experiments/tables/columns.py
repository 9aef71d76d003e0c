"""The columns of the tables, each as a score's key and its heading. The metrics say where theirs are shown."""

from recap.metrics.registry import displays

NLG = ("bleu_1", "bleu_2", "bleu_3", "bleu_4", "meteor", "rouge_l")
MACRO = ("ce_macro_precision", "ce_macro_recall", "ce_macro_f1")
PER_EXAMPLE = ("ce_example_precision", "ce_example_recall", "ce_example_f1")
PROGRESSION = ("bleu_4", "rouge_l", "ce_macro_f1", "tem_f1")

STAGE1 = {
    "stage1.detection_f1": "D-F1",
    "stage1.macro_f1": "A-F1",
    "stage1.normal_f1": "N-F1",
    "stage1.auroc": "AUROC",
}
STAGE1_PROGRESSION = {
    "stage1.Better": "Better",
    "stage1.Worse": "Worse",
    "stage1.No status change": "Stable",
    "stage1.progression_macro_f1": "Macro",
}
COUNTS = {
    "distinct_reports": "Distinct",
    "side_support": "Sides",
    "severity_support": "Severities",
    "direction_support": "Directions",
}


def headings(*keys: str) -> dict[str, str]:
    return {key: displays()[key].column for key in keys}


def shown_in(table: str) -> dict[str, str]:
    return {key: display.column for key, display in displays().items() if table in display.tables}
