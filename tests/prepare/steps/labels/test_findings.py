import pytest

from recap.prepare.steps.labels.findings import finding_named, parse_label


def test_label_spellings():
    spellings = ["1", "1.0e+00", "1,0", "-1,00", "\N{MINUS SIGN}1", "0.0", "", "NaN"]
    assert [parse_label(value) for value in spellings] == [1, 1, 1, -1, -1, 0, None, None]
    for value in ("2", "0.5", "10", "1e1", "yes"):
        with pytest.raises(ValueError, match="is not 1, 0, -1 or blank"):
            parse_label(value)


@pytest.mark.parametrize("header", ["Airspace Opacity", "airspace_opacity", "LUNG OPACITY"])
def test_chexperts_earlier_name_for_an_opacity(header):
    assert finding_named(header) == "Lung Opacity"
