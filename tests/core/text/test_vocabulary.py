from recap.core.studies.observations import Observation
from recap.core.text.vocabulary import Vocabulary

VOCABULARY = Vocabulary.build(["No edema. No effusion.", "Mild edema."], cleaner="clinical", min_count=2)


def test_common_words_are_sorted_from_id_36():
    assert {word: VOCABULARY.ids[word] for word in VOCABULARY.words} == {".": 36, "edema": 37, "no": 38}


def test_a_cut_text_keeps_its_end_token():
    assert VOCABULARY.encode_target("No mild edema.", 9) == [38, 2, 37, 36, 0]
    assert VOCABULARY.encode_target("No mild edema.", 3) == [38, 2, 0]
    assert VOCABULARY.encode_prior("No mild edema.", 3) == [0, 38, 0]


def test_decoding_drops_special_tokens_but_unknown():
    assert VOCABULARY.decode([0, 38, 2, 5, 37, 1]) == "no [UNK] edema"


def test_observations_follow_the_visit_token_in_label_order():
    observations = [Observation("No Finding", False), Observation("Cardiomegaly", True)]
    assert VOCABULARY.encode_observations(observations, follow_up=True) == [32, 5, 30]


def test_round_trip(tmp_path):
    VOCABULARY.save(tmp_path / "vocabulary.json")
    loaded = Vocabulary.load(tmp_path / "vocabulary.json")
    assert (loaded.tokens, loaded.cleaner) == (VOCABULARY.tokens, "clinical")
