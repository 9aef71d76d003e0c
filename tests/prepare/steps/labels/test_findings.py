import pytest

from recap.prepare.steps.labels.findings import parse_label


def test_label_spellings():
    spellings = ["1", "1.0e+00", "1,0", "-1,00", "\N{MINUS SIGN}1", "0.0", "", "NaN"]
    assert [parse_label(value) for value in spellings] == [1, 1, 1, -1, -1, 0, None, None]
    for value in ("2", "0.5", "10", "1e1", "yes"):
        with pytest.raises(ValueError, match="is not 1, 0, -1 or blank"):
            parse_label(value)
