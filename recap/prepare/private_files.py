"""The two files of `prepare dicom` that hold paths and names, so that its manifest and the logs need not."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path

from recap.core.studies.corpus import Corpus, Exclusion
from recap.core.studies.store import LEFT_OUT, MANIFEST

HEADERS = "headers.jsonl"


def header_cache_for(corpus: Path) -> Path:
    """Until there is a corpus the cache waits beside it, since `prepare` refuses any other folder with contents."""
    return corpus / HEADERS if (corpus / MANIFEST).is_file() else _waiting_cache(corpus)


def number_exclusions(corpus: Corpus) -> tuple[Corpus, dict[str, Exclusion]]:
    """An archive's corpus with numbers in place of the ids and paths that were left out, and the key to them."""
    if corpus.provenance.format != "dicom":
        return corpus, {}
    key = {f"#{number}": exclusion for number, exclusion in enumerate(corpus.exclusions, 1)}
    return replace(corpus, exclusions=[Exclusion(number, each.reason, LEFT_OUT) for number, each in key.items()]), key


def key_file(left_out: dict[str, Exclusion]) -> dict[str, Mapping[str, object]]:
    """By name, the file that goes into the corpus, if there is any."""
    return {LEFT_OUT: {"cases": {number: asdict(case) for number, case in left_out.items()}}} if left_out else {}


def erase_header_cache(corpus: Path) -> None:
    """Call it once the corpus is written. The cache holds names and birth dates, and only serves to resume a run."""
    for path in filter(Path.is_file, (corpus / HEADERS, _waiting_cache(corpus))):
        from recap.dicom.header_cache import erase_cache

        erase_cache(path)


def _waiting_cache(corpus: Path) -> Path:
    corpus = corpus.resolve()
    return corpus.with_name(f"{corpus.name}.{HEADERS}")
