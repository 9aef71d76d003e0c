import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recap.reports.sections import parse_sections, prior_text

NAMES = ("indication", "technique", "comparison", "findings", "impression")
WORDS = st.sampled_from(["lungs", "are", "clear.", "No", "4.5", "cm", "___", "left-sided", "at", "10:30", "(new)"])
SECTIONS = st.dictionaries(st.sampled_from(NAMES), st.lists(WORDS, min_size=1, max_size=30).map(" ".join), min_size=1)


@given(
    SECTIONS,
    st.sampled_from([str.upper, str.title, str.lower]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["", " ", "\t", "    "]),
    st.sampled_from([" ", "  ", "\n", "\n \n"]),
    st.integers(12, 80),
)
def test_layout_changes_nothing(sections, case, newline, indent, gap, width):
    wrapped = {name: textwrap.fill(text, width, break_on_hyphens=False) for name, text in sections.items()}
    report = "\n\n".join(f"{case(name)}:{gap}{text}" for name, text in wrapped.items())
    assert parse_sections(newline.join(indent + line for line in report.split("\n"))) == sections


@given(st.lists(st.sampled_from(["FINDINGS", "Impression", "CHEST", ":", "\n", " ", "\r", "x", ".", "\0", "é"])))
def test_any_text_gives_only_its_own_words(pieces):
    report = "".join(pieces)
    assert all(text and text in " ".join(report.split()) for text in parse_sections(report, "mimic").values())
    assert all(text and set(text) <= {*report, " ", "."} for text in parse_sections(report).values())


@pytest.mark.parametrize(
    ("report", "expected"),
    [
        (" FINDNGS: A.\n CONCLUSION: B.", {"findings": "A.", "impression": "B."}),
        (" FINDINGS AND IMPRESSION: A.", {"impression": "A."}),
        (" CHEST, TWO VIEWS: A.", {"findings": "A."}),
        (" PA AND LATERAL CHEST:\n \n HISTORY: A.\n FINDINGS: B.", {"history": "A.", "findings": "B."}),
        (" IMPRESSION: A.\n IMPRESSION: B.\n IMPRESSION:\n", {"impression": "B."}),
        (" FINDINGS:\n A.\n Note: B.\n WET READ: C.", {"findings": "A. Note: B.", "wet read": "C."}),
        (" FINDINGS: As on the\n study: A. Two\n findings: B.", {"findings": "As on the study: A. Two findings: B."}),
        (" IMPRESSION/RECOMMENDATION: A.", {"impression": "A."}),
        (" FINDINGS AND CONCLUSION: A.", {"findings": "A."}),
        (" COMPARISON CHEST RADIOGRAPH: A.", {"comparison": "A."}),
        (" COMPARISON: None.\n \n A.\n \n B.", {"comparison": "None.", "last_paragraph": "A. B."}),
        (" IMPRESSION: A.\n NOTIFICATION: B.\n \n C.", {"impression": "A.", "notification": "B. C."}),
        ("No headers.", {"preamble": "No headers."}),
        ("FINDINGS: A.\n These\n findings\n are new.", {"findings": "A. These findings are new."}),
        ("", {}),
    ],
)
def test_the_conventions_of_mimic(report, expected):
    assert parse_sections(report, "mimic") == expected


@pytest.mark.parametrize(
    ("report", "read"),
    [
        ("FINDINGS: A. IMPRESSION: B.", "A."),
        ("Findings\nA.\nImpression\nB.", "A."),
        ("FINDNGS: A.\n These\n findings\n are new.", "A. These findings are new."),
        ("FINDINGS: Worse than on the last\nstudy: a mass.", "Worse than on the last study: a mass."),
        ("FINDINGS: Clear.\nEFFUSION: Small.\nCHEST TUBE: Left.", "Clear. EFFUSION: Small. CHEST TUBE: Left."),
        ("Findings:\nAirways: patent\nPneumothorax: no\nMass: left", "Airways: patent. Pneumothorax: no. Mass: left"),
        ("Findings:\nNo effusion\nConsolidation on the left", "No effusion. Consolidation on the left"),
        ("FINDINGS: Edema.\nIMPRESSION: B.\nFINDINGS: A mass.", "Edema. A mass."),
        ("FINDINGS: Edema.\nADDENDUM:\nFINDINGS: A fracture.", "Edema. A fracture."),
        ("INDICATION: Rule out pneumonia.\nIMPRESSION: Normal.", "Normal."),
        ("HISTORY: Cough.\nKnown pneumothorax.\nIMPRESSION: Normal.", "Normal."),
        ("HISTORY: Cough.\nPneumonia?\n\nFINDINGS AND IMPRESSION: Clear.", "Clear."),
        ("IMPRESSION: Pneumothorax.\nFINDINGS: See above.", "Pneumothorax."),
        ("HISTORY: Pneumonia?\r\rEdema.\r\rIMPRESSION: As above.", "Edema."),
        ("Clinical details: Pneumonia?\nEdema.\nIMPRESSION: As above.\n\n", "Edema."),
        ("Clinical details: Known mass Report: No edema. Opinion: Normal.", "No edema."),
        ("Ward 3\nFindings\nComparison: None.\nEdema.\n\nRECOMMENDATION: CT for a\nnodule.", "Edema."),
        ("History: Mass.\nPA and lateral chest: Edema.", "Edema."),
        (
            "<p><b>Findings:</b> A mass of &lt;5 mm.<br/>No edema.</p><p>Impression: B.</p>",
            "A mass of <5 mm. No edema.",
        ),
        ("Lungs: clear.\nStable.", "Lungs: clear. Stable."),
        ("COMPARISON: None. Edema.", "Edema."),
        ("History: Known pneumothorax.", ""),
    ],
)
def test_the_context_goes_and_every_finding_stays(report, read):
    assert prior_text(parse_sections(report)) == read


@pytest.mark.parametrize(
    "placeholder", ["None.", "nan", "N/A", "See impression.", "Please refer to the conclusion below", "as above", "Nil"]
)
def test_a_placeholder_is_no_findings(placeholder):
    assert parse_sections(f"FINDINGS: {placeholder}\nIMPRESSION: A mass.") == {"impression": "A mass."}
    assert parse_sections(placeholder) == {}


@pytest.mark.parametrize("filler", ["A" * 10**6, " " * 10**6, "\n " * 10**5, "A " * 10**5], ids=range(4))
def test_long_runs_end(filler):
    assert parse_sections(f"{filler}\nFINDINGS: Clear.")["findings"] == "Clear."
