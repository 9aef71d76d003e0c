import re
import tomllib
from collections import Counter
from importlib.resources import files

import pytest

from recap.core.studies.observations import FINDINGS
from recap.reports.labellers.lexicon import expand, find_terms

TABLES = tomllib.loads(files("recap.reports.labellers").joinpath("lexicon.toml").read_text(encoding="utf-8"))


def phrases_of(patterns):
    return {phrase for pattern in patterns.split(",") for phrase in expand(pattern)}


def test_brackets_hold_alternatives():
    assert list(expand("(left|) rib(s|)")) == ["left ribs", "left rib", "ribs", "rib"]


def test_the_longest_phrase_wins():
    assert [term.finding for term in find_terms("pericardial effusion, Effusion")] == [None, "Pleural Effusion"]


def test_every_finding_has_phrases():
    assert tuple(TABLES["finding"]) == FINDINGS[:-1]
    assert {*TABLES["organ"], *TABLES["also"]} <= set(FINDINGS)


@pytest.mark.parametrize("table", TABLES)
def test_a_phrase_can_match_and_has_one_meaning_in_a_table(table):
    counts = Counter(phrase for patterns in TABLES[table].values() for phrase in phrases_of(patterns))
    assert [phrase for phrase, count in counts.items() if count > 1 or not re.fullmatch("[a-z ]+", phrase)] == []
