import pytest
from hypothesis import given
from hypothesis import strategies as st

from recap.prepare.formats.dicom.versions import Status, Version, final_text, parse_status, stated_status
from recap.reports.markup import plain_text
from recap.reports.sections import parse_sections


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([r"PA \T\ lateral\.br\\H\Clear\N\ \F\ \S\ \R\ \E\.br\X0D0A\Ok"], "PA & lateral\nClear | ^ ~ \\.br\nOk"),
        ([r"\.in+4\Clear.\.sp 2\Opacit\XE9\ \XC3A9\."], "Clear.\n\nOpacité é."),
        (["Mass of ~4.5 cm, ~ 12 mm.~~IMPRESSION:~1. Mass."], "Mass of ~4.5 cm, ~ 12 mm.\n\nIMPRESSION:\n1. Mass."),
        ([r"{\rtf1\ansi{\fonttbl{\f0 Arial;}}\b Opacit\'e9\b0 , \u8805?4.5 cm\par Clear}"], "Opacité, ≥4.5 cm\nClear"),
        ([r"{\rtf1 No pleural", r"effusion.\par", "Clear.}"], "No pleural effusion.\nClear."),
        ([r"{\E\rtf1 A \T\ B\E\par C}"], "A & B\nC"),
        ([r"{\rtf1 Clear.}{\rtf1 Rib.}", "Mass.", r"{\rtf1 Nodule.}"], "Clear.\nRib.\nMass.\nNodule."),
        (["FINDINGS:~4.5 cm mass.~2 fractures._x000D_"], "FINDINGS:\n4.5 cm mass.\n2 fractures."),
    ],
)
def test_markup_becomes_plain_text(lines, expected):
    assert plain_text(lines) == expected


def test_rtf_that_is_cut_short_is_refused():
    with pytest.raises(ValueError, match="cut short"):
        plain_text([r"{\rtf1 There is no"])


@given(st.text(st.sampled_from("ab \\|^&~.FE"), max_size=20))
def test_escaping_is_undone(text):
    escapes = {"\\": "\\E\\", "|": "\\F\\", "^": "\\S\\", "&": "\\T\\", "~": "\\R\\"}
    assert plain_text([text.translate(str.maketrans(escapes))]) == text.strip()


@pytest.mark.parametrize(
    "report",
    [
        "HISTORY: Pneumonia?\nFINDINGS: No effusion.\nIMPRESSION: Normal.",
        "clinical details: Pneumonia? findings: No effusion. conclusion: Normal.",
        "History: Pneumonia Findings: No effusion. Impression: Normal.",
        "** Findings **\nNo effusion.\n\n** Opinion **\nNormal.",
        "XR CHEST\n\nHistory: Pneumonia?\n\nNo\neffusion.\nImpression: Normal.",
        "Report:\nNo effusion.\nSummary: Normal.",
        "Findings - No effusion.\nImpression - Normal.",
        "Findings:\nComparison: None.\nNo effusion.\nImpression: Normal.",
        "Findings: No effusion.\nImpression: Normal.\nRESULT: Routine",
    ],
)
def test_headers_in_any_form_give_the_same_sections(report):
    sections = parse_sections(report)
    assert (sections["findings"], sections["impression"]) == ("No effusion.", "Normal.")


@pytest.mark.parametrize(
    ("report", "expected"),
    [
        ("Lungs: clear.\n\nNo effusion.", {"findings": "Lungs: clear. No effusion."}),
        ("Findings: Mass.\nExam: Knee\nFindings: Intact.", {"findings": "Mass. Intact.", "examination": "Knee"}),
        ("Findings: Mass.\nOTHER: Rib fracture.", {"findings": "Mass. OTHER: Rib fracture."}),
        ("Findings: A.\nADDENDUM: IMPRESSION: B.", {"findings": "A.", "addendum": "B."}),
        ("Unremarkable.", {"findings": "Unremarkable."}),
        ("History: pneumonia.", {"history": "pneumonia."}),
        ("Findings: A.\nAddendum: B.\nADDENDUM 2: C.", {"findings": "A.", "addendum": "B. C."}),
        ("Addendum: B.\nFindings: A.\nImpression: C.", {"findings": "A.", "impression": "C.", "addendum": "B."}),
    ],
)
def test_missing_headers_and_addenda(report, expected):
    assert parse_sections(report) == expected


@pytest.mark.parametrize(
    ("versions", "text", "fault"),
    [
        ([("F", "Right."), ("P", "Left.")], "Right.", None),
        ([("C", "Right."), ("Final report", "Left.")], "Right.", None),
        ([("F", "Right.", 10), ("F", "Left.", 9)], "Right.", None),
        ([("A", "Two.", 3), ("F", "Clear.", 1), ("A", "One.", 2)], "Clear.\nADDENDUM: One.\nADDENDUM: Two.", None),
        ([("F", "Clear."), ("Addended", "Clear. Rib.")], "Clear.\nADDENDUM:  Rib.", None),
        ([("F", "FINDINGS: Left."), ("A", "FINDINGS: Right.")], "FINDINGS: Right.", None),
        (
            [("F", "FINDINGS: A.\nIMPRESSION: B."), ("A", "FINDINGS: C.")],
            "FINDINGS: A.\nIMPRESSION: B.\nADDENDUM: FINDINGS: C.",
            None,
        ),
        ([("Edited Result - FINAL", "Right."), ("Signed off", "Left.")], "Right.", None),
        ([("X", "Left."), ("F", "Right.")], "Right.", None),
        ([("prelim", "Left.")], "Left.", "preliminary"),
        ([("F", "Left."), ("W", "Left.")], "", "withdrawn"),
        ([("F", "Left."), ("F", "Right.")], "", "no stated order"),
        ([("A", "Rib.")], "", "no report"),
        ([("F", "Left."), ("on hold", "Right.")], "", "unknown status"),
    ],
)
def test_which_version_stands(versions, text, fault):
    made = [
        Version(origin="", status=parse_status(status), text=body, number=(number[0], "") if number else None)
        for status, body, *number in versions
    ]
    for order in (made, made[::-1]):
        found, reason = final_text(order)
        assert found == text
        assert reason is None if fault is None else fault in reason


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("*** PRELIMINARY REPORT *** Left mass.", (Status.PRELIMINARY, "Left mass.")),
        ("PRELIMINARY REPORT: Left mass.\nFINAL REPORT: Right mass.", (Status.FINAL, "Right mass.")),
        (
            "Preliminary\nLeft mass.\nFinal report: to follow",
            (Status.PRELIMINARY, "Left mass.\nFinal report: to follow"),
        ),
    ],
)
def test_a_text_may_state_its_status(text, expected):
    assert stated_status(text) == expected


def test_a_status_is_a_whole_word():
    assert [parse_status(word) for word in ("FINAL", "Addendum 2", "report", "finally")] == [
        Status.FINAL,
        Status.ADDENDUM,
        Status.UNKNOWN,
        Status.UNKNOWN,
    ]
