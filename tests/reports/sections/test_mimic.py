import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recap.reports.sections import parse_sections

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
    assert all(text and text in " ".join(report.split()) for text in parse_sections(report).values())


@pytest.mark.parametrize(
    ("report", "expected"),
    [
        (" FINDNGS: A.\n CONCLUSION: B.", {"findings": "A.", "impression": "B."}),
        (" FINDINGS AND IMPRESSION: A.", {"impression": "A."}),
        (" CHEST, TWO VIEWS: A.", {"findings": "A."}),
        (" PA AND LATERAL CHEST:\n \n HISTORY: A.\n FINDINGS: B.", {"history": "A.", "findings": "B."}),
        (" IMPRESSION: A.\n IMPRESSION: B.\n IMPRESSION:\n", {"impression": "B."}),
        (" FINDINGS:\n LUNGS: A.\n Note: B.\n WET READ: C.", {"findings": "LUNGS: A. Note: B.", "wet read": "C."}),
        ("FINDINGS: A. IMPRESSION: B.", {"findings": "A.", "impression": "B."}),
        ("Findings\nA.\nImpression\nB.", {"findings": "A.", "impression": "B."}),
        (" COMPARISON: None.\n \n A.\n \n B.", {"comparison": "None.", "last_paragraph": "A. B."}),
        (" IMPRESSION: A.\n NOTIFICATION: B.\n \n C.", {"impression": "A.", "notification": "B. C."}),
        ("No headers.", {"preamble": "No headers."}),
        ("FINDINGS: A.\n These\n findings\n are new.", {"findings": "A. These findings are new."}),
        ("", {}),
    ],
)
def test_headers(report, expected):
    assert parse_sections(report) == expected


@pytest.mark.parametrize("filler", ["A" * 10**6, " " * 10**6, "\n " * 10**5, "A " * 10**5], ids=range(4))
def test_long_runs_end(filler):
    assert parse_sections(f"{filler}\nFINDINGS: Clear.")["findings"] == "Clear."
