import pytest

from recap.reports.details import read_details


@pytest.mark.parametrize(
    ("report", "expected"),
    [
        (
            "There is a large 4.5 cm malignant left lung mass.",
            {"side": {"left"}, "size": {"severe"}, "number": {"45"}, "nature": {"malignant"}},
        ),
        ("small bilateral pleural effusions .", {"side": {"left", "right"}, "size": {"mild"}}),
        ("An 8-mm nodule. A 0.8 cm nodule.", {"number": {"8"}}),
        ("A right dialysis catheter is in place.", {"side": {"right"}, "device": {"dialysis"}}),
        ("No large left pneumothorax. No acute fracture. There is an effusion.", {}),
    ],
)
def test_details_are_those_of_stated_findings(report, expected):
    assert {kind: values for (_, kind), values in read_details(report).items()} == expected


def test_each_finding_keeps_its_own_details():
    assert read_details("Small left effusion and large right pneumothorax.") == {
        ("Pleural Effusion", "side"): {"left"},
        ("Pleural Effusion", "size"): {"mild"},
        ("Pneumothorax", "side"): {"right"},
        ("Pneumothorax", "size"): {"severe"},
    }
