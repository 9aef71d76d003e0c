"""The disease progression graph: ranked words for each observation and relation, and its two file formats."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from recap.core.errors import RecapError
from recap.core.files import damage_reported, read_json, read_versioned, write_json, write_versioned
from recap.core.studies.observations import OBSERVATIONS, PROGRESSIONS, Observation, Progression

FORMAT_VERSION = 1


class Relation(IntEnum):
    """The edge types R. Their values index weights, in the original's order."""

    BETTER = 0
    WORSE = 1
    STABLE = 2
    SPATIAL = 3  # The paper's R_S; the original's S2O.
    OBSERVATION = 4  # The paper's R_O; the original's O2O.

    @classmethod
    def of(cls, progression: Progression) -> "Relation":
        return cls(PROGRESSIONS.index(progression))


WORD_RELATIONS = (Relation.BETTER, Relation.WORSE, Relation.STABLE, Relation.SPATIAL)

# The paper's x̄, from which a list of words hangs.
Head = tuple[Observation, Relation]


class Association(NamedTuple):
    """Why a word is in a head's list. Counts are of sentences, or of reports where temporal words are counted so."""

    pmi: float
    together: int
    word_count: int
    head_count: int


def prior_node(observation: Observation) -> str:
    return f"pre_{observation}"


def head_name(head: Head) -> str:
    observation, relation = head
    return str(observation) if relation is Relation.SPATIAL else f"{observation}_{PROGRESSIONS[relation]}"


_HEADS = {
    head_name((observation, relation)): (observation, relation)
    for observation in OBSERVATIONS
    for relation in WORD_RELATIONS
}


@dataclass(frozen=True)
class ProgressionGraph:
    """G = <V, R>: for each observation and relation, the entity words that go with it."""

    words: Mapping[Head, tuple[str, ...]]  # By descending PMI.
    entity_source: str  # Where the spatial entities came from.
    # Only for people to read. A graph that was imported, or saved without them, has none.
    associations: Mapping[Head, Mapping[str, Association]] = field(default_factory=dict, compare=False)

    @cached_property
    def nodes(self) -> tuple[str, ...]:
        """In id order: every observation, its prior copy, and every word, sorted as strings."""
        words = {word for ranked in self.words.values() for word in ranked}
        return tuple(sorted({*map(str, OBSERVATIONS), *map(prior_node, OBSERVATIONS), *words}))

    def words_of(self, observation: Observation, relation: Relation) -> tuple[str, ...]:
        return self.words.get((observation, relation), ())

    def top(self, k: int) -> "ProgressionGraph":
        return replace(self, words={head: ranked[:k] for head, ranked in self.words.items()})

    def joined(self, other: "ProgressionGraph") -> "ProgressionGraph":
        """Each list, and then those words of the other's that it lacks."""
        heads = {**self.words, **other.words}
        words = {head: tuple(dict.fromkeys((*self.words_of(*head), *other.words_of(*head)))) for head in heads}
        return replace(self, words=words)

    def words_outside(self, vocabulary: Container[str]) -> list[str]:
        return sorted({word for ranked in self.words.values() for word in ranked if word not in vocabulary})

    def within(self, vocabulary: Container[str]) -> "ProgressionGraph":
        kept = {head: tuple(word for word in ranked if word in vocabulary) for head, ranked in self.words.items()}
        return replace(self, words=kept)

    def as_triples(self) -> dict[str, list[str]]:
        return {name: list(self.words[head]) for name, head in _HEADS.items() if self.words.get(head)}

    def save(self, path: Path) -> None:
        associations = {
            head_name(head): {word: own[word] for word in self.words_of(*head) if word in own}
            for head, own in sorted(self.associations.items(), key=lambda item: head_name(item[0]))
        }
        content = {"entity_source": self.entity_source, "triples": self.as_triples(), "associations": associations}
        write_versioned(path, content, version=FORMAT_VERSION)

    def save_triples(self, path: Path) -> None:
        """Write the original's triples.json."""
        write_json(path, self.as_triples())

    @classmethod
    def load(cls, path: Path) -> "ProgressionGraph":
        """Read our graph file or the original's triples.json."""
        content = read_json(path)
        if isinstance(content, dict) and "format_version" in content:
            content = read_versioned(path, version=FORMAT_VERSION)
            with damage_reported(path):
                associations = {
                    _HEADS[name]: {word: Association(*values) for word, values in own.items()}
                    for name, own in content.get("associations", {}).items()
                }
                return cls(_parse_triples(content["triples"], path), content["entity_source"], associations)
        return cls(_parse_triples(content, path), "triples")


def _parse_triples(triples: object, path: Path) -> dict[Head, tuple[str, ...]]:
    if not isinstance(triples, dict):
        raise RecapError(f'{path} is not a graph: expected an object such as {{"Edema:Positive": ["mild"]}}.')
    heads = {name.lower(): head for name, head in _HEADS.items()}
    words = {}
    for name, ranked in triples.items():
        head = heads.get(name.strip().lower())
        if head is None:
            raise RecapError(f"{path}: {name!r} is not a key such as 'Edema:Positive' or 'Edema:Positive_Worse'.")
        if not isinstance(ranked, list) or not all(isinstance(word, str) for word in ranked):
            raise RecapError(f"{path}: {name!r} must hold a list of words.")
        if head in words:
            raise RecapError(f"{path} has two lists for {name!r}. Keep one.")
        words[head] = tuple(dict.fromkeys(ranked))
    return words
