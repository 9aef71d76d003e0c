import pytest
from hypothesis import given
from hypothesis import strategies as st

from recap.core.text.cleaners import CLEANERS, clean_clinical, clean_iu, clean_mimic
from recap.core.text.readable import readable

REPORT_LIKE = st.lists(
    st.sampled_from([*"ab T1.2,;:-/<>=%()\n_", "cm", "Dr.", " 2. ", "4.5", "a.m.", "×", "É"]), max_size=30
).map("".join)


@pytest.mark.parametrize(
    ("raw", "cleaned"),
    [
        ("Tip 4.5 cm above the carina.", "tip 4.5 cm above the carina ."),
        ("Wedging of T11. Ribs intact.", "wedging of t11 . ribs intact ."),
        ("A nodule, <3 mm; no mass", "a nodule < 3 mm . no mass ."),
        ("1. Mild edema.\n2. No effusion.", "mild edema . no effusion ."),
        ("A .5 cm nodule and a 1,5 cm one", "a 0.5 cm nodule and a 1.5 cm one ."),
        ("Left-sided opacity at T7-T8..", "left-sided opacity at t7-t8 ."),
        ("Told Dr. ___ of it.", "told dr of it ."),
        (" . ___ ", ""),
    ],
)
def test_clinical(raw, cleaned):
    assert clean_clinical(raw) == cleaned


def test_the_fields_cleaners_keep_their_faults():
    assert clean_mimic("Tip 4.5 cm up. At T11. Ribs fine.") == "tip 45 cm up . at t1ribs fine ."
    assert clean_iu("Clear. . Normal") == "clear . normal ."
    assert clean_iu("Clear. . Normal", keep_empty_sentences=True).split() == ["clear", ".", ".", "normal", "."]


@given(REPORT_LIKE)
def test_cleaning_twice_changes_nothing(raw):
    assert clean_clinical(clean_clinical(raw)) == clean_clinical(raw)


@given(st.text(max_size=60))
def test_no_text_can_spell_a_special_token(raw):
    for clean in CLEANERS.values():
        assert "[" not in clean(f"[PAD] {raw}")


def test_readable():
    tokens = "xxxx . the picc ends 4.5 cm above [UNK] t7 . xxxx-sided effusion of 20 % . no edema"
    assert readable(tokens) == "The PICC ends 4.5 cm above T7. Sided effusion of 20%. No edema."
