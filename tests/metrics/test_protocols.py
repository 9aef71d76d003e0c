import pytest
from hypothesis import given
from hypothesis import strategies as st

from recap.core.errors import RecapError
from recap.metrics.protocols import PROTOCOLS, find_protocol

PIECES = ["No", "fluid", "4.5", "cm", "T11", "1.", "2.", ".", ". ", " ", " ", "\n", ",", ":", "-", "[UNK]", "<unk>"]


@pytest.mark.parametrize(
    ("name", "cleaned"),
    [
        ("full", "tube 4.5 cm up . [UNK] fluid ."),
        ("recap", "tube 45 cm up . [UNK] fluid ."),
        ("r2gen", "tube 45 cm up . . <unk> fluid ."),
        ("hcllm", "tube : 45 cm up . [UNK] fluid ."),
        ("as-is", "Tube: 4.5 cm up. . [UNK] fluid."),
    ],
)
def test_each_protocols_cleaning(name, cleaned):
    assert PROTOCOLS[name].clean("Tube: 4.5  cm up. . [UNK]\nfluid.") == cleaned


@pytest.mark.parametrize("name", PROTOCOLS)
@given(report=st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_cleaning_twice_changes_nothing(name, report):
    clean = PROTOCOLS[name].clean
    assert clean(clean(report)) == clean(report)


@pytest.mark.parametrize("name", PROTOCOLS)
@pytest.mark.parametrize("draft", ["", "no fluid . the ribs are"])
def test_empty_and_cut_drafts_gain_no_full_stop(name, draft):
    assert PROTOCOLS[name].clean(draft) == draft


@pytest.mark.parametrize(
    ("name", "source", "count", "words", "unknown"),
    [
        ("recap", "csv", 10, 103, "[UNK]"),
        ("recap", "mimic-abn", 3, 63, "[UNK]"),
        ("recap-abn", "csv", 3, 63, "[UNK]"),
        ("r2gen", "csv", 3, 59, "<unk>"),
        ("R2Gen", "mimic-cxr", 10, 99, "<unk>"),
    ],
)
def test_references_lose_rare_words_and_their_end(corpus_of, name, source, count, words, unknown):
    corpus = corpus_of(
        {"id": "a", "split": "train", "report": "Fluid cyst " * (count - 1)},
        {"id": "b", "split": "val", "report": "cyst " * 20},
        imageless={"c": "Fluid"},
        format=source,
    )
    (reference,) = find_protocol(name, corpus).prepare_references(["Cyst " + "fluid " * 200], corpus)
    assert reference.split() == [unknown] + ["fluid"] * (words - 1)


def test_r2gen_knows_mimic_by_its_ids(corpus_of):
    corpus = corpus_of({"id": "-".join(["0123abcd"] * 5)}, format="r2gen")
    assert find_protocol("r2gen", corpus).describe() == "mimic,min10,max99"


def test_full_keeps_a_long_reference_whole():
    assert len(PROTOCOLS["full"].prepare_references(["fluid " * 500], None)[0].split()) == 501


def test_a_vocabulary_needs_training_reports(corpus_of):
    for corpus in (None, corpus_of({"id": "a"})):
        with pytest.raises(RecapError, match="Give --corpus"):
            PROTOCOLS["recap"].prepare_references(["fluid"], corpus)
