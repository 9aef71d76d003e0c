"""How drafts and references become the tokens that are compared. docs/scoring.md describes each protocol."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Literal

from recap.core.errors import RecapError, unknown_name
from recap.core.studies.corpus import Corpus
from recap.core.text.cleaners import clean_clinical, clean_iu, clean_mimic
from recap.core.text.vocabulary import UNKNOWN

Uncertain = Literal["positive", "negative"]

UNKNOWN_MARK = re.compile(r"\[unk]|<unk>", re.IGNORECASE)
# Stand-ins, which every cleaner takes for words.
_UNKNOWN_WORD, _COLON_WORD = "zzunknownzz", "zzcolonzz"
_MIMIC_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{8}){4}")


def _clean_keeping_colons(report: str) -> str:
    return clean_mimic(report.replace(":", _COLON_WORD)).replace(_COLON_WORD, " : ")


CLEANERS: dict[str, Callable[[str], str]] = {
    "clinical": clean_clinical,
    "mimic": clean_mimic,
    "iu": partial(clean_iu, keep_empty_sentences=True),
    "mimic-colons": _clean_keeping_colons,
}


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """One paper's way to prepare text for scoring, or ours."""

    name: str
    cleaner: str | None
    min_count: int | None = None  # A reference's words that training holds fewer times become unknown.
    max_words: int | None = None  # Of a reference. The papers' limits count a start or an end token too.
    unknown: str = UNKNOWN
    uncertain: Uncertain = "positive"

    def describe(self) -> str:
        """For the signature."""
        limits = f",min{self.min_count},max{self.max_words}" if self.min_count else ",whole"
        return f"{self.cleaner or 'uncleaned'}{limits}"

    def clean(self, text: str) -> str:
        """Tokens separated by single spaces. Cleaning twice changes nothing, and unknown words stay marked."""
        if self.cleaner is None or not text.strip():
            return " ".join(text.split())
        marked = UNKNOWN_MARK.sub(_UNKNOWN_WORD, text)
        given, cleaned = marked.split(), CLEANERS[self.cleaner](marked).split()
        # Token text that a length limit cut short must not gain a full stop.
        was_cut_short = cleaned == [*given, "."] and ("." in given or _UNKNOWN_WORD in given)
        return " ".join(given if was_cut_short else cleaned).replace(_UNKNOWN_WORD, self.unknown)

    def prepare_references(self, references: Sequence[str], corpus: Corpus | None) -> list[str]:
        if self.min_count is None or self.cleaner is None:
            return [self.clean(reference) for reference in references]
        training = [] if corpus is None else corpus.training_reports()
        if not training:
            raise RecapError(
                f"The protocol {self.name} needs the vocabulary of the training reports. Give --corpus, with a "
                "training split, or use --protocol as-is for references that are already cleaned and cut."
            )
        clean = cache(CLEANERS[self.cleaner])
        counts = Counter(word for report in training for word in clean(report).split())
        known = {word for word, count in counts.items() if count >= self.min_count}
        return [
            " ".join(word if word in known else self.unknown for word in clean(reference).split()[: self.max_words])
            for reference in references
        ]


PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        Protocol(name="full", cleaner="clinical"),
        Protocol(name="recap", cleaner="mimic", min_count=10, max_words=103),
        Protocol(name="recap-abn", cleaner="mimic", min_count=3, max_words=63),
        Protocol(name="r2gen", cleaner="iu", min_count=3, max_words=59, unknown="<unk>"),
        Protocol(name="hcllm", cleaner="mimic-colons", uncertain="negative"),
        Protocol(name="as-is", cleaner=None),
    )
}
_R2GEN_ON_MIMIC = Protocol(name="r2gen", cleaner="mimic", min_count=10, max_words=99, unknown="<unk>")
_SHORTEST_CUT = min(protocol.max_words for protocol in PROTOCOLS.values() if protocol.max_words)
_SIGNS = re.compile(r"[\W_]+")


def find_protocol(name: str, corpus: Corpus | None = None) -> Protocol:
    """R2Gen and RECAP each have settings per data set, so the corpus has a say."""
    key = name.strip().lower()
    if key not in PROTOCOLS:
        raise unknown_name("protocol", name, PROTOCOLS)
    if corpus is not None:
        source = corpus.provenance.format
        if key == "recap" and source == "mimic-abn":
            return PROTOCOLS["recap-abn"]
        if key == "r2gen" and ("mimic" in source or all(_MIMIC_ID.fullmatch(study.id) for study in corpus.studies)):
            return _R2GEN_ON_MIMIC
    return PROTOCOLS[key]


def is_same_report(reference: str, report: str) -> bool:
    """Whether they differ only in case, spacing and punctuation, or as some protocol would clean and cut `report`."""
    if reference == report or _letters(reference) == _letters(report):
        return True
    given, may_be_cut = _words(reference), len(reference.split()) >= _SHORTEST_CUT
    for clean in CLEANERS.values():
        words = _words(clean(report))
        if (len(given) == len(words) or (may_be_cut and len(given) < len(words))) and all(
            ours == theirs or UNKNOWN_MARK.fullmatch(theirs) for ours, theirs in zip(words, given, strict=False)
        ):
            return True
    return False


def _letters(text: str) -> str:
    return _SIGNS.sub("", text).casefold()


def _words(text: str) -> list[str]:
    return [word for word in text.split() if word != "."]
