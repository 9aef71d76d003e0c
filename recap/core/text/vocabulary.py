"""Words and special tokens, with the ids of the original's checkpoints."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from recap.core.files import damage_reported, read_versioned, write_versioned
from recap.core.settings.schema import CleanerName, Settings
from recap.core.studies.corpus import Corpus
from recap.core.studies.observations import OBSERVATIONS, Observation
from recap.core.text.cleaners import CLEANERS

FORMAT_VERSION = 1

START_ID = END_ID = 0
PAD_ID = 1
UNKNOWN_ID = 2
UNKNOWN = "[UNK]"
_FIRST_VISIT, _FOLLOW_UP = "[First-Visit]", "[Follow-Up-Visit]"
SPECIAL_TOKENS = (
    "[CLS]",
    "[PAD]",
    UNKNOWN,
    *(f"[{observation}]" for observation in OBSERVATIONS),
    _FIRST_VISIT,
    _FOLLOW_UP,
    # Never used, but they hold rows in the original's embedding table.
    "[Better]",
    "[Worse]",
    "[Stable]",
)


class Vocabulary:
    """The tokens that Stage 2 reads and writes."""

    def __init__(self, words: Sequence[str], cleaner: CleanerName) -> None:
        self.cleaner = cleaner
        self._clean = CLEANERS[cleaner]
        self.words = tuple(words)
        self.tokens = (*SPECIAL_TOKENS, *words)
        self.ids = {token: index for index, token in enumerate(self.tokens)}

    @classmethod
    def of(cls, corpus: Corpus, settings: Settings) -> "Vocabulary":
        """The words of `min_count` training patients or more, so that one patient's name stays out of the model."""
        corpus.require_reports()
        if settings.compatibility:
            return cls.build(corpus.training_reports(), cleaner=settings.cleaner, min_count=settings.min_count)
        reports: dict[str, set[str]] = defaultdict(set)
        stage = settings.stage2
        for study in corpus.split("train"):
            beside = (study.indication * stage.reads_indication, study.impression * stage.writes_impression)
            reports[study.patient_id.casefold()].update((study.report, *beside))
        clean, counts = CLEANERS[settings.cleaner], Counter[str]()
        for own in reports.values():
            counts.update({word for report in own for word in clean(report).split()})
        return cls(sorted(word for word, count in counts.items() if count >= settings.min_count), settings.cleaner)

    @classmethod
    def build(cls, training_reports: Iterable[str], *, cleaner: CleanerName, min_count: int) -> "Vocabulary":
        """The paper's rule, which counts occurrences."""
        counts: Counter[str] = Counter()
        for report in training_reports:
            counts.update(CLEANERS[cleaner](report).split())
        return cls(sorted(word for word, count in counts.items() if count >= min_count), cleaner)

    def __len__(self) -> int:
        return len(self.tokens)

    def __contains__(self, word: object) -> bool:
        return word in self.ids

    def tokenize(self, report: str) -> list[str]:
        return self._clean(report).split()

    def _word_ids(self, report: str, limit: int) -> list[int]:
        return [self.ids.get(word, UNKNOWN_ID) for word in self.tokenize(report)[:limit]]

    def encode_target(self, report: str, max_length: int) -> list[int]:
        """At most `max_length` ids, the last of which is the end token."""
        return [*self._word_ids(report, max_length - 1), END_ID]

    def encode_prior(self, report: str, max_length: int) -> list[int]:
        """At most `max_length` ids, between a start and an end token."""
        return [START_ID, *self._word_ids(report, max_length - 2), END_ID]

    def encode_observations(self, observations: Iterable[Observation], *, follow_up: bool) -> list[int]:
        """The visit token, then the observations in label order."""
        visit = self.ids[_FOLLOW_UP if follow_up else _FIRST_VISIT]
        return [visit, *sorted(self.ids[f"[{observation}]"] for observation in observations)]

    def decode(self, ids: Iterable[int]) -> str:
        """Drops every special token but the unknown one."""
        return " ".join(self.tokens[index] for index in ids if index == UNKNOWN_ID or index >= len(SPECIAL_TOKENS))

    def save(self, path: Path) -> None:
        write_versioned(path, {"cleaner": self.cleaner, "words": self.words}, version=FORMAT_VERSION)

    @classmethod
    def load(cls, path: Path) -> "Vocabulary":
        content = read_versioned(path, version=FORMAT_VERSION)
        with damage_reported(path):
            return cls(content["words"], content["cleaner"])
