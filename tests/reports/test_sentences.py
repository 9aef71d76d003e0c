import pytest

from recap.reports.sentences import split_sentences


@pytest.mark.parametrize(
    ("report", "expected"),
    [
        ("A 4.5 cm mass. No edema.", ["A 4.5 cm mass", "No edema"]),
        ("no edema . small effusion .", ["no edema", "small effusion"]),
        ("No edema.Small effusion; no mass", ["No edema", "Small effusion", "no mass"]),
        ("No edema or\n effusion\n\nMass", ["No edema or effusion", "Mass"]),
        ("1. No edema\n2) Effusion\n- Mass", ["No edema", "2) Effusion", "Mass"]),
        ("Pleura: no effusion\nLungs: edema", ["Pleura: no effusion", "Lungs: edema"]),
        ("Scar vs. mass, e.g. at 3 p.m. today.", ["Scar vs. mass, e.g. at 3 p.m. today"]),
        (" ... ___ \n", []),
    ],
)
def test_split_sentences(report, expected):
    assert split_sentences(report) == expected
