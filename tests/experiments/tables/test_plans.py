import pytest

from recap.core.settings.loading import load_settings
from recap.experiments.tables.plans import plan_of


@pytest.mark.parametrize(
    ("preset", "overrides", "name"),
    [
        ("paper-mimic-cxr", [], "RECAP"),
        ("paper-mimic-abn", ["stage2.width=64", "encoder.name=scratch"], "RECAP"),
        ("paper-mimic-cxr", ["generation.samples=4"], "RECAP+"),
        *((preset, [], "RECAP+") for preset in ("demo", "cpu", "best")),
    ],
)
def test_recap_names_the_papers_method_alone(preset, overrides, name):
    assert plan_of(load_settings(preset, overrides)).row_name == name
