"""The columns of the tables: each figure's key, and its heading."""

WORDING = {**{f"bleu_{order}": f"B-{order}" for order in range(1, 5)}, "meteor": "MTR", "rouge_l": "R-L"}
MACRO = {"ce_macro_precision": "P", "ce_macro_recall": "R", "ce_macro_f1": "F1"}
PER_EXAMPLE = {"ce_example_precision": "P", "ce_example_recall": "R", "ce_example_f1": "F1"}
MAIN = WORDING | {"cider": "CIDEr"} | MACRO
PROGRESSION = {"bleu_4": "B-4", "rouge_l": "R-L", "ce_macro_f1": "F1", "tem_f1": "TEM"}
ATTRIBUTES = {
    "side_accuracy": "Side",
    "severity_accuracy": "Severity",
    "direction_accuracy": "Direction",
    "false_prior_rate": "False priors",
}
UNMEASURED = ATTRIBUTES | {"distinct_reports": "Distinct", "repetition_rate": "Repetition"}
TESTED = PROGRESSION | ATTRIBUTES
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
SUPPORTS = {"side_support": "Sides", "severity_support": "Severities", "direction_support": "Directions"}

SCORE_KEYS = (*(MAIN | PER_EXAMPLE | PROGRESSION | UNMEASURED | SUPPORTS), "ce_micro_f1")
COUNTS = ("distinct_reports", *SUPPORTS)
