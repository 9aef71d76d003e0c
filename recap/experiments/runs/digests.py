"""Digests of what a step reads, by content: they survive a copy, and notice any change."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path

from recap.core.errors import RecapError
from recap.core.files import content_digests, digest
from recap.core.studies.corpus import Corpus
from recap.core.studies.study import Study


class CorpusDigests:
    """Content hashes of one corpus's splits. `cache` remembers each image's until the file changes."""

    def __init__(self, corpus: Corpus, cache: Path) -> None:
        self._corpus, self._cache = corpus, cache
        self._known: dict[tuple[object, ...], str] = {}

    def studies(self, split: str, limit: int | None, priors: int) -> list[Study]:
        """With the earlier studies that a model reads beside them."""
        own = self._corpus.split(split)[:limit]
        return list({each.id: each for study in own for each in (study, *self._corpus.history(study, priors))}.values())

    def text(self, split: str, priors: int) -> str:
        """Reports, labels and links."""
        if (key := ("text", split, priors)) not in self._known:
            part = replace(self._corpus, studies=self.studies(split, None, priors))
            if split != "train":
                part = replace(part, imageless_training_reports={}, spatial_entities=())
            self._known[key] = digest([part.content_hash, part.provenance.findings, part.provenance.entities])
        return self._known[key]

    def times(self, split: str, priors: int) -> list[str | None]:
        return [study.time for study in self.studies(split, None, priors)]

    def other_sections(self, split: str) -> str:
        return digest([(study.indication, study.impression) for study in self._corpus.split(split)])

    def pixels(self, split: str, limit: int | None, priors: int, *, laterals: bool) -> str:
        if (key := ("pixels", split, limit, priors, laterals)) not in self._known:
            studies = self.studies(split, limit, priors)
            images = [(study, path) for study in studies for path in (study.image, laterals and study.lateral) if path]
            digests = content_digests([Path(path) for _, path in images], self._cache)
            if "" in digests:
                study, path = images[digests.index("")]
                raise RecapError(
                    f"{path}, the image of study {study.id}, is missing or cannot be read. "
                    "Restore it, or run `recap prepare` again to leave the study out."
                )
            self._known[key] = digest(digests)
        return self._known[key]

    def provenance(self) -> str:
        """What a signature says of the corpus."""
        return digest(asdict(replace(self._corpus.provenance, source="", details={})))

    def files(self, files: Mapping[str, Path]) -> str:
        """By name. They have a memo of their own, since that of a large corpus takes a second to read."""
        return digest(dict(zip(files, content_digests(list(files.values()), self._cache / "models"), strict=True)))
