import pytest

from recap.reports.sections import without_context


@pytest.mark.parametrize(
    ("report", "read"),
    [
        ("INDICATION: Rule out pneumonia.\nIMPRESSION: Normal.", "Normal."),
        ("HISTORY: Cough.\nPneumonia?\n\nFINDINGS AND IMPRESSION: Clear.", "Clear."),
        ("IMPRESSION: Pneumothorax.\nFINDINGS: See above.", "Pneumothorax. See above."),
        ("FINDINGS: Clear.\nEFFUSION: Small.\nCHEST TUBE: Left.", "Clear. EFFUSION: Small. CHEST TUBE: Left."),
        ("FINDINGS: Edema.\nADDENDUM:\nFINDINGS: A fracture.", "Edema. A fracture."),
        ("HISTORY: Pneumonia?\r\rEdema.\r\rIMPRESSION: As above.", "Edema. As above."),
        ("Clinical details: Pneumonia?\nEdema.\nIMPRESSION: As above.\n\n", "Edema. As above."),
        ("Ward 3\nFindings\nComparison: None.\nEdema.\n\nRECOMMENDATION: CT for a\nnodule.", "Edema."),
        ("Lungs: clear.\nStable.", "Lungs: clear.\nStable."),
        ("COMPARISON: None. Edema.", "COMPARISON: None. Edema."),
    ],
)
def test_the_context_goes_and_every_finding_stays(report, read):
    assert without_context(report) == read
