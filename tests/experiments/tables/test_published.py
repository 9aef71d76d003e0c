import pytest

from recap.core.studies.observations import FINDINGS
from recap.experiments.tables.layouts import all_tables
from recap.experiments.tables.published import add_published
from recap.experiments.tables.results import Results
from recap.metrics.signature import format_signature

MIMIC = {
    "protocol": "recap",
    "data": "corpus",
    "split": "test",
    "studies": "3858",
    "sections": "findings",
    "draft_labeller": "chexbert-0",
    "reference_labeller": "chexbert-0",
    "findings": "14",
    "uncertain": "positive",
}


def published(source="mimic-cxr", follow_ups=1566, **changes):
    fields = MIMIC | changes
    total = int(fields["studies"])
    results = Results(
        signature=format_signature(fields),
        trial=False,
        resamples=1,
        against="",
        studies={"all": total, "follow_ups": follow_ups, "first_visits": total - follow_ups},
        support=dict.fromkeys(FINDINGS, 1),
        rows=[],
    )
    add_published(results, {source})
    assert all(line.label.endswith("(published)") for line in all_tables(results)[0].lines)
    return {row.name: row.figures for row in results.rows}


def test_each_data_set_has_its_rows():
    assert published()["RECAP"]["all"]["ce_macro_f1"].value == 0.393
    assert published()["RECAP"]["follow_ups"]["tem_f1"].value == 0.304
    assert published("mimic-abn", 137, studies="806", protocol="recap-abn")["RECAP"]["all"]["bleu_4"].value == 0.080
    iu = published("r2gen", 0, studies="590", protocol="r2gen", text="iu,min3,max59")
    assert iu["CvT2DistilGPT2"]["all"]["cider"].value == 0.694 and "cider" not in iu["R2Gen"]["all"]
    longitudinal = published("longitudinal-mimic", 2058, studies="2058", protocol="hcllm", uncertain="negative")
    assert longitudinal["HC-LLM on MiniGPT4"]["follow_ups"]["ce_example_f1"].value == 0.498


@pytest.mark.parametrize("change", [{"source": "csv"}, {"studies": "3857"}, {"protocol": "full"}, {"split": "val"}])
def test_none_stand_beside_other_data(change):
    assert not published(**change)


@pytest.mark.parametrize("field", ["draft_labeller", "reference_labeller", "uncertain"])
def test_clinical_scores_need_the_same_labelling(field):
    assert set(published(**{field: "other"})["RECAP"]["all"]) == {*(f"bleu_{n}" for n in "1234"), "meteor", "rouge_l"}


def test_subsets_need_the_same_size():
    assert set(published(follow_ups=1500)["RECAP"]) == {"all"}
