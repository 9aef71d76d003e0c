"""Pointwise mutual information (Section 2.2) between a head x̄ = (observation, relation) and an entity word x̂."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection

from graph_builder.graph import Association, Head


class Cooccurrence:
    """Counts over units of text, such as sentences. A head or word counts once in a unit."""

    def __init__(self) -> None:
        self.units = 0
        self.heads: Counter[Head] = Counter()
        self.words: Counter[str] = Counter()
        self.pairs: defaultdict[Head, Counter[str]] = defaultdict(Counter)

    def add(self, heads: Collection[Head], words: Collection[str]) -> None:
        distinct = set(words)
        self.units += 1
        self.words.update(distinct)
        for head in set(heads):
            self.heads[head] += 1
            self.pairs[head].update(distinct)

    def pmi(self, head: Head, word: str) -> float:
        """PMI(x̄, x̂) = log p(x̄, x̂) / (p(x̄) p(x̂))"""
        together = self.pairs[head][word]
        return math.log(together * self.units / (self.heads[head] * self.words[word])) if together else -math.inf

    def association(self, head: Head, word: str) -> Association:
        return Association(round(self.pmi(head, word), 4), self.pairs[head][word], self.words[word], self.heads[head])

    def ranked(self, head: Head, *, min_pair_count: int, min_word_count: int = 1) -> tuple[str, ...]:
        """Words of positive PMI, highest first. A tie goes to the commoner word, then to the alphabet."""
        together = self.pairs[head]
        scores = {
            word: self.pmi(head, word)
            for word, count in together.items()
            if count >= min_pair_count and self.words[word] >= min_word_count
        }
        positive = (word for word, score in scores.items() if score > 0)
        return tuple(sorted(positive, key=lambda word: (-scores[word], -together[word], word)))
